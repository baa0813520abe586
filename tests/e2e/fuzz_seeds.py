"""What each target in tests/fuzz starts from: seeds, which are mostly the other tests' inputs, a
dictionary of the words in its parser's source, and the files that it opens."""

import json
import os
import random
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import calling
import test_jinja
import test_sentencepiece
import test_templates
from accuracy import RECORDED
from checkpoint import Checkpoint, safetensors_bytes
from constraining import write_vocabulary
from families import FAMILIES, family
from schemas import PATTERNS, WRITTEN, random_schema
from small_models import dense, write_small_model
from test_grammar import LAZY, SYNTAX
from test_schema import REFUSED
from test_tools import THINKER
from tiny import CHATML, packed, tiny_metadata, write_gguf

SOURCE = Path(__file__).resolve().parents[2] / "src"
MAX_BYTES = 32768  # as in mutate.c


def schema_seeds(_):
    rng = random.Random(3)
    schemas = [schema for schema, _ in WRITTEN + REFUSED]
    return [json.dumps(schema) for schema in schemas + [random_schema(rng, 2) for _ in range(40)]]


def grammar_seeds(_):
    triggers = PATTERNS + [trigger for _, (_, trigger), _ in LAZY]
    return [*SYNTAX, *(f"{LAZY[0][0]}\f{trigger}" for trigger in triggers)]


def gguf_seeds(folder):
    def header(metadata, tensors):
        hollow = {name: packed(values)._replace(data=b"") for name, values in tensors.items()}
        return write_gguf(folder / "input.gguf", metadata, hollow).read_bytes()

    text = "The keel's  1905 ribs<|im_end|>\r\n é e\u0301 語 aab </s>".encode()
    pairs = {key: value for key, value in tiny_metadata().items() if "tokenizer." in key}
    tokens, kinds = test_sentencepiece.TOKENS, test_sentencepiece.KINDS
    scores = [test_sentencepiece.SCORES.get(token, 0.0) for token in tokens]
    vocabularies = [pairs | {"tokenizer.ggml.pre": pre} for pre in ("gpt-2", "qwen2", "llama-bpe")]
    vocabularies.append(test_sentencepiece.vocabulary(tokens, kinds, scores))
    models = [dense(), *map(family, FAMILIES)]
    seeds = [header(model.metadata(), model.tensors) for model in models]
    return seeds + [header(keys, {}) + text for keys in vocabularies]


def safetensors_seeds(_):
    def header(tensors, dtype):
        data = safetensors_bytes(tensors, dtype)
        return data[8 : 8 + struct.unpack_from("<Q", data)[0]].decode()

    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    ramp = {"factor": 4.0, "original_max_position_embeddings": 64}
    bands = {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    seeds = []
    for name, dtype, scaling in [
        ("Llama", "F32", ramp | bands | {"rope_type": "llama3"}),
        ("Qwen2", "F16", None),
        ("Qwen3", "BF16", ramp | {"rope_type": "yarn"}),
    ]:
        model = Checkpoint(name, rope_scaling=scaling, **sizes)
        settings = model.settings | {"chat_template": CHATML}
        rest = [model.config, settings, {"eos_token_id": [1, 2], "top_k": 5}, model.tokenizer]
        rest = [json.dumps(value, ensure_ascii=False, separators=",:") for value in rest]
        seeds.append("\f".join([header(model.tensors, dtype), "", "", *rest]))
    few = {"a": model.tensors["model.norm.weight"], "b": model.tensors["model.norm.weight"][:3]}
    index = json.dumps({"weight_map": dict.fromkeys(few, "part.safetensors")})
    zeros = {name: 0 * values for name, values in few.items()}
    return [*seeds, f"\f{header(few, 'F16')}\f{index}", safetensors_bytes(zeros)]


def jinja_seeds(_):
    def with_variables(source):
        used = {k: v for k, v in test_jinja.VARIABLES.items() if re.search(rf"\b{k}\b", source)}
        return f"{source}\f{json.dumps(used)}"

    sources = ["{{ " + expression + " }}" for expression in test_jinja.EXPRESSIONS]
    sources += test_jinja.STATEMENTS + [source for source, _ in test_jinja.ERRORS]
    chats = [
        f"{template}\f{json.dumps({'messages': messages, 'tools': [calling.CLOCK]})}"
        for template in (CHATML, THINKER)
        for messages in test_templates.CONVERSATIONS.values()
    ]
    return [*map(with_variables, sources), *chats]


def reply_seeds(_):
    opening, call, arguments, end, between, close, key, value, value_end, *thought = (
        chr(0x10 + i) for i in range(13)
    )
    think, end_thinking, *next_header = thought
    bodies = [
        calling.dump(calling.ARGUMENTS),
        calling.gemma(calling.ARGUMENTS),
        calling.tags(f"{key}{{}}{value}{{}}{value_end}", calling.ARGUMENTS),
    ]
    start = f"{think}Hm.{end_thinking}{''.join(next_header)}Yes. {opening}{call}weather{arguments}"
    rest = f"{end}{between}{call}clock{arguments}{{}}{end}{close} Done.\f"
    n_syntaxes = (SOURCE / "chat/reply/syntax.c").read_text().count(".name =")
    return [
        f"{syntax:c}{syntax:c}\0{start}{body}{rest}{json.dumps(calling.TOOLS)}"
        for syntax in range(n_syntaxes)
        for body in bodies
    ]


def presets_seeds(folder):
    (folder / "text").write_text("{}")
    lines = [
        "version = 1\nc = 512\n[*] ; for all\ntop_p = 0.5  # a comment\nport = 1",
        "alias = mine, other\ntags = small\nload-on-startup = true\nstop-timeout = 5",
        "hf-repo = user/repo:Q4_K_M\nhf-token = x\ndedup-cache-models = 1\n[user/repo:ud-q4]",
        "LLAMA_ARG_TOP_K = 2\nseed = -1\nignore-eos = false\nno-mmap = true\nLLAMA_ARG_JINJA = 1",
        "ngl = all\ndev = CPU,none\nts = 3,1\not = exps=CPU\nctk = q8_0\nfit-target = 1k,2",
        "override-kv = a.b=int:1,c=str:x,d=bool:true,e=float:0.5\ngpu-memory = 8G\nfa = auto",
        "samplers = top_k;top_p\nlogit-bias = 15-inf\ndry-sequence-breaker = \\n\nn-cpu-moe = 2",
        'chat-template-kwargs = {"a": [1]}\nchat-template-file = text\nreasoning-format = none',
        'grammar = root ::= "a"\njson-schema-file = text\nrope-scaling = yarn\nrope-scale = 2',
    ]
    seeds = [f"[a model]\nm = a.gguf\n{more}\n" for more in lines]
    windows = "\ufeff" + seeds[1].replace("\n", "\r\n")
    return [*seeds, windows, windows.encode("utf-16-le")]


def slot_seeds(folder):
    seeds = []
    for kind in ("hybrid", "windowed"):
        write_small_model(kind, folder)
        saved = (RECORDED / f"{kind}.v1.slot").read_bytes()
        seeds += [saved[:112] + struct.pack("<I", 1), saved[:284]]
        for length in (64, 65, 200):
            settled, first_page = (length - 1, 0) if kind == "hybrid" else (0, length // 100)
            tail = struct.pack("<5I", length, 1, length, settled, first_page)
            seeds.append(saved[:68] + tail + bytes(28))
    return seeds


@dataclass
class Target:
    seeds: Callable
    sources: str  # patterns under src/, for the dictionary
    rounds: int  # of the short run
    max_bytes: int = 1024


TARGETS = {
    "gguf": Target(gguf_seeds, "format/gguf*.c model/*.c text/*.c", 200, MAX_BYTES),
    "safetensors": Target(safetensors_seeds, "format/safetensors.c convert/*.c", 200, 16384),
    "jinja": Target(jinja_seeds, "chat/*.c chat/jinja/*.c", 5000, 2048),
    "grammar": Target(grammar_seeds, "text/grammar/*.c", 5000),
    "schema": Target(schema_seeds, "text/schema/*.c", 5000),
    "reply": Target(reply_seeds, "chat/reply/*.c", 3000, 4096),
    "presets": Target(presets_seeds, "cli/preset.c cli/option*.c", 500),
    "slot": Target(slot_seeds, "engine/slot_file.c", 100, 512),
}


def dictionary(patterns):
    """The short string literals of those files, and each flag without its dashes."""
    files = [file for pattern in patterns.split() for file in SOURCE.glob(pattern)]
    code = re.sub(r"#include.*|'\\?.'", "", "\n".join(file.read_text() for file in files))
    literals = re.findall(r'"((?:[^"\\\n]|\\.)*)"', code)
    words = {text.replace('\\"', '"') for text in literals if " " not in text and len(text) < 48}
    words |= {f"\n{flag} = " for flag in re.findall(r'[" ]--([a-z][-a-z0-9]+)', code)}
    lines = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in sorted(words) if word)
    return "".join(f'"{line}"\n' for line in lines)


def prepare(name, folder):
    """Fills the folder in which a target runs. Returns the paths of its seeds."""
    (folder / "seeds").mkdir(parents=True, exist_ok=True)
    write_vocabulary(folder / "vocabulary.gguf")
    (folder / "dictionary").write_text(dictionary(TARGETS[name].sources))
    paths = []
    for i, seed in enumerate(TARGETS[name].seeds(folder)):
        paths.append(folder / "seeds" / str(i))
        paths[-1].write_bytes(seed if isinstance(seed, bytes) else seed.encode())
    return paths


def environment(folder):
    """None of the developer's settings or caches."""
    kept = {name: value for name, value in os.environ.items() if "SAN_" in name or name == "PATH"}
    return {"HOME": str(folder), "ASAN_OPTIONS": "allow_addr2line=1"} | kept
