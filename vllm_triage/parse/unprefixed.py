"""Whose a routine line without a prefix is, where several servers share a log."""

from collections.abc import Callable, Mapping

from vllm_triage import facts
from vllm_triage.parse import progress
from vllm_triage.parse.answers import answer_in
from vllm_triage.parse.kinship import Server, narrowed
from vllm_triage.parse.types import ParsedRun

# What holds of a run just before it writes a line with each mark.
_BEFORE: dict[str | None, Callable[[ParsedRun], bool]] = {
    "ready": lambda run: not run.ready and facts.UVICORN_PID in run.facts,
    "http-stop": lambda run: run.is_serving and not run.http_stop,
    "closing": lambda run: run.is_over or run.stop is not None,
}


def server_of(text: str, runs: Mapping[Server, ParsedRun], last_speaker: Server) -> Server:
    """The one that spoke last, unless the line says otherwise."""
    servers = sorted(runs, key=lambda server: server is not last_speaker)
    if answer := answer_in(text):
        serving = narrowed(servers, lambda server: runs[server].is_serving)
        # An answer must not excuse one server's error if another may have given it.
        choose = max if answer.result == "failed" else min
        return choose(serving, key=_unanswered_error_at)
    for cue, groups in progress.find_cues(text, "start-up"):
        if pid := groups.get(facts.UVICORN_PID.name):
            return next((s for s in servers if s.front_end.pid == int(pid)), servers[0])
        is_early = cue.phase or cue.mark in progress.PRELUDES
        if holds := _BEFORE.get(cue.mark, _is_starting if is_early else None):
            return next((server for server in servers if holds(runs[server])), last_speaker)
    return last_speaker


def _is_starting(run: ParsedRun) -> bool:
    return not (run.ready or run.ended)


def _unanswered_error_at(server: Server) -> int:
    error_at = max(voice.error_at for voice in (server.front_end, *server.children))
    return error_at if error_at > server.front_end.life_at else 0
