"""Find the failures among the lines outside any traceback, and the slowdowns."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from vllm_triage import limits
from vllm_triage.library.matcher import Matched, Matcher, Subject
from vllm_triage.library.situation import Situation
from vllm_triage.parse.deaths import is_omen
from vllm_triage.parse.noting import printed_error
from vllm_triage.parse.origin import gives_up, heading_of, origin_of, place_of
from vllm_triage.parse.strays import tells_of_device
from vllm_triage.parse.tracebacks import exception_in_repr
from vllm_triage.parse.types import Incident, Link, NotedLine, ParsedRun

_LAST_LINES = 12
_LINES_OF_A_RECORD = 10
# It has no level where vLLM sets up its logging only after its imports.
_BARE_WARNING = "failed to import from "
_TRAILERS = ("Set TORCHDYNAMO_VERBOSE=1", "Compile with `TORCH_USE_CUDA_DSA`")


def other_incidents(part: ParsedRun, incidents: Sequence[Incident]) -> list[Incident]:
    """The failures that the parser could not know for such until the run was over."""
    return [
        *_install_errors(part, incidents),
        *_error_records(part, incidents),
        *_lone_announcement(part, incidents),
        *_lone_trailer(part, incidents),
        *_caught_in_a_batch(part, incidents),
        *_failed_health_check(part),
    ]


def fatal_lines(
    part: ParsedRun, matcher: Matcher, situation: Situation, *, lacks_cause: bool
) -> Iterator[tuple[Incident, Matched]]:
    found = list(matching_lines(part, matcher, situation, "cause"))
    if lacks_cause and not (part.ready and part.answers_http):
        found += _caught_errors(part, matcher, situation)
    for line, matched in found:
        yield line._replace(level=None, where=None).as_incident("line"), matched


def matching_lines(
    part: ParsedRun, matcher: Matcher, situation: Situation, role: str
) -> Iterator[tuple[NotedLine, Matched]]:
    """For each signature of a role, the first line that it wins."""
    lines = list(part.noted)
    text = "\n".join(line.text for line in lines)
    signatures = list(matcher.library.triggered_by(text, "line", role))
    triggers = [trigger for signature in signatures for trigger in signature.triggers]
    seen: set[str] = set()
    for line in lines if signatures else ():
        if not any(map(line.text.__contains__, triggers)):
            continue
        triggered = [s for s in signatures if any(map(line.text.__contains__, s.triggers))]
        if seen.issuperset(signature.id for signature in triggered):
            continue
        matched = matcher.best_of(triggered, _subject(line, lines), situation)
        if matched and matched.signature.id not in seen:
            seen.add(matched.signature.id)
            yield line, matched


def _caught_errors(
    part: ParsedRun, matcher: Matcher, situation: Situation
) -> Iterator[tuple[NotedLine, Matched]]:
    """A script that catches vLLM's error may log just its text, as a person may paste it."""
    lines = list(part.noted)
    since = max(part.served_at, part.ready.reached_at) if part.ready else 0
    for line in (line for line in lines[-_LAST_LINES:] if line.logged_at > since):
        start = line.text[:200].lower()
        is_error = ("error" in start or "failed" in start) and not start.startswith(_BARE_WARNING)
        is_error |= part.is_snippet
        if is_error and line.level in (None, "ERROR") and "warning" not in start:
            triggered = matcher.library.triggered_by(line.text, "failure", "cause")
            specific = (s for s in triggered if s.tier == "specific")
            own = (s for s in specific if s.identifies_vllm or part.is_snippet)
            if matched := matcher.best_of(own, _subject(line, lines), situation):
                yield line, matched


def _subject(line: NotedLine, lines: list[NotedLine]) -> Subject:
    return Subject(" ".join(line.text.split()), line.phase, earlier=partial(_before, lines, line))


def _before(lines: list[NotedLine], line: NotedLine) -> list[NotedLine]:
    return [other for other in lines if other.logged_at < line.logged_at]


def _install_errors(part: ParsedRun, incidents: Sequence[Incident]) -> list[Incident]:
    """A kernel that vLLM builds as it starts fails in the same words, so it must not have run."""
    install = part.install
    if part.has_started or not (install.names_vllm or install.gave_up):
        return []
    origins = [origin_of(incident) for incident in incidents if incident.form == "traceback"]
    if any(origin.program == "vllm" for origin in origins):
        return []
    return [*install.errors, *filter(None, [install.gave_up])]


def _error_records(part: ParsedRun, incidents: Sequence[Incident]) -> list[Incident]:
    """The errors that a running vLLM logs without a traceback."""
    with_traceback = {(incident.where, incident.stamp) for incident in incidents}
    with_traceback |= {(incident.where, incident.heading) for incident in incidents}
    records: dict[tuple[object, ...], Incident] = {}
    for line in part.noted:
        if not line.is_error_record:
            continue
        if line.text == "NoneType: None":
            # `logger.exception` writes it in place of a traceback when there is none.
            continue
        if not with_traceback.isdisjoint([(line.where, line.stamp), (line.where, line.text[:300])]):
            continue
        heading = heading_of(line.text)
        in_request = "request" in (heading and heading.reach, place_of(line.where).reach)
        is_of_serving = in_request or part.ready or gives_up(line.where, line.text)
        is_late = line.after_ready or (is_of_serving and not part.shows_start)
        if not is_late or (heading and not in_request):
            continue
        # Python's records may have several lines, and the Rust front end's have one.
        whole = line.text if line.process.identity.is_rust else None
        record = records.get(key := (line.process, line.where, line.stamp, line.served_at, whole))
        if record is None:
            records[key] = _record(line)
        elif line.text[:20] == record.heading[:20]:
            record.count += 1
        elif len(record.links[0].message_lines) < _LINES_OF_A_RECORD:
            record.links[0].message_lines.append(line.text)
    part.dropped_error_lines = max(len(records) - limits.INCIDENTS[1], 0)
    return list(records.values())[-limits.INCIDENTS[1] :]


def _record(line: NotedLine) -> Incident:
    record = line.as_incident("record")
    record.heading = line.text[:300]
    record.links = list(filter(None, [exception_in_repr(line.text, line.number)])) or record.links
    return record


def _lone_announcement(part: ParsedRun, incidents: Sequence[Incident]) -> list[Incident]:
    """What announces a traceback that is missing: the log ends, was filtered, or lacks stderr."""
    last_at = _last_that_may_be_announced(part, incidents)
    later = [line for line in part.noted if line.logged_at > last_at]
    for line in later:
        heading = heading_of(line.text) if line.level == "ERROR" else None
        if heading and (heading.reach in ("process", "loop") or heading.role == "worker"):
            incident = line.as_incident("traceback")
            incident.heading, incident.links = line.text, [Link()]
            return [incident]
    # The last may quote the error.
    omens = [line for line in later if line.level and is_omen(line.text)]
    return [line.as_incident("notice") for line in omens[-1:]]


def _last_that_may_be_announced(part: ParsedRun, incidents: Sequence[Incident]) -> int:
    """A repeat is only counted, and is taken to be of the last incident."""
    own = [incident.logged_at for incident in incidents if not _is_in_the_wake(incident)]
    is_wake_last = bool(incidents) and _is_in_the_wake(incidents[-1])
    return max([*own, 0 if is_wake_last else part.last_incident_at])


def _is_in_the_wake(incident: Incident) -> bool:
    """After a death, requests, tasks and clients fail, and somebody presses Ctrl-C."""
    origin = origin_of(incident)
    is_slight = origin.reach in ("request", "clean-up", "background", "warning")
    is_interrupt = incident.links[-1].type == "KeyboardInterrupt"
    is_anothers = origin.program != "vllm" and incident.is_whole_traceback
    return is_slight or is_interrupt or is_anothers


def _lone_trailer(part: ParsedRun, incidents: Sequence[Incident]) -> list[Incident]:
    """The tail of a log may begin below an error's own line, in the advice that torch adds."""
    if part.shows_start or incidents:
        return []
    own = (line for line in part.noted if line.process.identity.is_vllm or line.level == "ERROR")
    trailers = (line for line in own if line.text.startswith(_TRAILERS))
    return [line.as_incident("notice") for line in islice(trailers, 1)]


def _caught_in_a_batch(part: ParsedRun, incidents: Sequence[Incident]) -> list[Incident]:
    """A script printed it, and the batch never moved again. Any other failure says more."""
    line, moved_at = part.batch_error, max(part.alive_at, part.served_at)
    if line is None or not part.mid_batch or part.answers_http or line.logged_at < moved_at:
        return []
    said = printed_error(line.text) or ""
    later = (origin_of(incident) for incident in incidents if incident.logged_at > moved_at)
    if tells_of_device(said) or any(origin.reach != "clean-up" for origin in later):
        return []
    is_glued = said != line.text.strip()
    is_cut = is_glued or part.batch_is_surely_cut
    return [line._replace(text=said).as_incident("lone")] if is_cut else []


def _failed_health_check(part: ParsedRun) -> list[Incident]:
    """vLLM's `/health` fails only once its engine is dead."""
    checks = part.failed_health_checks
    if not (checks.count and part.is_server):
        return []
    process = next(iter(part.processes.values()))
    process = next((p for p in part.processes.values() if p.identity.serves_http), process)
    link = Link(type="", message_lines=[checks.text], line=checks.line)
    incident = Incident("notice", process, checks.line, [link], checks.last_stamp, phase="serving")
    incident.after_ready, incident.count, incident.logged_at = True, checks.count, checks.last_at
    return [incident]
