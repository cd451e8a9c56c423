"""Take the records out of a CSV export as its lines arrive."""

import csv
import json
import re
from collections.abc import Iterator

from vllm_triage import limits
from vllm_triage.repair.direction import Votes
from vllm_triage.repair.json_records import TEXT_KEYS, TIME_KEYS, JsonObject
from vllm_triage.repair.replicas import repeatable
from vllm_triage.repair.times import CSV_ROW_HEAD, instant

# A spreadsheet may have saved the export again.
_DELIMITERS = ",;\t"
_HEADER = re.compile(rf'(?:^|[,;\t])"?(?:{"|".join(map(re.escape, TIME_KEYS))})"?(?:[,;\t]|$)')
_LONGEST_HEADER = 2_000


class CsvTable:
    def __init__(self, columns: list[str], delimiter: str) -> None:
        self._columns = columns
        self._delimiter = delimiter
        self._text_key = next(key for key in TEXT_KEYS if key in columns)
        self._row_start = re.compile(rf"{CSV_ROW_HEAD}{delimiter}(?!\d{{3}}\b)")
        self._lines: list[tuple[str, int]] = []
        self._quotes = self._chars = 0
        # The line of the first row that `csv` refused for its length.
        self.long_row = 0
        self._latest: int | None = None
        self._steps = Votes()

    @property
    def is_unordered(self) -> bool:
        return self._steps.on > 0 and self._steps.back > 0

    @classmethod
    def under(cls, header: str) -> "CsvTable | None":
        """The table that this line heads, if it names a time and a message."""
        if len(header) > _LONGEST_HEADER or not _HEADER.search(header):
            return None
        for delimiter in _DELIMITERS:
            columns = _cells(header, delimiter)
            if any(key in columns for key in TEXT_KEYS) and any(k in columns for k in TIME_KEYS):
                return cls(columns, delimiter)
        return None

    def feed(self, line: str, number: int) -> Iterator[tuple[JsonObject | str, int]]:
        """The records that this line completes. Lines that are no row come back as they are."""
        starts_row = self._row_start.match(line) is not None
        if starts_row:
            # One lost quote must not swallow the rest of the table.
            yield from self.close()
        self._lines.append((line, number))
        self._quotes += line.count('"')
        self._chars += len(line) + 100
        if self._quotes % 2 == 0 or self._chars > limits.LINE_BYTES:
            yield from self.close()

    def close(self) -> Iterator[tuple[JsonObject | str, int]]:
        lines, self._lines, self._quotes, self._chars = self._lines, [], 0, 0
        whole = "\n".join(line for line, _ in lines)
        row = self._row(whole) if lines else None
        if row is None:
            if len(whole) > csv.field_size_limit() and not _cells(whole, self._delimiter):
                self.long_row = self.long_row or lines[0][1]
            if not (lines and _cells(lines[0][0], self._delimiter) == self._columns):
                yield from lines
            return
        texts = str(row[self._text_key]).removesuffix("\n").split("\n")
        yield row | {self._text_key: texts[0]}, lines[0][1]
        if texts[1:]:
            # A line without a time stays with the one before it, whatever the table's order.
            own = (*TIME_KEYS, self._text_key)
            row = repeatable({key: cell for key, cell in row.items() if key not in own})
        for text, (_, number) in zip(texts[1:], lines[1:], strict=False):
            yield row | {self._text_key: text}, number

    def _row(self, text: str) -> JsonObject | None:
        row: JsonObject = dict(zip(self._columns, _cells(text, self._delimiter), strict=False))
        times = [str(row[key]) for key in TIME_KEYS if key in row]
        now = next(filter(None, map(instant, times)), None)
        # A spreadsheet writes times in its own way, which gives no order but still marks a row.
        is_row = now or any(re.fullmatch(r"\d[\d/.,:+ EAPM-]{5,30}", time) for time in times)
        if self._text_key not in row or not is_row:
            return None
        if now:
            self._steps.count(self._latest, now)
            self._latest = now
        try:
            row["labels"] = json.loads(str(row.get("labels", "null")))
        except (ValueError, RecursionError):
            del row["labels"]
        return row


def _cells(text: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([text], delimiter=delimiter), [])
    except csv.Error:
        return []
