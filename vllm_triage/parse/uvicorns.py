"""Whose an unprefixed line of uvicorn's is, where several servers share a log."""

import re
from collections.abc import Callable, Mapping

from vllm_triage import facts
from vllm_triage.parse.answers import answer_in
from vllm_triage.parse.kinship import Server, narrowed
from vllm_triage.parse.types import ParsedRun

# What must hold of the run that writes each line.
_STEPS: dict[str, Callable[[ParsedRun], bool]] = {
    "Application startup complete": lambda run: not run.ready and facts.UVICORN_PID in run.facts,
    "Shutting down": lambda run: run.is_serving and not run.http_stop,
}
_NAMES_ITS_PID = r"(?:Started|Finished) server process \[(\d{1,10})\]"


def server_of(text: str, runs: Mapping[Server, ParsedRun], last_speaker: Server) -> Server:
    """The one that spoke last, unless the line says otherwise."""
    servers = sorted(runs, key=lambda server: server is not last_speaker)
    if answer := answer_in(text):
        serving = narrowed(servers, lambda server: runs[server].is_serving)
        # An answer must not excuse one server's error if another may have given it.
        choose = max if answer.result == "failed" else min
        return choose(serving, key=lambda server: _unanswered_error_at(server))
    if named := re.search(_NAMES_ITS_PID, text[:200]):
        return narrowed(servers, lambda server: server.front_end.pid == int(named[1]))[0]
    step = next((test for words, test in _STEPS.items() if words in text[:200]), None)
    return narrowed(servers, lambda server: step(runs[server]))[0] if step else last_speaker


def _unanswered_error_at(server: Server) -> int:
    error_at = max(voice.error_at for voice in (server.front_end, *server.children))
    return error_at if error_at > server.front_end.life_at else 0
