"""The lines that a server writes all day. They show whether it is up, and answers."""

import re

from vllm_triage import facts
from vllm_triage.parse import answers, progress
from vllm_triage.parse.answers import Answer, answer_in
from vllm_triage.parse.types import ParsedProcess, ParsedRun, Streak, tick

# These quote prompts and answers, in which anything may stand.
_RUST_QUOTING = "generated response "
QUOTING = ("Received request ", "Generated response ", "response_body=", _RUST_QUOTING)
# The Rust front end puts a request's ids before its words.
_RUST_SPAN = r"\w{1,60}\{.{0,250}?\}: "
_REQUEST_STARTS = (*QUOTING, "Added request ", "Aborted request ", "Finished request ")
# The Rust front end shortens the words.
THROUGHPUT = "Avg prompt t"
_NO_TOKENS = r"t(?:hrough)?put: 0\.0 tok(?:en)?s/s,"
_HAS_REQUESTS = r"\b(?:Running|Waiting|Pending): [1-9]"
_STANDSTILL = re.compile(
    rf"prompt {_NO_TOKENS} Avg generation {_NO_TOKENS}.{{0,200}}{_HAS_REQUESTS}"
)
# The Rust front end logs it for each server error, also in releases without access lines.
_RUST_FAILED = "response failed classification=Status code: 5"


def witnesses(run: ParsedRun) -> list[tuple[str, ...]]:
    """All that a skipped span must yield besides its last line."""
    is_rust = facts.RUST_FRONT_END in run.facts
    words = answers.OF_RUST if is_rust else answers.OF_UVICORN
    oks = (run.ok_literal,) if run.ok_literal in words.oks else words.oks
    posted = words.post_to_vllm if run.has_other_app else words.post
    wanted = [*((*posted, ok) for ok in oks), (".py:",), (THROUGHPUT,)]
    if is_rust:
        wanted.append((".rs:",))
    # Searching for what is not there costs a pass over the span, so only while it can matter.
    if run.failed_health_checks.count or run.last_trouble_at > max(run.alive_at, run.served_at):
        wanted += [(*words.health_check, ok) for ok in oks]
    if not run.served_at:
        wanted.append(words.post_to_vllm)
    return wanted


def quotes_a_user(body: str) -> bool:
    if body.startswith(QUOTING) or (body.startswith("Request ") and " details: " in body[:200]):
        return True
    return _RUST_QUOTING in body and re.match(_RUST_SPAN + _RUST_QUOTING, body) is not None


def note_routine(run: ParsedRun, body: str, process: ParsedProcess, number: int) -> bool:
    """Record what a routine line shows, and say whether the line was one."""
    if answer := answer_in(body):
        run.takes_requests = True
        if process.identity.is_rust and not run.logs_rust_answers:
            # This line tells again of a failure just above it, and names the route.
            run.logs_rust_answers, run.server_errors.count = True, 0
        answered = not run.is_other_server(process) and _note_answer(run, answer, body, number)
        # A wrapper around vLLM may answer health checks while the model still loads.
        is_own = process.pid is not None or (answered and not run.has_other_app)
        shows_ready = is_own or run.phase in ("import", "http")
    elif body.startswith(_RUST_FAILED):
        if not (run.logs_rust_answers or run.stop):
            run.server_errors.extend(number, body, run.last_stamp)
        shows_ready = True
    elif body.startswith(_REQUEST_STARTS) or quotes_a_user(body):
        run.takes_requests |= body.startswith(QUOTING)
        shows_ready = True
    elif THROUGHPUT in body:
        _note_statistics(run, body, process, number)
        if "Preemptions: " in body:
            # A signature wants to see this figure.
            progress.mark_ready(run, progress.milestone(run, number))
            return False
        shows_ready = True
    else:
        return False
    if (
        shows_ready
        and (run.ready is None or run.is_ready_as_script)
        and not run.ended
        and not run.is_other_server(process)
    ):
        progress.mark_ready(run, progress.milestone(run, number))
    return True


def _note_statistics(run: ParsedRun, body: str, process: ParsedProcess, number: int) -> None:
    """A stop takes the engine away first, so the figures freeze then too."""
    if run.stop or run.is_other_server(process):
        return
    if run.standstill.count:
        run.standstill = Streak()
    if _STANDSTILL.search(body, 0, 500):
        run.standstill.extend(number, body, run.last_stamp)


def _note_answer(run: ParsedRun, answer: Answer, body: str, number: int) -> bool:
    """Whether the access line is of a request that vLLM answered."""
    is_work = answer.request == "vllm" or (answer.request == "post" and not _has_own_routes(run))
    is_check = answer.request == "health" and not run.has_other_app
    if answer.result == "ok" and is_work:
        run.served_at = tick()
        run.ok_literal = next((ok for ok in answers.OF_UVICORN.oks if ok in body), "")
        run.failed_answers.count = run.failed_health_checks.count = 0
        # Whatever a supervisor saw exit, it was not this server.
        run.ended &= not (run.exits and run.ready)
        return True
    if answer.result == "ok" and is_check:
        run.alive_at = tick()
        run.failed_health_checks.count = 0
    # In the tail of a log, this very answer is the first sign that the server is up.
    elif answer.result == "failed" and (run.ready or not run.phases) and not run.stop:
        if is_work:
            run.server_errors.extend(number, body, run.last_stamp)
            run.failed_answers.extend(number, body, run.last_stamp)
        elif is_check:
            run.failed_health_checks.extend(number, body, run.last_stamp)
    elif answer == ("vllm", "refused") and not run.served_at:
        run.last_refusal.count = 0
        run.last_refusal.extend(number, body, run.last_stamp)
    return False


def _has_own_routes(run: ParsedRun) -> bool:
    """Another app answers them without vLLM, and so does one that still builds its engine."""
    return run.has_other_app or progress.builds_an_embedded_engine(run)
