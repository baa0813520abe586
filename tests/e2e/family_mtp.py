"""Models of families.py with an MTP block, and what that block predicts according to transformers.

transformers has no MTP. So its decoder layers are given the block's weights and inputs, and numpy
does the rest as llama.cpp's source has it. Run this file to record the results again.
"""

import functools

import numpy as np
from accuracy import RECORDED
from families import WIDTH, family, matrix, norm, realise, recording
from family_transformers import load_network
from tiny import N_VOCAB

MTP_RECORDING = RECORDED / "mtp.npz"
PROMPT = 70  # more than a page, and than any window
DEPTH = 3

# The layers whose kind the block is of. Step's has a window, and Nemotron's is two in one.
LIKE = {
    "qwen35": [3],
    "qwen35moe": [1],
    "qwen3next": [3],
    "step35": [1],
    "glm4moe": [1],
    "deepseek2": [1],
    "nemotron_h_moe-latent": [1, 2],
}
OWN_TABLES = {"glm4moe", "step35"}


def other_weights(name):
    """The layers in LIKE, with their values in another order."""
    prefixes = tuple(f"blk.{layer}." for layer in LIKE[name])
    tensors = family(name).tensors.items()
    return {key: np.roll(value, 1, -1) for key, value in tensors if key.startswith(prefixes)}


@functools.cache
def ends(name):
    recipes = {"eh_proj": matrix(WIDTH, 2 * WIDTH)}
    recipes |= dict.fromkeys(["enorm", "hnorm", "shared_head_norm"], norm(WIDTH))
    if name in OWN_TABLES:
        recipes |= dict.fromkeys(["embed_tokens", "shared_head_head"], matrix(N_VOCAB, WIDTH))
    return realise(recipes)


def with_mtp(name):
    model = family(name)
    blocks, first = model.keys["block_count"], LIKE[name][0]
    keys = {
        key: [*value, value[first]]
        for key, value in model.keys.items()
        if isinstance(value, list) and key != "rope.dimension_sections"
    }
    block = {f"nextn.{key}.weight": value for key, value in ends(name).items()}
    for key, value in other_weights(name).items():
        _, layer, rest = key.split(".", 2)
        block[rest if int(layer) == first else rest.replace("attn_", "post_attention_")] = value
    return model.changed(
        keys | {"block_count": blocks + 1, "nextn_predict_layers": 1},
        {f"blk.{blocks}.{key}": value for key, value in block.items()},
    )


def only_mtp(name):
    """A file to go beside the model's, as llama.cpp's converter makes one."""
    model, own = with_mtp(name), f"blk.{family(name).keys['block_count']}."
    others = [key for key in model.tensors if key.startswith("blk.") and own not in key]
    return model.changed(tensors=dict.fromkeys(others))


def prompt_of(name):
    return [int(token) for token in recording(name)["tokens"][:PROMPT]]


def run_layers(network, first, last, rows):
    """What the layers from `first` to `last` make of these rows."""
    import torch

    given, results = torch.tensor(np.asarray(rows, np.float32)[None]), []
    hooks = [
        network.layers[first].register_forward_pre_hook(lambda _, args: (given, *args[1:])),
        network.layers[last].register_forward_hook(lambda _, __, out: results.append(out)),
    ]
    with torch.inference_mode():
        network(torch.zeros(1, len(rows), dtype=torch.long), use_cache=False)
    for hook in hooks:
        hook.remove()
    return results[0].reshape(len(rows), WIDTH).numpy()


def reference_logits(name):
    """For each of a draft's tokens, after the prompt and the model's own next token."""
    model, own = family(name), ends(name)
    table, head = model.tensors["token_embd.weight"], model.tensors["output.weight"]
    eps = model.keys["attention.layer_norm_rms_epsilon"]

    def rms(x, weight):
        return weight * x / np.sqrt(np.mean(x * x, -1, keepdims=True) + eps)

    def passed_on(x, weight):
        return x if model.arch == "step35" else rms(x, weight)

    tokens, last_norm = prompt_of(name), model.tensors["output_norm.weight"]
    stream = run_layers(load_network(model), 0, model.keys["block_count"] - 1, table[tokens])
    tokens.append(int(np.argmax(head @ rms(stream[-1], last_norm))))
    hidden = [np.zeros(WIDTH), *passed_on(stream, last_norm)]

    block, rows = load_network(model.changed(tensors=other_weights(name))), []
    for _ in range(DEPTH):
        embedded = rms(own.get("embed_tokens", table)[tokens], own["enorm"])
        both = np.concatenate([embedded, rms(np.array(hidden), own["hnorm"])], -1)
        out = run_layers(block, LIKE[name][0], LIKE[name][-1], both @ own["eh_proj"].T)[-1]
        rows.append(own.get("shared_head_head", head) @ rms(out, own["shared_head_norm"]))
        tokens.append(int(np.argmax(rows[-1])))
        hidden.append(passed_on(out, own["shared_head_norm"]))
    return np.array(rows, np.float32)


if __name__ == "__main__":
    np.savez(MTP_RECORDING, **{name: reference_logits(name) for name in LIKE})
