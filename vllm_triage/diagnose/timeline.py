"""Lay a run out in time: its phases, its processes, and what each of them logged."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from vllm_triage import limits
from vllm_triage.classify.authors import reported_dead
from vllm_triage.classify.chain import Chain
from vllm_triage.classify.record import Failure
from vllm_triage.diagnose.cause import Evidence
from vllm_triage.diagnose.verdict import Verdict
from vllm_triage.library.matcher import Matched
from vllm_triage.model import Event, EventRole, Phase, PhaseSpan, Process, ProcessState
from vllm_triage.parse.bounded import clipped
from vllm_triage.parse.progress import PHASE_ORDER
from vllm_triage.parse.roles import UNPREFIXED
from vllm_triage.parse.types import Milestone, ParsedProcess, ParsedRun, ProcessKey
from vllm_triage.read.header import JOINTS, TRACEBACK, seconds_between, seconds_of

_EVENT_MESSAGE_CHARS = 500
_FRAME_LINE_CHARS = 1_000
_SIDE_FRAME_LINE_CHARS = 300
# Events other than the root keep only the end of a long traceback.
_SIDE_EVENT_LINES = 120
_QUIET_SECONDS = 5


class Clock(NamedTuple):
    first_stamp: str | None
    last_stamp: str | None

    @classmethod
    def of(cls, parts: Sequence[ParsedRun]) -> "Clock":
        firsts = [part.first_stamp for part in parts if part.first_stamp]
        lasts = [part.last_stamp for part in parts if part.last_stamp]
        return cls(
            min(firsts, key=seconds_of, default=None), max(lasts, key=seconds_of, default=None)
        )

    def seconds(self, stamp: str | None) -> float | None:
        return seconds_between(self.first_stamp, stamp)


def phase_spans(parts: Sequence[ParsedRun], clock: Clock) -> list[PhaseSpan]:
    reached: dict[Phase, Milestone] = {
        "import": Milestone(parts[0].first_line, clock.first_stamp, 0)
    }
    for part in sorted(parts, key=lambda part: not part.has_records):
        reached = part.phases | reached
    phases = sorted(reached, key=PHASE_ORDER.__getitem__)
    starts = [clock.seconds(reached[phase].stamp) for phase in phases]
    ends = [*starts[1:], clock.seconds(clock.last_stamp)]
    spans = [
        PhaseSpan(
            phase=phase,
            line=reached[phase].line,
            start_seconds=start,
            seconds=None if start is None or end is None else max(end - start, 0),
        )
        for phase, start, end in zip(phases, starts, ends, strict=True)
    ]
    # Where the first record is the banner, the imports before it were not timed.
    return spans if spans[0].seconds or len(spans) == 1 else spans[1:]


class Timeline:
    def __init__(
        self,
        parts: Sequence[ParsedRun],
        verdict: Verdict,
        evidence: Evidence | None,
        clock: Clock,
    ) -> None:
        self._verdict = verdict
        self._evidence = evidence
        failures = list(verdict.survival)
        self._clock = clock
        self._merged = len({part.source for part in parts}) > 1
        self._roles = {failure: self._role_of(failure) for failure in failures}
        self._records: dict[ProcessKey, ParsedProcess] = {}
        spoke = [p for part in parts for p in part.processes.values() if p.spoke]
        # Raw output is not a process of its own where every record has a prefix.
        has_front_end = any(process.identity.role == "front-end" for process in spoke)
        shown = [process for process in spoke if process.name != UNPREFIXED or not has_front_end]
        self._vanished = _vanished(verdict)
        involved = [*(failure.process for failure in failures), *self._vanished]
        for record in (*shown[: limits.SHOWN_PROCESSES], *involved):
            self._records.setdefault(record.key, record)
        names = Counter(record.name for record in self._records.values())
        self._labels = {
            key: record.name if names[record.name] == 1 else _long_label(record)
            for key, record in self._records.items()
        }

    def label_of(self, failure: Failure) -> str:
        return self._labels[failure.process.key]

    def failed_labels(self) -> list[str]:
        if self._vanished:
            return [self._labels[record.key] for record in self._vanished]
        own = (f for f, role in self._roles.items() if role in ("root", "repeat"))
        labels = [self.label_of(failure) for failure in own]
        root = self._verdict.root
        return list(dict.fromkeys([self.label_of(root), *labels])) if root else []

    def events(self, *, with_text: bool) -> tuple[list[Event], int]:
        """Those that are kept, in order, and how many are left out."""
        alike: dict[tuple[ProcessKey, EventRole, str], list[Failure]] = {}
        for failure, role in self._roles.items():
            key = (failure.process.key, role, failure.chain.likeness)
            alike.setdefault(key, []).append(failure)
        # Every error keeps its first telling before any keeps a second, and a death's go first.
        tellings: Counter[tuple[EventRole, str]] = Counter()
        ranks: dict[Failure, tuple[bool, int, bool]] = {}
        for (_, role, likeness), (first, *_) in alike.items():
            is_aside = first not in self._verdict.standings
            ranks[first] = (role != "root", tellings[role, likeness], is_aside)
            tellings[role, likeness] += 1
        kept = set(sorted(ranks, key=ranks.__getitem__)[: limits.SHOWN_TRACEBACKS])
        events = [self._event(group, with_text) for group in alike.values() if group[0] in kept]
        return events, len(alike) - len(events)

    def processes(self) -> list[Process]:
        root = self._verdict.root
        cause_is_missing = root is not None and root.record.voice == "echo"
        states: dict[ProcessKey, ProcessState] = dict.fromkeys(self._quiet(), "quiet")
        states |= {record.key: "failed" for record in self._vanished}
        last: dict[ProcessKey, Failure] = {}
        for failure, role in self._roles.items():
            key = failure.process.key
            last[key] = failure
            if role in ("root", "repeat") and not cause_is_missing:
                states[key] = "failed"
            elif role in ("root", "repeat", "echo"):
                states.setdefault(key, "followed")
        processes = []
        for key, record in self._records.items():
            incident = last[key].incident if key in last else None
            later = incident if incident and incident.first_line >= record.last_line else None
            processes.append(
                Process(
                    label=self._labels[key],
                    name=record.name,
                    pid=record.pid,
                    host=record.host,
                    state=states.get(key, "ok"),
                    first_line=record.first_line if record.spoke or not later else later.first_line,
                    last_line=max(later.links[-1].line, later.first_line)
                    if later
                    else record.last_line,
                    first_seconds=self._clock.seconds(
                        record.first_stamp or (later.stamp if later else None)
                    ),
                    last_seconds=self._clock.seconds(later.stamp if later else record.last_stamp),
                )
            )
        return processes

    def _quiet(self) -> list[ProcessKey]:
        """In a start-up that just stops: the workers that fell behind, or the last to speak."""
        if self._verdict.outcome != "incomplete":
            return []
        records = sorted(self._records.values(), key=lambda record: record.last_line)
        workers = [record for record in records if record.identity.role == "worker"]
        # Rank 0 logs much that the others never do, so only a long silence counts.
        behind = [
            worker
            for worker in workers
            if (seconds_between(worker.last_stamp, workers[-1].last_stamp) or 0) >= _QUIET_SECONDS
        ]
        return [record.key for record in behind or workers or records[-1:]]

    def _role_of(self, failure: Failure) -> EventRole:
        root = self._verdict.root
        if failure is root:
            return "root"
        if failure not in self._verdict.standings:
            return (
                "harmless" if self._verdict.survival[failure].result == "harmless" else "survived"
            )
        same = (
            root and root.record.voice == "cause" and failure.chain.likeness == root.chain.likeness
        )
        return "repeat" if same else "echo"

    def _event(self, group: Sequence[Failure], with_text: bool) -> Event:
        failure = group[0]
        incident, role = failure.incident, self._roles[failure]
        chain, evidence = failure.chain, self._evidence
        if evidence and role in ("root", "repeat") and failure.record.voice == "cause":
            index, matched = evidence.index, evidence.matched
            index = index if index in chain.informative else max(chain.subjects, default=0)
        else:
            index, matched = _side_match(chain)
        width = _FRAME_LINE_CHARS if role == "root" else _SIDE_FRAME_LINE_CHARS
        text, marked = _text(failure, index, width) if with_text else ([], None)
        if role != "root" and (cut := max((marked or len(text)) - _SIDE_EVENT_LINES, 0)):
            text, marked = ["...", *text[cut:]], marked and marked - cut + 1
        if role != "root":
            text = text[: _SIDE_EVENT_LINES + 30]
        return Event(
            role=role,
            process=self.label_of(failure),
            line=incident.links[index].line or incident.first_line,
            source=failure.part.source if self._merged else None,
            seconds=self._clock.seconds(incident.stamp),
            message=chain.text_of(index)[:_EVENT_MESSAGE_CHARS] or "(traceback cut short)",
            signature=matched.signature.id if matched else None,
            count=sum(each.incident.count for each in group),
            text=text,
            marked=marked,
        )


def _vanished(verdict: Verdict) -> list[ParsedProcess]:
    """The one process that others report dead, where it left no error of its own."""
    if verdict.root is None or verdict.root.record.voice != "echo":
        return []
    dead = reported_dead(verdict.fatal)
    has_spoken = any(failure.process in dead for failure in verdict.fatal)
    return dead if len(dead) == 1 and not (has_spoken or verdict.root.chain.carried_text) else []


def _side_match(chain: Chain) -> tuple[int, Matched | None]:
    if chain.echoes:
        return max(chain.echoes), chain.echoes[max(chain.echoes)]
    return max(chain.subjects, default=len(chain.incident.links) - 1), chain.harmless_match


def _text(failure: Failure, marked_link: int, frame_chars: int) -> tuple[list[str], int | None]:
    incident = failure.incident
    lines = _cut([incident.heading] if incident.heading else [], frame_chars)
    marked = None
    for index, link in enumerate(incident.links):
        if link.relation in JOINTS:
            lines += ["", JOINTS[link.relation], ""]
        is_python, frames = incident.form == "traceback", _cut(link.frame_lines, frame_chars)
        if is_python and frames:
            lines += [f"{TRACEBACK}:", *frames]
        if link.type is not None:
            marked = len(lines) if index == marked_link else marked
            first, *rest = link.message_lines
            error = ": ".join(filter(None, (link.type, first)))
            lines += [*_cut([error], limits.MESSAGE_CHARS), *_cut(rest, _FRAME_LINE_CHARS)]
        if not is_python:
            lines += frames
    return lines, marked


def _cut(lines: Sequence[str], most: int) -> list[str]:
    return [clipped(line, most) for line in lines]


def _long_label(record: ParsedProcess) -> str:
    where = (None if record.pid is None else f"pid {record.pid}", record.host)
    return " ".join([record.name, *filter(None, where)])
