"""Access lines, as uvicorn and the Rust front end write them."""

import re
from typing import Literal, NamedTuple

# vllm: a POST below /v1/. post: any other POST, which may be another app's.
Request = Literal["vllm", "post", "health", "other"]
StatusClass = Literal["ok", "refused", "failed", "other"]


class Answer(NamedTuple):
    request: Request
    result: StatusClass


class Words(NamedTuple):
    """What the reader searches for, in lines that still have their colours and envelopes."""

    # A line holds all the literals of its request, and one of `oks` if that succeeded.
    post: tuple[str, ...]
    post_to_vllm: tuple[str, ...]
    health_check: tuple[str, ...]
    oks: tuple[str, ...]


_POST, _POST_TO_VLLM, _HEALTH_CHECK = "POST /", "POST /v1/", "GET /health "
_RUSTS = "HTTP response"
# Only uvicorn's own format has the phrase. vLLM's JSON logging lacks it.
_OK, _BARE_OK = "200 OK", '" 200'
OF_UVICORN = Words((_POST,), (_POST_TO_VLLM,), (_HEALTH_CHECK,), (_OK, _BARE_OK))
# Plain, in colour, which it uses even in a pipe, and as JSON.
OF_RUST = Words(
    (_RUSTS, "POST"), (_RUSTS, "POST", "/v1/"), (_RUSTS, "/health"), ("=200 ", "m200 ", '": 200,')
)
SERVER_ERROR_LITERALS = (
    *('HTTP/1.1" 5', 'HTTP/1.0" 5', 'HTTP/1.1\\" 5', 'HTTP/1.1"" 5'),
    # On a terminal, uvicorn colours the request and the status.
    '" \x1b[91m5',
    # The Rust front end's: plain, as JSON, in colour, and in colour inside JSON.
    *(" status=5", '"status": 5'),
    *("status\x1b[0m\x1b[2m=\x1b[0m5", r"status\u001b[0m\u001b[2m=\u001b[0m5"),
)
# A failed health check is left out, since it changes which witnesses are wanted.
ANSWER_LITERALS = (b"POST /", b" HTTP/1.", b' - "')

# uvicorn's on a Unix socket, and Flask's.
_OTHER_ACCESS_LINE = re.compile(r'(?:INFO: +|\S+ - - \[[^\]]{1,40}\] )"[A-Z]+ /')
_STATUS = re.compile(r'HTTP/1\.\d" (\d{3})\b')
_RUST_ACCESS_LINE = (
    r'HTTP response (?:client=\S+ )?method=(\w+) uri="?([^\s"?]+).* status=(\d{3})\b'
)
_BY_FIRST_DIGIT: dict[str, StatusClass] = {"4": "refused", "5": "failed"}


def answer_in(body: str) -> Answer | None:
    if " HTTP/1." in body and (' - "' in body[:120] or _OTHER_ACCESS_LINE.match(body)):
        # A proxy's or Flask's 200 has more behind it, and says nothing of vLLM.
        if _OK in body or body.endswith(_BARE_OK):
            return Answer(_request_in(body), "ok")
        status = _STATUS.search(body)
        return Answer(_request_in(body), _class_of(status[1] if status else ""))
    if body.startswith(_RUSTS) and (found := re.match(_RUST_ACCESS_LINE, body[:2_000])):
        method, route, code = found.groups()
        return Answer(_request_in(f"{method} {route} "), "ok" if code == "200" else _class_of(code))
    return None


def refuses_a_request(body: str) -> bool:
    return re.search(r'"POST /\S* HTTP/1\.\d" 4\d\d\b', body[:500]) is not None


def _request_in(text: str) -> Request:
    if _POST in text:
        return "vllm" if _POST_TO_VLLM in text else "post"
    return "health" if _HEALTH_CHECK in text else "other"


def _class_of(status: str) -> StatusClass:
    return _BY_FIRST_DIGIT.get(status[:1], "other")
