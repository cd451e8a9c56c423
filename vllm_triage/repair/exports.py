"""Rewrite a JSON document, a CSV table or YAML as one JSON record a line, which is an envelope."""

import json
import re
from collections.abc import Iterable

from vllm_triage import dropped, limits
from vllm_triage.repair.csv_tables import CsvTable
from vllm_triage.repair.json_documents import JsonDocument
from vllm_triage.repair.json_records import TEXT_KEYS, JsonObject
from vllm_triage.repair.wrapping import Feed
from vllm_triage.repair.yaml_entries import YamlEntries

_LISTS = "events|logEvents|results?|data|entries|logs|streams|hits|resourceLogs|tables|columns|rows"
# One record on one line is no document: it is left as it is, so that the reader can skip it.
# VictoriaLogs' records are the exception, since they come in no order.
_DOCUMENT_START = re.compile(
    r'\s*[\[{]\s*$|\[ ?\[? ?\{ ?"|\[ ?"|\{"_(?:msg|time|stream|stream_id)" ?:'
    rf'|\{{.{{0,5000}}?"(?:{_LISTS})" ?: ?\['
    rf'|\s+"(?:{"|".join(TEXT_KEYS)})" ?: "'
)
# What is left of a document after a cut.
_FRAGMENT = re.compile(r'\s*(?:[\]}],?$|"[^"]{1,100}" ?: )|\{"|\["')


class ExportUnpacker:
    """Looks for an export in a log's first lines, and after an export for the next one."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._json = JsonDocument()
        self._table: CsvTable | YamlEntries | None = None
        # The lines of a document that has shown no record yet, and may be `docker inspect`.
        self._unproven: list[tuple[str, int]] = []
        self._unproven_chars = 0
        self._in_export = False
        self._plain_lines = 0
        self.records = 0

    @property
    def busy(self) -> bool:
        return self._plain_lines < limits.SNIFFED_LINES

    @property
    def is_unordered(self) -> bool:
        table = self._table
        return self._json.is_unordered or (isinstance(table, CsvTable) and table.is_unordered)

    @property
    def notes(self) -> list[str]:
        notes = []
        if line := self._json.overflowed_at:
            notes.append(dropped.JSON_VALUES.format(line))
        if isinstance(self._table, CsvTable) and self._table.long_row:
            notes.append(dropped.CSV_ROW.format(self._table.long_row))
        return notes

    def feed(self, lines: list[str], first_number: int) -> None:
        # Plain lines are passed on in batches.
        start = 0
        for index, line in enumerate(lines):
            if not self.busy:
                break
            if self._table or self._json.is_open or self._opens(line):
                if start < index:
                    self._feed(lines[start:index], first_number + start)
                start = index + 1
                self._take(line, first_number + index)
            else:
                self._plain_lines += 1
        if start < len(lines):
            self._feed(lines[start:] if start else lines, first_number + start)

    def flush(self, number: int) -> None:
        if self._table:
            self._pass_on(self._table.close())
        self._json.close(number)
        self._pass_on_json()

    def _opens(self, line: str) -> bool:
        if _DOCUMENT_START.match(line) or (self.records and _FRAGMENT.match(line)):
            self._in_export = self.records > 0 and line.strip() not in ("[", "{")
            return True
        self._table = CsvTable.under(line) or YamlEntries.opened_by(line)
        return self._table is not None

    def _take(self, line: str, number: int) -> None:
        if self._table:
            self._pass_on(self._table.feed(line, number))
            return
        rest = self._json.feed(line, number)
        self._unproven_chars = len(line) + (self._unproven_chars if self._unproven else 0)
        is_too_long = self._unproven and self._unproven_chars > limits.LINE_BYTES
        if rest or is_too_long or len(self._unproven) >= limits.EXPORT_HEAD_LINES:
            self._json.close(number)
        self._in_export |= bool(self._json.records)
        if not self._in_export:
            self._unproven.append((line, number))
        self._pass_on_json()
        if rest and self._in_export:
            self._pass_on([(rest, number)])

    def _pass_on_json(self) -> None:
        records, self._json.records = self._json.records, []
        if records:
            self._unproven = []
            self._pass_on(records)
        elif not self._json.is_open:
            lines, self._unproven = self._unproven, []
            self._pass_on(lines)

    def _pass_on(self, items: Iterable[tuple[JsonObject | str, int]]) -> None:
        for item, number in items:
            if isinstance(item, str):
                self._plain_lines += 1
                self._feed([item], number)
            else:
                self._plain_lines = 0
                self.records += 1
                self._feed([json.dumps(item, ensure_ascii=False)], number)
