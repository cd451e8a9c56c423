"""Keep each process's traceback apart while several are being written at once."""

from collections.abc import Callable, Iterator

from vllm_triage import limits
from vllm_triage.parse.tracebacks import OpenIncident
from vllm_triage.parse.types import Incident, ParsedProcess

# A process writes logged and raw tracebacks side by side, so the record's location is in the key.
Slot = tuple[ParsedProcess, str | None]

SWEEP_LINES = 100
_QUIET_SWEEPS_IN_FRAMES = 10
# With more tracebacks open than this, the large ones are cut down.
_CROWD = 8
_CHARS_IN_A_CROWD = 200_000


class OpenIncidents:
    def __init__(
        self, fast_lines: dict[str, list[str]], on_close: Callable[[Incident], None]
    ) -> None:
        self.by_slot: dict[Slot, OpenIncident] = {}
        # That of the Rust front end's last error, whose further lines bear no prefix.
        self.exit_slot: Slot | None = None
        self._fast_lines = fast_lines
        self._on_close = on_close

    def __iter__(self) -> Iterator[Incident]:
        return (opened.incident for opened in self.by_slot.values())

    def open(self, slot: Slot, opened: OpenIncident) -> None:
        self.close(slot)
        if len(self.by_slot) >= limits.OPEN_TRACEBACKS:
            self.close(next(iter(self.by_slot)))
        self.by_slot[slot] = opened
        if opened.incident.form == "exit":
            self.exit_slot = slot

    def close(self, slot: Slot, *, at_end: bool = False) -> None:
        if opened := self.by_slot.pop(slot, None):
            self.exit_slot = None if slot == self.exit_slot else self.exit_slot
            self.leave_fast_lane(opened)
            opened.trim()
            opened.complete()
            if is_incident(opened, at_end=at_end):
                self._on_close(opened.incident)

    def close_all(self, *, at_end: bool = False) -> None:
        for slot in list(self.by_slot):
            self.close(slot, at_end=at_end)

    def close_finished(self, process: ParsedProcess) -> None:
        """The process has gone on to something else, so its messages are complete."""
        for slot, opened in list(self.by_slot.items()):
            if slot[0] is process and not opened.in_frames:
                self.close(slot)

    def first_in_frames(self, location: str | None, stamp: str | None) -> ParsedProcess | None:
        """Of the processes that log a traceback from one place at one time."""
        waiting = (
            author
            for (author, where), opened in self.by_slot.items()
            if opened.in_frames and (where, opened.incident.stamp) == (location, stamp)
        )
        return next(waiting, None)

    def note_refusal(self, process: ParsedProcess, number: int) -> None:
        """The server that wrote an error refuses a request in the very next line."""
        for (author, _), opened in self.by_slot.items():
            link = opened.link
            is_next = number <= link.line + len(link.message_lines) + opened.blanks
            opened.incident.precedes_4xx |= author is process and is_next and not opened.in_frames

    def close_messages(self, only: Callable[[Incident], bool] | None = None) -> None:
        for slot, opened in list(self.by_slot.items()):
            if not opened.in_frames and (only is None or only(opened.incident)):
                self.close(slot)

    def sweep(self) -> None:
        """Close what has had no line for long, or the reader could never skip again."""
        for slot, opened in list(self.by_slot.items()):
            opened.trim()
            if len(self.by_slot) > _CROWD and opened.incident.chars > _CHARS_IN_A_CROWD:
                opened.incident.shrink()
            link = opened.link
            # Once trimming has begun the length stays the same, but the last line is a new object.
            last = (link.message_lines or link.frame_lines or [""])[-1]
            opened.quiet_sweeps = opened.quiet_sweeps + 1 if last is opened.swept_line else 0
            opened.swept_line = last
            if opened.quiet_sweeps >= (_QUIET_SWEEPS_IN_FRAMES if opened.in_frames else 1):
                self.close(slot)

    def enter_fast_lane(self, opened: OpenIncident, raw: str, body: str) -> None:
        """Further indented lines that start as `raw` does need no parsing."""
        head = raw.removesuffix(body)
        key = head[:-2]
        if key == opened.fast_key or opened.margin or opened.style != "python":
            return
        if head != raw and head.endswith(("] ", ") ")) and len(key) < 500:
            self.leave_fast_lane(opened)
            self._fast_lines[key] = opened.link.frame_lines
            opened.fast_key = key

    def leave_fast_lanes(self) -> None:
        for opened in self.by_slot.values():
            self.leave_fast_lane(opened)

    def leave_fast_lane(self, opened: OpenIncident) -> None:
        if opened.fast_key is not None:
            self._fast_lines.pop(opened.fast_key, None)
            opened.fast_key = None


def is_incident(opened: OpenIncident, *, at_end: bool) -> bool:
    """Frames without a heading or an exception are a stack dump, unless the log ends there."""
    return not opened.headless or opened.incident.links[0].type is not None or at_end
