"""Runs a model of families.py in transformers, by undoing what conversion to GGUF does."""

import numpy as np
from families import STEP_SCALING
from tiny import N_VOCAB

QWEN_HYBRIDS = {"qwen35", "qwen35moe", "qwen3next"}
NEMOTRONS = {"nemotron_h", "nemotron_h_moe"}
ONE_ADDED_TO_NORMS = QWEN_HYBRIDS | {"step35"}

# Settings that are a key's value under another name. A class takes those that it knows.
SETTINGS = {
    "block_count": ["num_hidden_layers"],
    "context_length": ["max_position_embeddings"],
    "embedding_length": ["hidden_size"],
    "feed_forward_length": ["intermediate_size"],
    "attention.head_count": ["num_attention_heads"],
    "attention.head_count_kv": ["num_key_value_heads"],
    "attention.layer_norm_rms_epsilon": ["rms_norm_eps", "layer_norm_epsilon"],
    "attention.sliding_window": ["sliding_window"],
    "attention.q_lora_rank": ["q_lora_rank"],
    "attention.kv_lora_rank": ["kv_lora_rank"],
    "attention.value_length_mla": ["v_head_dim"],
    "expert_count": ["num_experts", "num_local_experts", "n_routed_experts"],
    "expert_used_count": ["num_experts_per_tok"],
    "expert_feed_forward_length": ["moe_intermediate_size"],
    "expert_shared_count": ["n_shared_experts"],
    "expert_shared_feed_forward_length": [
        "shared_expert_intermediate_size",
        "share_expert_dim",
        "moe_shared_expert_intermediate_size",
    ],
    "expert_weights_scale": ["routed_scaling_factor", "moe_router_scaling_factor"],
    "leading_dense_block_count": ["first_k_dense_replace"],
    "moe_latent_size": ["moe_latent_size"],
    "ssm.state_size": ["linear_key_head_dim", "linear_value_head_dim", "ssm_state_size"],
    "ssm.group_count": ["linear_num_key_heads", "n_groups"],
    "ssm.time_step_rank": ["linear_num_value_heads", "mamba_num_heads"],
    "swiglu_clamp_exp": ["swiglu_limits"],
    "swiglu_clamp_shexp": ["swiglu_limits_shared"],
}

# Tensors of a block that only change their name.
NAMES = {
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "post_attention_norm": "post_attention_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "attn_gate": "self_attn.g_proj",
    "attn_q_a": "self_attn.q_a_proj",
    "attn_q_a_norm": "self_attn.q_a_layernorm",
    "attn_q_b": "self_attn.q_b_proj",
    "attn_kv_a_mqa": "self_attn.kv_a_proj_with_mqa",
    "attn_kv_a_norm": "self_attn.kv_a_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "ffn_gate_inp": "mlp.gate",
    "ffn_gate_inp_shexp": "mlp.shared_expert_gate",
    "ffn_gate_shexp": "mlp.shared_experts.gate_proj",
    "ffn_up_shexp": "mlp.shared_experts.up_proj",
    "ffn_down_shexp": "mlp.shared_experts.down_proj",
    "ffn_latent_down": "mlp.fc1_latent_proj",
    "ffn_latent_up": "mlp.fc2_latent_proj",
}


def rope(keys):
    size = keys["attention.key_length"]
    settings = {"rope_type": "default", "rope_theta": keys["rope.freq_base"]}
    if "attention.kv_lora_rank" not in keys:
        settings["partial_rotary_factor"] = keys.get("rope.dimension_count", size) / size
    if sections := keys.get("rope.dimension_sections"):
        settings["mrope_section"] = [int(count) for count in sections[:3]]
    if keys.get("rope.scaling.type") == "yarn":
        settings |= {
            "rope_type": "yarn",
            "factor": keys["rope.scaling.factor"],
            "original_max_position_embeddings": keys["rope.scaling.original_context_length"],
        }
    return settings


def step_settings(keys):
    windowed = keys["attention.sliding_window_pattern"]
    heads = dict(zip(windowed, map(int, keys["attention.head_count"]), strict=True))
    full = rope(keys) | {"rope_type": "llama3", "partial_rotary_factor": 0.5} | STEP_SCALING
    sliding = rope(keys) | {"rope_theta": keys["rope.freq_base_swa"]}
    return {
        "layer_types": ["sliding_attention" if w else "full_attention" for w in windowed],
        "mlp_layer_types": ["dense"] + ["sparse"] * (len(windowed) - 1),
        "num_attention_heads": heads[False],
        "num_sliding_attention_heads": heads[True],
        "num_key_value_heads": int(keys["attention.head_count_kv"][0]),
        "rope_parameters": {"full_attention": full, "sliding_attention": sliding},
    }


def nemotron_settings(keys):
    hidden, kv_heads = keys["feed_forward_length"], keys["attention.head_count_kv"]
    ffn = "E" if "expert_count" in keys else "-"
    kinds = [ffn if f else "*" if h else "M" for f, h in zip(hidden, kv_heads, strict=True)]
    return {
        "hybrid_override_pattern": "".join(kinds),
        "intermediate_size": int(max(hidden)),
        "num_key_value_heads": int(max(kv_heads)),
        "mamba_head_dim": keys["ssm.inner_size"] // keys["ssm.time_step_rank"],
    }


def latent_settings(keys):
    rotated = keys["rope.dimension_count"]
    return {
        "num_key_value_heads": keys["attention.head_count"],
        "qk_rope_head_dim": rotated,
        "qk_nope_head_dim": keys["attention.key_length_mla"] - rotated,
    }


def class_and_settings(model):
    """The name of the class that has no output matrix, and what SETTINGS cannot say."""
    keys = model.keys
    interval = {"full_attention_interval": keys.get("full_attention_interval")}
    match model.arch:
        case "qwen3moe":
            return "Qwen3MoeModel", {"norm_topk_prob": True}
        case "qwen35":
            return "Qwen3_5TextModel", interval
        case "qwen35moe":
            return "Qwen3_5MoeTextModel", interval
        case "qwen3next":
            return "Qwen3NextModel", interval
        case "gpt-oss":
            return "GptOssModel", {"rope_parameters": rope(keys) | {"truncate": False}}
        case "minimax-m2":
            return "MiniMaxM2Model", {}
        case "step35":
            return "Step3p7TextModel", step_settings(keys)
        case "glm4moe" if "rope.dimension_sections" in keys:
            return "Glm4vMoeTextModel", {}
        case "glm4moe":
            normed = "blk.0.attn_q_norm.weight" in model.tensors
            return "Glm4MoeModel", {"attention_bias": True, "use_qk_norm": normed}
        case "deepseek2":
            return "Glm4MoeLiteModel", latent_settings(keys)
    return "NemotronHModel", nemotron_settings(keys)


def by_key_head(key_heads, *parts):
    """Deals the rows of `parts` out so that all those of a key head lie together."""
    dealt = np.concatenate([p.reshape(key_heads, -1, p.shape[-1]) for p in parts], axis=1)
    return dealt.reshape(-1, dealt.shape[-1])


def joint_delta_input(keys, qkv, z):
    """Qwen3-Next's one input matrix: q, k, v and z for each key head in turn."""
    heads, size = keys["ssm.group_count"], keys["ssm.state_size"]
    return by_key_head(heads, *np.split(qkv, [heads * size, 2 * heads * size]), z)


def delta_net(model, take):
    key_heads, value_heads = model.keys["ssm.group_count"], model.keys["ssm.time_step_rank"]
    first_value = 2 * key_heads * model.keys["ssm.state_size"]

    def grouped(rows, start=0):
        """Qwen3.5's files put value head j with key head j % key_heads."""
        if model.arch == "qwen3next":
            return rows
        tiled = rows[start:].reshape(value_heads // key_heads, key_heads, -1)
        return np.concatenate([rows[:start], tiled.swapaxes(0, 1).reshape(rows[start:].shape)])

    qkv, z = grouped(take("attn_qkv.weight"), first_value), grouped(take("attn_gate.weight"))
    if model.arch == "qwen3next":
        yield "in_proj_qkvz.weight", joint_delta_input(model.keys, qkv, z)
        yield "in_proj_ba.weight", take("ssm_ba.weight")
    else:
        yield "in_proj_qkv.weight", qkv
        yield "in_proj_z.weight", z
        yield "in_proj_a.weight", grouped(take("ssm_alpha.weight"))
        yield "in_proj_b.weight", grouped(take("ssm_beta.weight"))
    yield "conv1d.weight", grouped(take("ssm_conv1d.weight"), first_value)[:, None]
    yield "dt_bias", grouped(take("ssm_dt.bias"))
    yield "A_log", grouped(np.log(-take("ssm_a")))
    yield "norm.weight", take("ssm_norm.weight")
    yield "out_proj.weight", grouped(take("ssm_out.weight").T).T


def mamba2(take):
    yield "in_proj.weight", take("ssm_in.weight")
    yield "conv1d.weight", take("ssm_conv1d.weight")[:, None]
    yield "conv1d.bias", take("ssm_conv1d.bias")
    yield "dt_bias", take("ssm_dt.bias")
    yield "A_log", np.log(-take("ssm_a")).ravel()
    yield "D", take("ssm_d").ravel()
    yield "norm.weight", take("ssm_norm.weight").ravel()
    yield "out_proj.weight", take("ssm_out.weight")


def interleaved_experts(take):
    def gate_and_up(kind):
        pairs = np.stack([take(f"ffn_gate_exps.{kind}"), take(f"ffn_up_exps.{kind}")], axis=2)
        return pairs.reshape(len(pairs), -1, *pairs.shape[3:])

    yield "experts.gate_up_proj", gate_and_up("weight").swapaxes(1, 2)
    yield "experts.gate_up_proj_bias", gate_and_up("bias")
    yield "experts.down_proj", take("ffn_down_exps.weight").swapaxes(1, 2)
    yield "experts.down_proj_bias", take("ffn_down_exps.bias")
    yield "router.weight", take("ffn_gate_inp.weight")
    yield "router.bias", take("ffn_gate_inp.bias")


def experts(arch, take):
    if arch == "gpt-oss":
        yield from interleaved_experts(take)
        return
    up = take("ffn_up_exps.weight")
    if arch in NEMOTRONS:
        yield "experts.up_proj", up
    else:
        yield "experts.gate_up_proj", np.concatenate([take("ffn_gate_exps.weight"), up], axis=1)
    yield "experts.down_proj", take("ffn_down_exps.weight")
    if not arch.startswith("qwen"):
        owner = "" if arch == "minimax-m2" else "gate."
        yield f"{owner}e_score_correction_bias", take("exp_probs_b.bias")


def renamed(arch, name):
    stem, kind = name.split(".")
    name = f"{NAMES[stem]}.{kind}"
    if arch in NEMOTRONS:
        name = name.replace("input_layernorm", "norm").replace("self_attn.", "mixer.")
    return name.replace("shared_experts", "shared_expert") if arch in QWEN_HYBRIDS else name


def block_weights(model, block):
    arch, take, found = model.arch, block.pop, {}
    if "ssm_d" in block:
        found |= {f"mixer.{name}": value for name, value in mamba2(take)}
    if "ssm_a" in block:
        found |= {f"linear_attn.{name}": value for name, value in delta_net(model, take)}
    if "ffn_up_exps.weight" in block:
        found |= {f"mlp.{name}": value for name, value in experts(arch, take)}
    if "attn_k_b.weight" in block:
        both = np.concatenate([take("attn_k_b.weight").swapaxes(1, 2), take("attn_v_b.weight")], 1)
        found["self_attn.kv_b_proj.weight"] = both.reshape(-1, both.shape[-1])
    if "attn_sinks.weight" in block:
        found["self_attn.sinks"] = take("attn_sinks.weight")
    for name, value in block.items():
        if name.endswith("norm.weight") and arch in ONE_ADDED_TO_NORMS:
            value = value - 1
        found[renamed(arch, name)] = value[None] if "inp_shexp" in name else value
    if arch in NEMOTRONS:
        return {name.replace("mlp.", "mixer."): value for name, value in found.items()}
    return found


def weights(model):
    table, norm = ("embeddings", "norm_f") if model.arch in NEMOTRONS else ("embed_tokens", "norm")
    added = 1 if model.arch in ONE_ADDED_TO_NORMS else 0
    yield f"{table}.weight", model.tensors["token_embd.weight"]
    yield f"{norm}.weight", model.tensors["output_norm.weight"] - added
    for index in range(model.keys["block_count"]):
        prefix = f"blk.{index}."
        block = {k.removeprefix(prefix): v for k, v in model.tensors.items() if prefix in k}
        for name, value in block_weights(model, block).items():
            yield f"layers.{index}.{name}", value


def load_network(model):
    """All but the output matrix, in float32 on the CPU."""
    import torch
    import transformers

    name, special = class_and_settings(model)
    network_class = getattr(transformers, name)
    config_class = getattr(transformers, name.replace("Model", "Config"))
    settings = {new: value for key, value in model.keys.items() for new in SETTINGS.get(key, [])}
    settings |= {"vocab_size": N_VOCAB, "rope_parameters": rope(model.keys)}
    settings |= dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0)
    known = {key: value for key, value in settings.items() if hasattr(config_class, key)}
    if model.arch != "deepseek2":
        known["head_dim"] = model.keys["attention.key_length"]
    network = network_class(config_class(**known | special, attn_implementation="eager")).eval()
    network.load_state_dict({key: torch.tensor(value.copy()) for key, value in weights(model)})
    return network


def load(model):
    """A function from tokens to their logits."""
    import torch

    network = load_network(model)

    def logits(tokens):
        with torch.inference_mode():
            result = network(torch.tensor([[int(token) for token in tokens]]), use_cache=False)
        return result.last_hidden_state[0].numpy() @ model.tensors["output.weight"].T

    return logits
