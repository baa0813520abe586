"""The ways to call keel convert and keel quantize. What they write is tested with their code."""

import json
import shutil
import struct

import pytest
from harness import Command
from tiny import CONTROL, MERGES, N_VOCAB, NAMED, TOKEN_IDS, byte_tokens, tiny_tensors

HF_NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "blk": "model.layers",
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "attn_output": "self_attn.o_proj",
    "output": "lm_head",
    **{f"attn_{part}": f"self_attn.{part}_proj" for part in "qkv"},
    **{f"ffn_{part}": f"mlp.{part}_proj" for part in ("gate", "up", "down")},
}


@pytest.fixture
def folder(tmp_path):
    header, data = {}, b""
    for name, tensor in tiny_tensors().items():
        span = [len(data), len(data) + tensor.nbytes]
        hf_name = ".".join(HF_NAMES.get(part, part) for part in name.split("."))
        header[hf_name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": span}
        data += tensor.tobytes()
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_size": 128,
        "intermediate_size": 256,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "max_position_embeddings": 1024,
        "rms_norm_eps": 1e-5,
        "vocab_size": N_VOCAB,
        "eos_token_id": TOKEN_IDS["<|im_end|>"],
    }
    vocab = {token: i for i, token in enumerate(byte_tokens() + NAMED)}
    tokenizer = {
        "model": {"type": "BPE", "vocab": vocab, "merges": MERGES},
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
        "decoder": {"type": "ByteLevel"},
        "added_tokens": [{"id": vocab[text], "content": text, "special": True} for text in CONTROL],
    }
    path = tmp_path / "Tiny"
    path.mkdir()
    table = json.dumps(header).encode()
    (path / "model.safetensors").write_bytes(struct.pack("<Q", len(table)) + table + data)
    (path / "config.json").write_text(json.dumps(config))
    (path / "tokenizer.json").write_text(json.dumps(tokenizer))
    return path


def file_type(keel, path):
    (row,) = keel.json("bench", "-m", path, "-p", 1, "-n", 0, "-r", 1, "-t", 1, "-o", "json")
    return row["model_type"].removeprefix("llama 0.4M ")


@pytest.mark.parametrize(
    ("flags", "output", "kind"),
    [
        ("", "Tiny-F16.gguf", "F16"),
        ("a.gguf", "a.gguf", "F16"),
        ("-o b.gguf --outtype BF16", "b.gguf", "BF16"),
        ("--outfile=. --outtype q8_0", "./Tiny-Q8_0.gguf", "Q8_0"),
        ("--outtype 7", "Tiny-Q8_0.gguf", "Q8_0"),
    ],
)
def test_convert(keel, folder, tmp_path, flags, output, kind):
    assert keel("convert", "Tiny/", *flags.split(), cwd=tmp_path).stdout == output + "\n"
    assert set(tmp_path.iterdir()) == {folder, tmp_path / output}
    assert file_type(keel, tmp_path / output) == kind


@pytest.mark.parametrize(
    ("words", "output"),
    [
        ("q8_0", "ggml-model-Q8_0.gguf"),
        ("Q8_0 1", "ggml-model-Q8_0.gguf"),
        ("7", "ggml-model-Q8_0.gguf"),
        ("--allow-requantize out.gguf Q8_0", "out.gguf"),
        ("out.gguf Q8_0", "out.gguf"),
        ("out.gguf 7", "out.gguf"),
        ("out.gguf 7 1", "out.gguf"),
    ],
)
def test_quantize(keel, build_dir, tiny_model, tmp_path, words, output):
    shutil.copy(tiny_model, tmp_path / "in.gguf")
    done = Command(build_dir / "llama-quantize")("in.gguf", *words.split(), cwd=tmp_path)
    assert done.stdout == output + "\n"
    assert file_type(keel, tmp_path / output) == "Q8_0"


def test_refusals_leave_nothing(keel, folder, tiny_model, tmp_path):
    def error(*words):
        return keel.refuses(*words, cwd=tmp_path)

    assert "keel convert FOLDER" in error("convert")
    assert "keel convert FOLDER" in error("convert", folder, "a.gguf", "-o", "b.gguf")
    assert "f32, f16, bf16" in error("convert", folder, "--outtype", "f8")
    assert "absent" in error("convert", "absent")
    assert "TYPE [THREADS]" in error("quantize", tiny_model)
    assert "Q4_K_M" in error("quantize", tiny_model, "out.gguf", "Q9")
    assert "Q4_K_M" in error("quantize", tiny_model, "out.gguf")
    assert "threads" in error("quantize", tiny_model, "out.gguf", "Q8_0", "all")
    assert "fixed recipes" in error("quantize", "--imatrix", "x", tiny_model, "out.gguf", "Q8_0")
    assert "not a GGUF" in error("quantize", folder / "config.json", "out.gguf", "Q8_0")
    assert list(tmp_path.iterdir()) == [folder]


def test_a_limit_on_file_sizes_is_an_error(keel, tiny_model, tmp_path):
    limited = ("-c", 'ulimit -f 8 && exec "$@"', "sh", keel.path)
    error = Command("sh").refuses(*limited, "quantize", tiny_model, tmp_path / "out.gguf", "Q8_0")
    assert "out.gguf" in error
    assert list(tmp_path.iterdir()) == []
