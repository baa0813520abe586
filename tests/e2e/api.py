"""What the server's tests share: the three ways to ask for text, and checks on replies."""

from collections.abc import Callable
from dataclasses import dataclass

from tiny import TOKEN_IDS

HELLO = [{"role": "user", "content": "hello"}]


@dataclass(frozen=True)
class Dialect:
    path: str
    question: dict
    text: Callable  # these three take a whole answer or one event of a stream
    logprobs: Callable
    finish: Callable

    def post(self, server, **fields):
        return server.post(self.path, self.question | fields)

    def ask(self, server, **fields):
        return ok(self.post(server, **fields))

    def stream(self, server, **fields):
        reply = self.post(server, stream=True, **fields)
        assert reply.status == 200, reply.text
        assert reply.headers["Content-Type"] == "text/event-stream"
        events = reply.events()
        if self is not NATIVE:
            assert events.pop() == "[DONE]"
        return events


def choice(answer):
    return answer["choices"][0] if answer["choices"] else {}


def chat_text(answer):
    return (choice(answer).get("message") or choice(answer).get("delta", {})).get("content") or ""


def openai_logprobs(answer):
    return (choice(answer).get("logprobs") or {}).get("content", [])


def openai_finish(answer):
    return choice(answer).get("finish_reason")


CHAT = Dialect(
    "/v1/chat/completions", {"messages": HELLO}, chat_text, openai_logprobs, openai_finish
)
TEXT = Dialect(
    "/v1/completions",
    {"prompt": "hello"},
    lambda answer: choice(answer)["text"],
    openai_logprobs,
    openai_finish,
)
NATIVE = Dialect(
    "/completion",
    {"prompt": "hello"},
    lambda answer: answer["content"],
    lambda answer: answer.get("completion_probabilities", []),
    lambda answer: {"eos": "stop", "word": "stop", "limit": "length"}.get(answer.get("stop_type")),
)
DIALECTS = {"chat": CHAT, "text": TEXT, "native": NATIVE}

ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    501: "not_supported_error",
    503: "unavailable_error",
}


def ok(reply):
    assert reply.status == 200, reply.text
    assert reply.headers["Content-Type"].startswith("application/json")
    return reply.json()


def refusal(reply, status):
    """Checks the form of an error, and returns its message."""
    assert reply.status == status, reply.text
    error = reply.json()["error"]
    assert error["code"] == status
    assert error["type"] == ERROR_TYPES.get(status, "invalid_request_error")
    return error["message"]


def only(token):
    """Fields that make the model repeat one token."""
    return {"logit_bias": [[token, 1000]], "temperature": 0}


# A control token has no text, so this holds the model for a whole context without a word.
ENDLESS = only(TOKEN_IDS["<|im_start|>"])

ANTHROPIC, RESPONSES = "/v1/messages", "/v1/responses"
PATHS = [CHAT.path, TEXT.path, NATIVE.path, ANTHROPIC, RESPONSES]


def saying(path, text):
    """A body for any of PATHS."""
    if path in (CHAT.path, ANTHROPIC):
        return {"messages": [{"role": "user", "content": text}]}
    return {"input" if path == RESPONSES else "prompt": text}


def question(path):
    """The shortest, for a model that may be behind a router as "m"."""
    return saying(path, "hi") | {"model": "m", "max_tokens": 1}


def refusal_at(path, reply, status):
    """As `refusal`, for any of PATHS."""
    if path != ANTHROPIC:
        return refusal(reply, status)
    assert reply.status == status, reply.text
    assert reply.json()["type"] == "error"
    kind = {413: "request_too_large", 503: "overloaded_error"}.get(status, "invalid_request_error")
    assert reply.json()["error"]["type"] == kind
    return reply.json()["error"]["message"]


def check_stopped(path, reply):
    """The stream ends as its dialect's do when the server stops."""
    events = reply.events()
    last = events[-1]
    if path == ANTHROPIC:
        assert (last["type"], last["error"]["type"]) == ("error", "overloaded_error")
    elif path == RESPONSES:
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
        assert last["type"] == "response.failed"
        assert last["response"]["error"]["code"] == "server_error"
    else:
        assert last["error"]["type"] == "unavailable_error"
