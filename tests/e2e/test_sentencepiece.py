"""SentencePiece vocabularies: their rules on a small one, and the makers' library on a real one."""

import io
import math

import numpy as np
import pytest
from texts import ADD_SPECIAL, PARSE_SPECIAL, TEXTS, random_texts
from tiny import N_VOCAB, tiny_metadata, tiny_tensors, write_gguf

UNKNOWN, BOS, EOS, FIRST_BYTE = range(4)
SCORES = {"▁": -9.0, "a": -9.0, "b": -9.0, "é": -9.0, "▁a": -3.0, "ab": -1.0, "ba": -1.0, "aa": 2.0}
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *SCORES]
KINDS = [2, 3, 3] + [6] * 256 + [1] * len(SCORES)
TEMPLATE = "{{ bos_token }}{% for m in messages %}[INST] {{ m.content }} [/INST]{% endfor %}"


def vocabulary(tokens, kinds, scores, **keys):
    keys = {"model": "llama", "tokens": tokens, "scores": scores} | keys
    keys |= {"token_type": [np.int32(kind) for kind in kinds]}
    keys |= {"bos_token_id": BOS, "eos_token_id": EOS}
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


def write_model(path, always=None, scores=None, **keys):
    """A llama with the vocabulary above. It answers nothing but the token `always`, if given."""
    metadata = {k: v for k, v in tiny_metadata().items() if not k.startswith("tokenizer.")}
    scores = scores or [SCORES.get(token, 0.0) for token in TOKENS]
    metadata |= vocabulary(TOKENS, KINDS, scores, **keys) | {"tokenizer.chat_template": TEMPLATE}
    tensors = tiny_tensors()
    for name in ("token_embd.weight", "output.weight"):
        tensors[name] = tensors[name][np.arange(len(TOKENS)) % N_VOCAB]
    if always:
        tensors["token_embd.weight"][:, 0] = 100
        tensors["output.weight"][TOKENS.index(always), 0] = 100
    return write_gguf(path, metadata, tensors)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("spm") / "model.gguf", always="▁a")


@pytest.mark.parametrize(
    ("text", "flags", "pieces"),
    [
        ("", 0, ""),
        ("", ADD_SPECIAL, "<s>"),
        ("a a", ADD_SPECIAL, "<s> ▁a ▁a"),
        ("a▁a", 0, "▁a ▁a"),
        ("ab", 0, "▁ ab"),  # the better score wins
        ("baa", 0, "▁ b aa"),
        ("aba bab", 0, "▁ ab a ▁ ba b"),  # of equal scores, the leftmost
        ("é\nñ", 0, "▁ é <0x0A> <0xC3> <0xB1>"),
        ("<s>a</s></s>a", ADD_SPECIAL | PARSE_SPECIAL, "<s> ▁a </s> </s> ▁a"),
        ("<s>", 0, "▁ <0x3C> <0x73> <0x3E>"),
    ],
)
def test_rules(encode, model, text, flags, pieces):
    (ids,) = encode(model, [text], flags)
    assert [TOKENS[i] for i in ids] == pieces.split()


def test_flags_in_the_file(encode, tmp_path):
    path = write_model(tmp_path / "m.gguf", add_space_prefix=False, add_bos_token=False)
    assert encode(path, ["a a"], ADD_SPECIAL) == [[TOKENS.index("a"), TOKENS.index("▁a")]]


def test_a_megabyte_of_one_letter(encode, model):
    texts = [unit * 2**20 for unit in "a\n 1"] + ["\u0301" * 2**19]
    assert [len(ids) - 1 for ids in encode(model, texts)] == [2**19] + [2**20] * 4


@pytest.mark.parametrize("scores", [[0.0] * 9, [0.0] * 9 + [math.nan] * 300])
def test_damaged_scores(keel, tmp_path, scores):
    path = write_model(tmp_path / "m.gguf", scores=scores)
    assert "token 9 has no valid score" in keel.refuses("plan", "-m", path)


def test_it_chats(keel, serve, model):
    assert keel("run", "-m", model, "-p", "ab", "-n", 3, "--temp", 0, "-t", 1).stdout == "a a a\n"
    server = serve("-m", model, "-t", 1, "--temp", 0, "-n", 2)
    # A completion goes on from its prompt, so its first space counts.
    assert server.post("/completion", {"prompt": "ab"}).json()["content"] == " a a"
    reply = server.post("/v1/chat/completions", {"messages": [{"role": "user", "content": "a"}]})
    assert reply.json()["choices"][0]["message"]["content"] == " a a"
    assert reply.json()["usage"]["prompt_tokens"] == len("<▁[INST]a▁[/INST]")

    for text in ["a b", " a", "  ", "<s>a</s> b", *TEXTS]:
        tokens = server.post("/tokenize", {"content": text}).json()
        assert server.post("/detokenize", tokens).json()["content"] == text


@pytest.mark.full
@pytest.mark.parametrize("byte_fallback", [True, False])
@pytest.mark.parametrize("add_space_prefix", [True, False])
def test_against_sentencepiece(encode, tmp_path, byte_fallback, add_space_prefix):
    import sentencepiece

    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text.replace("\0", "") for text in random_texts(1500, seed=2)),
        model_writer=trained,
        model_type="bpe",
        vocab_size=8000,
        character_coverage=0.98,
        byte_fallback=byte_fallback,
        add_dummy_prefix=add_space_prefix,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        num_threads=1,
        minloglevel=2,
    )
    reference = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    ids = range(reference.get_piece_size())
    metadata = vocabulary(
        [reference.id_to_piece(i) for i in ids],
        KINDS[:FIRST_BYTE] + [6 if reference.is_byte(i) else 1 for i in ids[FIRST_BYTE:]],
        [reference.get_score(i) for i in ids],
        add_space_prefix=add_space_prefix,
    )
    texts = TEXTS + random_texts(2000, seed=3)
    ours = encode(write_gguf(tmp_path / "vocab.gguf", metadata, {}), texts)
    for text, found in zip(texts, ours, strict=True):
        assert found == reference.encode(text), ascii(text)


@pytest.mark.full
def test_against_llama_tokenize(encode, llama_cpp, shared_dir, tmp_path):
    path = shared_dir / "vocab" / "ggml-vocab-llama-spm.gguf"
    text = "</s>".join(TEXTS + random_texts(500, seed=4)).replace("\0", "")
    (tmp_path / "text").write_bytes(text.encode())
    options = ("-f", tmp_path / "text", "--ids", "--no-escape", "--log-disable")
    theirs = llama_cpp("llama-tokenize").json("-m", path, *options)
    assert encode(path, [text], ADD_SPECIAL | PARSE_SPECIAL) == [theirs]
