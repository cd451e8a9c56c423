"""A log's containers and starts: how each ended, and what changed from one to the next."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from vllm_triage.compare.launches import Launches
from vllm_triage.model import Report, Run
from vllm_triage.render import wording
from vllm_triage.render.view.blocks import Listing, Row, StatusLine, Tone, View

# Past this many, starts that are alike share a row, and then the middle is left out.
_MOST_ROWS = 12
_FIRST_ROWS = 3
_MOST_CAUSES = 5
_MOST_HISTORIES = 4
_TONES: dict[str, Tone] = {"healthy": "good", "incomplete": "wait", "unrecognized": "plain"}

Diagnose = Callable[[Run], View | None]


def status_of(run: Run, facts: Sequence[str] = ()) -> StatusLine:
    if ailment := wording.ailment(run):
        return StatusLine(ailment, "wait", facts)
    return StatusLine(wording.OUTCOMES[run.outcome], _TONES.get(run.outcome, "bad"), facts)


def by_container(report: Report) -> dict[str | None, list[Run]]:
    containers: dict[str | None, list[Run]] = {}
    for run in sorted(report.runs, key=lambda run: run.container or ""):
        containers.setdefault(run.container, []).append(run)
    return containers


def numbered_starts(report: Report, container: str | None) -> list[tuple[int, Run]]:
    """A run's own number counts through all the containers of a log."""
    containers = by_container(report)
    runs = containers[container]
    return list(enumerate(runs, 1)) if len(containers) > 1 else [(run.number, run) for run in runs]


def listings(report: Report, diagnose: Diagnose = lambda _: None) -> list[Listing]:
    """`diagnose` gives the view that a row may unfold."""
    containers = by_container(report)
    found = [_containers(containers)] if len(containers) > 1 else []
    leading = report.leading_run
    restarted = [name for name, runs in containers.items() if runs[1:] or len(containers) == 1]
    restarted.sort(key=lambda name: leading is None or name != leading.container)
    for container in restarted[:_MOST_HISTORIES]:
        starts = numbered_starts(report, container)
        total, failed = len(starts), sum(run.failed for _, run in starts)
        if len(containers) == 1:
            total, failed = max(total, report.total_runs), max(failed, report.failed_runs)
        if total > 1:
            where = f"of {container}" if container else "in this log"
            title = f"{total:,} starts {where}, {failed:,} failed"
            found.append(Listing("starts", title, _start_rows(starts, diagnose)))
    if report.total_runs > _MOST_ROWS and report.failures:
        found.append(_causes(report))
    return found


def _change(name: str, old: str | None, new: str | None) -> str:
    if old and new:
        return f"{name} from {old} to {new}"
    return f"{'dropped' if new is None else 'added'} {name} {new or old or ''}".rstrip()


def _containers(containers: dict[str | None, list[Run]]) -> Listing:
    rows = []
    for name, runs in containers.items():
        restarts = [f"{len(runs):,} starts, {sum(run.failed for run in runs):,} failed"]
        details = restarts if runs[1:] else []
        rows.append(Row(name or "unlabelled", _gist(runs[-1]), status_of(runs[-1]), details))
    failed = sum(runs[-1].failed for runs in containers.values())
    return Listing("each", f"{len(rows)} instances in this log, {failed} failed", rows)


def _start_rows(starts: Sequence[tuple[int, Run]], diagnose: Diagnose) -> list[Row]:
    launches = Launches()
    changed = {number: [_change(*c) for c in launches.changes(run)] for number, run in starts}
    groups = list(_alike(starts, changed)) if len(starts) > _MOST_ROWS else [[s] for s in starts]
    if len(groups) > _MOST_ROWS:
        groups[_FIRST_ROWS : _FIRST_ROWS - _MOST_ROWS] = []
    rows, expected = [], starts[0][0]
    for group in groups:
        (first, _), (last, run) = group[0], group[-1]
        if first > expected:
            rows.append(Row(_span(expected, first - 1), "left out"))
        details = [f"changed: {'; '.join(changed[first])}"] if changed[first] else []
        rows.append(Row(_span(first, last), _gist(run), status_of(run), details, diagnose(run)))
        expected = last + 1
    return rows


def _alike(
    starts: Sequence[tuple[int, Run]], changed: dict[int, list[str]]
) -> Iterator[list[tuple[int, Run]]]:
    """Starts in a row that ended in the same way, with nothing changed between them."""
    keys, changes_so_far = {}, 0
    for index, (number, run) in enumerate(starts):
        changes_so_far += bool(changed[number])
        cause = run.root_cause and run.root_cause.fingerprint
        keys[number] = (run.outcome, cause, changes_so_far, number - index)
    return (list(group) for _, group in groupby(starts, lambda start: keys[start[0]]))


def _span(first: int, last: int) -> str:
    return f"start {first}" if first == last else f"starts {first} to {last}"


def _gist(run: Run) -> str:
    if cause := run.root_cause:
        return f"{cause.summary} (line {cause.line})"
    if run.request_faults:
        return f"{run.request_faults[0].summary} (line {run.request_faults[0].line})"
    if run.outcome == "incomplete":
        return f"it has got as far as {wording.PHASES[run.phase or 'import']}"
    return ""


def _causes(report: Report) -> Listing:
    rows = [Row(f"{each.count:,} x", each.summary) for each in report.failures[:_MOST_CAUSES]]
    if others := report.failures[_MOST_CAUSES:]:
        count = sum(each.count for each in others)
        rows.append(Row(f"{count:,} x", wording.counted(len(others), "other cause")))
    return Listing("causes", "what they failed of", rows)
