"""The limits in docs/limits.md: past each one comes its status, in every dialect."""

import contextlib
import json

from api import CHAT, HELLO, NATIVE, PATHS, ok, question, refusal, refusal_at, saying

PATIENCE = 30  # seconds; what these tests wait for takes a fraction of one, or else minutes


def with_raw(path, name, raw):
    """A question with a field that is too large or too deep for Python's JSON."""
    return f'{json.dumps(question(path))[:-1]}, "{name}": {raw}}}'.encode()


def nested(depth):
    return '{"properties": {"a": ' * depth + "{}" + "}}" * depth


def test_what_is_too_large_or_too_deep_is_refused(serve_both_ways, tiny_model):
    server = serve_both_ways(tiny_model, "-t", 1)
    deep_tool = f'[{{"name": "f", "parameters": {nested(100_000)}}}]'
    cases = [
        ("prompt", '"' + "x" * 50_000_000 + '"', 413, "limit of 6144 KiB"),
        ("tools", deep_tool, 400, "more than 128 deep"),
        ("json_schema", nested(64), 400, "more than 128 deep"),
        ("grammar", json.dumps("root ::= " + "(" * 100_000), 400, "nest too deeply"),
        ("stop", json.dumps(["a"] * 257), 400, "256"),
    ]
    for path in PATHS:
        for name, raw, status, words in cases:
            assert words in refusal_at(path, server.post(path, with_raw(path, name, raw)), status)
        ok(server.post(path, with_raw(path, "json_schema", nested(63))))
    assert server.get("/health", headers={"X-Padding": "x" * 20_000}).status == 200
    assert server.get("/health", headers={"X-Padding": "x" * 50_000}).status == 431


ENDLESS_TEMPLATE = """
{%- macro down() %}{{ down() }}{% endmacro %}
{%- set asked = messages[-1].content %}
{%- if asked == 'deep' %}{{ down() }}{% endif %}
{%- if asked == 'long' %}{% set text = 'x' * 10000 %}
{%- for i in range(100000) %}{{ text }}{% endfor %}{% endif %}
{%- if asked == 'slow' %}{% for i in range(100000) %}{% set text = 'x' * 100000 %}{% endfor %}
{%- endif %}{{ asked }}"""


def test_a_template_that_would_not_end_is_stopped(serve, tiny_model):
    server = serve("-m", tiny_model, "-t", 1, "--chat-template", ENDLESS_TEMPLATE)
    for path in (CHAT.path, "/v1/messages", "/v1/responses"):
        assert "200 deep" in refusal_at(path, server.post(path, saying(path, "deep")), 400)
    assert "steps" in refusal(server.post(CHAT.path, saying(CHAT.path, "slow")), 400)
    assert "too large" in refusal(server.post(CHAT.path, saying(CHAT.path, "long")), 413)


def test_what_an_agent_sends_is_well_inside(serve, tiny_model):
    """128 tools of 20 parameters, and 1,000 calls with a kilobyte of output each."""
    properties = {f"p{i}": {"type": "string", "description": "A path. " * 5} for i in range(20)}
    tools = [function(f"tool{i}", properties=properties, required=["p0"]) for i in range(128)]
    call = {"id": "1", "function": {"name": "tool0", "arguments": '{"p0": "a"}'}}
    result = {"role": "tool", "tool_call_id": "1", "content": "line of text\n" * 80}
    messages = HELLO + [{"role": "assistant", "tool_calls": [call]}, result] * 1000
    server = serve("-m", tiny_model, "-t", 1)
    error = CHAT.post(server, messages=messages, tools=tools).json()["error"]
    assert error["n_prompt_tokens"] > 1_000_000  # It got as far as the context's size.


# Requests with two long lists, of which each item of one could cost a pass over the other

TAGS_TEMPLATE = (
    "{{ (tools or []) | map(attribute='function.name') | first }}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}"
    "{% for call in m.tool_calls or [] %}<tool_call>\n<function={{ call.function.name }}>\n"
    "{% for key, value in call.function.arguments | items %}"
    "<parameter={{ key }}>\n{{ value }}\n</parameter>\n{% endfor %}"
    "</function>\n</tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
NAMES = [f"p{i}" for i in range(5000)]


def function(name, strict=False, **parameters):
    described = {"name": name, "strict": strict, "parameters": parameters}
    return {"type": "function", "function": described}


def all_referring_to(target, **more):
    properties = {name: {"$ref": "#/$defs/target"} for name in NAMES}
    return {"$defs": {"target": target} | more, "properties": properties}


COSTLY_SCHEMAS = {
    "required": {"properties": dict.fromkeys(NAMES, True), "required": ["other"] * 100_000},
    "types": all_referring_to({"type": ["string"] * 100_000}),
    "reference": all_referring_to({"$ref": "#/$defs/" + "x" * 500_000}),
    "allOf": all_referring_to({"type": "null", "allOf": [True] * 100_000}),
}


def test_the_work_on_tools_has_a_limit(serve, tiny_model):
    server = serve("-m", tiny_model, "-t", 1, "--chat-template", TAGS_TEMPLATE)

    def ask(*tools, **fields):
        body = question(CHAT.path) | {"tools": tools} | fields
        return server.post(CHAT.path, body, timeout=PATIENCE)

    for name, schema in COSTLY_SCHEMAS.items():
        ok(ask(function(name, **schema)))
        if name != "reference":
            assert "too many parts" in refusal(ask(function(name, strict=True, **schema)), 400)

    wide = function("f", properties=dict.fromkeys(NAMES, True))
    allowed = {"mode": "auto", "tools": [{"function": {"name": "f"}}] * 15_000}
    others = [{"function": {"name": name}} for name in NAMES * 3]
    ok(ask(*others, wide, tool_choice={"type": "allowed_tools", "allowed_tools": allowed}))


def test_many_prompts_with_many_biases_begin_at_once(serve, tiny_model):
    server = serve("-m", tiny_model, "-t", 1)
    body = {"prompt": ["a"] * 30_000, "logit_bias": [[1, 0]] * 30_000, "stream": True}
    with contextlib.closing(server.connect(PATIENCE)) as connection:
        connection.request("POST", NATIVE.path, json.dumps(body))
        assert connection.getresponse().status == 200


def test_the_longest_of_several_prompts_is_repeated_whole(serve, tiny_model):
    server = serve("-m", tiny_model, "-t", 1, "-c", 8192, "-np", 1)
    prompts = ["a", "b" * 4001, "\1" * 4000, "c"]
    events = NATIVE.stream(server, prompt=prompts, max_tokens=0)
    assert [event["prompt"] for event in events] == prompts
