"""What a reader must know to trust a run's verdict."""

from collections.abc import Iterator, Sequence

from vllm_triage import facts
from vllm_triage.classify.strays import strays_of
from vllm_triage.diagnose.losses import losses_of
from vllm_triage.diagnose.verdict import Verdict
from vllm_triage.knowledge.inferred import in_words
from vllm_triage.knowledge.releases import Release, resolve
from vllm_triage.library.situation import Situation
from vllm_triage.model import Run
from vllm_triage.parse.bounded import fitted
from vllm_triage.parse.types import Ending, NotedLine, ParsedRun
from vllm_triage.privacy.secrets import mask_secrets

_QUOTED_CHARS = 240
_BEGINS_LATE = (
    "The log begins late, and shows no signal before the shutdown. {}, so give the lines before "
    "these."
)
_LACKS_STDOUT = "This looks like stderr alone. {}, and tells of that only on stdout. Give both."


def notes_on(
    run: Run, parts: Sequence[ParsedRun], verdict: Verdict, situation: Situation, ending: Ending
) -> list[str]:
    notes = []
    if verdict.is_doubtful and verdict.root:
        notes.append(
            "The log shows neither that vLLM exited nor that it worked after this error. If it "
            "still answers, the error was survived: give the lines after it too."
        )
    notes += _on_release(run, situation.release)
    if situation.get("stdout_only") and not run.failed and _may_hide_an_error(run, parts):
        notes.append("This looks like stdout alone, and errors go to stderr. Add `2>&1`.")
    if ending.running_again and not run.failed and (ending.reason or ending.exit_code):
        notes.append(
            f"The pasted status says that an earlier container ended ({ending.text}). For its "
            "log, use `kubectl logs --previous`."
        )
    if run.outcome == "healthy" and not run.ended_by and all(map(_is_unexplained_stop, parts)):
        lacking = _LACKS_STDOUT if situation.get("stderr_only") else _BEGINS_LATE
        notes.append(lacking.format("vLLM also shuts down like this after its engine has died"))
    if run.outcome == "healthy" and not run.ended and any(map(_ends_in_a_batch, parts)):
        notes.append(
            "The log ends in the middle of a batch. If the script no longer runs, it was killed "
            "without a word, and `--exit-code` with its exit code tells how."
        )
    if run.outcome == "healthy" and not run.ended_by:
        notes += _on_a_lost_engine(verdict)
    if not (run.failed or run.ended or run.ended_by) and any(map(_is_suspended, parts)):
        notes.append(
            "The shell has suspended vLLM, as Ctrl-Z does. It answers nothing, and keeps its port "
            "and its memory, until `fg` or `bg` resumes it."
        )
    if run.outcome == "healthy" and run.ended_by:
        notes += _on_a_cut_batch(run, parts)
    others = list(_on_other_programs(run, verdict))
    return [*notes, *(others or _on_strays(run, parts, verdict)), *losses_of(run, parts, verdict)]


def _on_release(run: Run, release: Release) -> Iterator[str]:
    is_inferred = release.known and not resolve(run.environment.vllm_version).known
    if is_inferred and not (run.failed or run.request_faults or run.stall):
        return
    if likely := run.environment.likely_releases:
        yield (
            f"The log does not show its vLLM release. The advice is for {in_words(likely)}, "
            "inferred from the traceback's line numbers; `vllm --version` tells for sure."
        )
    if release.note and (is_inferred or any(fix.set or fix.unset for fix in run.fixes)):
        yield release.note


def _on_a_cut_batch(run: Run, parts: Sequence[ParsedRun]) -> Iterator[str]:
    cut = (part.last_bar_count for part in parts if part.batch_is_surely_cut)
    if count := next(filter(None, cut), None):
        advice = " Give the job more time, or save after smaller batches."
        yield (
            f"The stop cut a batch short, at {count}, and its results were not returned."
            f"{advice if run.ended_by == 'time-limit' else ''}"
        )


def _on_a_lost_engine(verdict: Verdict) -> Iterator[str]:
    """Without a batch's bar, nothing shows that the script was done."""
    last = next(reversed(verdict.survival), None)
    if last is None or not last.record.tells_of_death or last.record.moment != "stopping":
        return
    part = last.part
    if not (part.answers_http or part.stop or part.batch_done_at or part.has_steps_left is False):
        yield (
            f"The engine was gone at line {last.incident.first_line}, which vLLM also logs as a "
            "script ends. If the script still runs, it waits for a dead engine."
        )


def _on_other_programs(run: Run, verdict: Verdict) -> Iterator[str]:
    last = next(reversed(verdict.survival), None)
    if last is None or run.failed or last.record.voice != "cause" or last.record.is_interruption:
        return
    link = last.incident.links[-1]
    record = last.record
    if (
        run.outcome == "healthy"
        and record.owner in ("script", "client")
        and record.moment != "starting"
    ):
        yield f"vLLM was fine, but a program beside it raised {link.type} at line {link.line}."


def _on_strays(run: Run, parts: Sequence[ParsedRun], verdict: Verdict) -> Iterator[str]:
    """An error line that says too little to decide anything may still be all that there is."""
    if len(parts) > 1:
        return
    part, root = parts[0], verdict.root
    incidents = [failure.incident for failure in verdict.survival]
    is_unexplained = run.root_cause is not None and run.root_cause.category == "missing-root"
    if is_unexplained and not (root and root.record.voice == "cut"):
        strays = strays_of(part, incidents)
        before = (line for line in strays if not root or line.logged_at < root.incident.logged_at)
        if line := next(before, None):
            yield f"The cause may be the error {_quoted(line)}"
    elif run.outcome == "healthy" and not (run.request_faults or run.ended):
        strays = strays_of(part, incidents)
        unanswered = (line for line in strays if line.logged_at > part.last_work_at)
        if line := next(unanswered, None):
            yield f"Nothing shows that vLLM worked after the error {_quoted(line)}"


def _quoted(line: NotedLine) -> str:
    """A backtick would let the log pass a command off as one of ours."""
    text = mask_secrets(line.text.strip()).replace("`", "'")
    return f"at line {line.number}: “{fitted(text, _QUOTED_CHARS)}”"


def _ends_in_a_batch(part: ParsedRun) -> bool:
    return part.mid_batch and part.last_bar_line == part.last_line


def _is_suspended(part: ParsedRun) -> bool:
    notice = part.suspended
    if notice is None or part.stop:
        return False
    return notice.reached_at > part.last_work_at and notice.stamp == part.last_stamp


def _is_unexplained_stop(part: ParsedRun) -> bool:
    return bool(part.stop and not (part.signalled_stop or part.openings))


def _may_hide_an_error(run: Run, parts: Sequence[ParsedRun]) -> bool:
    """What ends a script or a front end is printed by Python, and never logged."""
    known = facts.Facts(*(part.facts for part in parts))
    lacks_uvicorn = facts.ROUTES_LISTED in known and facts.UVICORN_HEARD not in known
    is_script = all(part.shows_start and not part.answers_http for part in parts)
    return run.outcome == "incomplete" or lacks_uvicorn or is_script
