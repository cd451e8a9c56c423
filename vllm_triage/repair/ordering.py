"""Put a log that is newest first, or an export in no order, in the order it was written."""

from itertools import chain
from typing import NamedTuple

from vllm_triage import dropped, limits
from vllm_triage.repair.direction import Direction
from vllm_triage.repair.envelopes import Peeler
from vllm_triage.repair.exports import ExportUnpacker
from vllm_triage.repair.numbering import Numbering
from vllm_triage.repair.wrapping import Feed

TURNED_NOTE = "The log is newest first, so it was read from its end."
LIVE_NOTE = (
    "The lines seem to be newest first, so this verdict may be wrong. Save them to a file and "
    "diagnose that."
)
# What Python needs to hold a line, besides its characters.
_LINE_OVERHEAD = 200
_BATCH_LINES = 500


class _Line(NamedTuple):
    text: str
    number: int
    time: int | None


class Orderer:
    """Unpacks exports, and holds lines back for as long as their order is in doubt."""

    def __init__(self, feed: Feed, peeler: Peeler, *, live: bool) -> None:
        self.numbering = Numbering()
        self._feed = feed
        self._peeler = peeler
        self._live = live
        self._unpacker = ExportUnpacker(self._take)
        self._direction = Direction()
        self._take_next: Feed = self._watch if live else self._hold
        self._held: list[_Line] = []
        self._lines = self._bytes = self._last_number = self._recounts = 0
        self._notes: list[str] = []
        # How many lines had shown no order when they were taken to be oldest first.
        self.assumed_after = 0

    @property
    def busy(self) -> bool:
        holding = self._take_next == self._hold
        return holding or (self._unpacker.busy and (not self._live or self._unpacker.records > 0))

    @property
    def notes(self) -> list[str]:
        is_doubtful = self._live and self._direction.is_newest_first
        return [*([LIVE_NOTE] if is_doubtful else self._notes), *self._unpacker.notes]

    def feed(self, lines: list[str], first_number: int) -> None:
        self._last_number = first_number + len(lines) - 1
        self._unpacker.feed(lines, first_number)

    def flush(self) -> None:
        self._unpacker.flush(self._last_number)
        if self._take_next == self._hold:
            self._release(is_whole=True)

    def _take(self, lines: list[str], first_number: int) -> None:
        self._take_next(lines, first_number)

    def _watch(self, lines: list[str], first_number: int) -> None:
        for line in lines[: limits.SNIFFED_LINES - self._lines]:
            self._direction.see(line)
            self._lines += 1
        self._feed(lines, first_number)

    def _hold(self, lines: list[str], first_number: int) -> None:
        for index, line in enumerate(lines):
            self._held.append(_Line(line, first_number + index, self._direction.see(line)))
            if self._direction.peeler.lessons and self._recounts < limits.MARGINS:
                self._recount()
            self._bytes += len(line) * (1 if line.isascii() else 2) + _LINE_OVERHEAD
            if self._bytes > limits.HELD_BYTES or self._is_in_order():
                self._release(is_whole=False)
                if rest := lines[index + 1 :]:
                    self._take(rest, first_number + index + 1)
                return

    def _recount(self) -> None:
        """A prefix has been learned, which hid what the lines before it were."""
        self._recounts += 1
        if len(self._held) <= limits.SNIFFED_LINES:
            learned, self._direction = self._direction.peeler, Direction()
            self._direction.peeler.adopt(learned)
            self._held = [held._replace(time=self._direction.see(held.text)) for held in self._held]

    def _is_in_order(self) -> bool:
        held = len(self._held)
        if held % limits.SNIFFED_LINES or self._is_export() or self._direction.leans_back:
            return False
        return held >= limits.ORDER_LINES or not self._direction.is_unknown

    def _is_export(self) -> bool:
        return 2 * self._unpacker.records > len(self._held)

    def _release(self, *, is_whole: bool) -> None:
        is_export, turned = self._is_export(), self._direction.is_newest_first
        is_unordered = is_export and self._unpacker.is_unordered
        lines, self._held = self._held, []
        self.assumed_after = len(lines) if self._direction.is_unknown and not is_whole else 0
        self._peeler.adopt(self._direction.peeler)
        self._take_next = self._drop if turned else self._pass_on
        if turned:
            self._notes.append(
                TURNED_NOTE if is_whole else dropped.OLDER_LINES.format(lines[-1].number)
            )
        elif is_unordered and not is_whole:
            self._notes.append(dropped.STREAM_ORDER.format(lines[-1].number))
        if turned or is_unordered:
            lines = self._in_order(lines, turned=turned, is_unordered=is_unordered)
        if turned or self._unpacker.records:
            self.numbering = Numbering([line.number for line in lines])
        # The pieces of a very long line share one number.
        start = 0
        for end in range(1, len(lines) + 1):
            follows = end < len(lines) and lines[end].number == lines[end - 1].number + 1
            if end == len(lines) or end - start >= _BATCH_LINES or not (follows or self.numbering):
                first = start + 1 if self.numbering else lines[start].number
                self._feed([line.text for line in lines[start:end]], first)
                start = end

    def _in_order(self, lines: list[_Line], *, turned: bool, is_unordered: bool) -> list[_Line]:
        if self._direction.every_line_is_turned or all(line.time is None for line in lines):
            return lines[::-1] if turned else lines
        # A line without a time goes on with the record before it.
        records: list[list[_Line]] = [[]]
        for line in lines:
            if line.time is not None:
                records.append([])
            records[-1].append(line)
        title = records.pop(0)
        ties_run_on = self._direction.ties_run_on
        if turned and not ties_run_on:
            records.reverse()
        if is_unordered or ties_run_on:
            records.sort(key=lambda record: record[0].time or 0)
        return [*title, *chain.from_iterable(records)]

    def _pass_on(self, lines: list[str], first_number: int) -> None:
        self._feed(lines, first_number + self.numbering.shift)

    def _drop(self, lines: list[str], first_number: int) -> None:
        """The newest part has been read."""
