"""Take the records out of a JSON document as its lines arrive, however it is indented or cut.

`json.loads` needs a document whole and sound, and does not say in which line a value stood.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from vllm_triage import limits
from vllm_triage.repair.json_records import TEXT_KEYS, JsonObject, read_record
from vllm_triage.repair.replicas import repeatable

_STRUCTURE = re.compile(r"[\s,]*(?:([\[{])|([\]}])|$)?")
_AFTER_KEY = re.compile(r"\s*:")
_DECODER = json.JSONDecoder(strict=False)
# A notebook keeps a cell's output as an array of strings under one of these.
_OUTPUT_KEYS = ("text", "traceback")
# Azure Monitor, ES|QL and Splunk name their columns once, and list the rows under one of these.
_ROWS_KEYS = ("rows", "values")
# Fields of Azure Monitor, Elasticsearch, VictoriaLogs and OpenTelemetry, which promise no order.
_OF_UNORDERED_STORES = frozenset({"TimeGenerated", "_index", "_source", "_msg", "body"})
# Deeper down, an object with a message but no time is a status, as in `kubectl get -o json`.
_DEEPEST_WITHOUT_TIME = 2


@dataclass(slots=True, eq=False, repr=False)
class _Open:
    value: JsonObject | list[object]
    # Under which key it stands, and which key waits for its value.
    name: str | None
    key: str | None = None
    # Where the latest message inside it stood.
    text_line: int = 0
    # A row of a table takes its keys from these.
    columns: Iterator[str] | None = None


class JsonDocument:
    def __init__(self) -> None:
        self.records: list[tuple[JsonObject, int]] = []
        self.is_unordered = False
        # The first line at which values were dropped.
        self.overflowed_at = 0
        self._stack: list[_Open] = []
        self._chars = 0

    @property
    def is_open(self) -> bool:
        return bool(self._stack)

    def feed(self, line: str, number: int) -> str:
        """Add the line's records to `records`, and return the rest of it that is not JSON."""
        at = 0
        while found := _STRUCTURE.match(line, at):
            at = found.end()
            if found[1] and len(self._stack) < limits.EXPORT_DEPTH:
                self._open({} if found[1] == "{" else [])
            elif found[1]:
                return line[at - 1 :]
            elif found[2]:
                self._close(number)
            elif at == len(line):
                break
            elif (end := self._take_scalar(line, at, number)) is None:
                return self._take_cut_string(line, at, number)
            else:
                at = end
        return ""

    def close(self, number: int) -> None:
        while self._stack:
            self._close(number)

    def _take_scalar(self, line: str, at: int, number: int) -> int | None:
        try:
            value, end = _DECODER.raw_decode(line, at)
        except ValueError:
            return None
        if isinstance(value, str) and (colon := _AFTER_KEY.match(line, end)):
            self._take_key(value, number)
            return colon.end()
        # A log line may start with a number.
        if not self._stack or line[end : end + 80].lstrip()[:1] not in ",]}":
            return None
        self._chars += end - at + 50
        self._add(value, number, 0)
        return end

    def _take_cut_string(self, line: str, at: int, number: int) -> str:
        rest = line[at:]
        if self._stack and rest.startswith('"'):
            whole = re.sub(r"\\(?:u\w{0,3})?$", "", rest) + '"'
            if self._take_scalar(whole, 0, number) == len(whole):
                self.close(number)
                return ""
        return rest if line[:at].strip() else line

    def _take_key(self, key: str, number: int) -> None:
        top = self._stack[-1].value if self._stack else None
        if isinstance(top, dict) and key in top:
            # `grep` or a cut took the braces between two records.
            self._close(number)
            top = None
        if not isinstance(top, dict):
            self._open({})
        self._stack[-1].key = key

    def _open(self, value: JsonObject | list[object]) -> None:
        self._chars += 100
        name = self._stack[-1].key if self._stack else None
        if isinstance(value, list) and (columns := self._columns()):
            self.is_unordered = True
            self._stack.append(_Open({}, name, columns=map(_name_of, columns)))
        else:
            self._stack.append(_Open(value, name))

    def _columns(self) -> list[object] | None:
        """Those of the table whose rows are being listed."""
        match self._stack[-2:]:
            case [_Open({"columns": list(names)} | {"fields": list(names)}), _Open(list(), key)]:
                return names if key in _ROWS_KEYS else None
        return None

    def _close(self, number: int) -> None:
        if not self._stack:
            return
        done = self._stack.pop()
        is_item = not self._stack or isinstance(self._stack[-1].value, list)
        if is_item and (record := self._record_in(done.value)):
            self._emit(record, done.text_line or number)
        elif self._stack:
            self._add(done.value, number, done.text_line)

    def _add(self, value: object, number: int, text_line: int) -> None:
        top = self._stack[-1]
        if self._chars > limits.HELD_BYTES:
            self._forget_values(number)
        if isinstance(top.value, list):
            if isinstance(value, str) and self._holds_lines(top, value):
                self._emit({"message": value}, number)
                return
            if isinstance(value, dict) and value.get("field") not in TEXT_KEYS:
                text_line = 0
            top.value.append(value)
            is_text = isinstance(value, str)
        else:
            if top.columns is not None:
                top.key = next(top.columns, None)
            if top.key is not None:
                top.value[top.key] = value
            is_text, top.key = top.key in TEXT_KEYS or top.key == "value", None
            if isinstance(value, list) and not is_text:
                text_line = 0
        top.text_line = text_line or (number if is_text else top.text_line)

    def _forget_values(self, number: int) -> None:
        self.overflowed_at, self._chars = self.overflowed_at or number, 0
        for opened in self._stack:
            opened.value.clear()

    def _holds_lines(self, array: _Open, text: str) -> bool:
        if len(self._stack) == 1:
            return not (array.value or _is_nanoseconds(text))
        return array.name in _OUTPUT_KEYS and any(o.name == "outputs" for o in self._stack)

    def _record_in(self, value: JsonObject | list[object]) -> JsonObject | None:
        match value:
            case [str(time), str(line), *_] if _is_nanoseconds(time):
                # Loki lists each stream by itself, even a container's stdout and stderr.
                self.is_unordered = True
                holder = self._holder_of("stream")
                labels = holder.get("stream")
                holder["stream"] = repeatable(labels) if isinstance(labels, dict) else None
                return {"line": line, "timestamp": time, "labels": labels}
            case [{"field": _}, *_]:
                # A row of CloudWatch's Logs Insights.
                cells = (cell for cell in value if isinstance(cell, dict))
                row: JsonObject = {str(cell.get("field")): cell.get("value") for cell in cells}
                return row if read_record(row) else None
            case dict() if record := read_record(value):
                is_status = "reason" in value or len(self._stack) > _DEEPEST_WITHOUT_TIME
                if is_status and record.time is None:
                    return None
                self.is_unordered |= not _OF_UNORDERED_STORES.isdisjoint(value)
                return value | self._resource() if "body" in value else value
        return None

    def _holder_of(self, key: str) -> JsonObject:
        return next(
            (o.value for o in self._stack if isinstance(o.value, dict) and key in o.value), {}
        )

    def _resource(self) -> JsonObject:
        """OpenTelemetry names a container once, above its records."""
        match holder := self._holder_of("resource"):
            case {"resource": {"attributes": list(attributes)}}:
                holder["resource"] = repeatable(dict(_strings_in(attributes)))
            case {"resource": dict(fields)}:
                holder["resource"] = repeatable(fields)
            case _:
                return {}
        return {"resource": holder["resource"]}

    def _emit(self, record: JsonObject, number: int) -> None:
        self._chars = 0
        self.records.append((record, number))


def _name_of(column: object) -> str:
    return str(column.get("name") if isinstance(column, dict) else column)


def _strings_in(attributes: list[object]) -> Iterator[tuple[str, str]]:
    for attribute in attributes:
        match attribute:
            case {"key": str(key), "value": {"stringValue": str(text)}}:
                yield key, text


def _is_nanoseconds(text: str) -> bool:
    return len(text) == 19 and text.isdecimal()
