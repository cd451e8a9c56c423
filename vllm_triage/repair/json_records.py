"""Read one JSON record: a log shipper's, a log store's, or that of vLLM's own JSON logging."""

import json
import re
from typing import NamedTuple

from vllm_triage import limits
from vllm_triage.read.cleaning import clean
from vllm_triage.repair import splunk
from vllm_triage.repair.frame_lists import as_traceback
from vllm_triage.repair.replicas import NAMING_FIELDS, POD_FIELDS, byline_of, replica_of

JsonObject = dict[str, object]

TEXT_KEYS = (
    *("log", "textPayload", "MESSAGE", "@message", "message", "msg"),
    *("Message", "Content", "Line", "line"),
    # Azure Monitor, Splunk, VictoriaLogs and OpenTelemetry
    *("LogMessage", "LogEntry", "Log_s", "Log", "_raw", "_msg", "stringValue"),
)
# The most exact first.
TIME_KEYS = (
    *("__REALTIME_TIMESTAMP", "tsNs", "timestamp", "@timestamp", "time", "asctime"),
    *("Date", "date", "Time"),
    *("TimeGenerated", "TimeGenerated [UTC]", "TimeStamp", "_time"),
    *("timeUnixNano", "observedTimeUnixNano"),
)
# Elasticsearch gives each field that was asked for by name as an array.
_SINGLE_KEYS = NAMING_FIELDS.union(TEXT_KEYS, TIME_KEYS) - {"MESSAGE"}
# Objects whose fields count as the record's own.
_NESTS = frozenset(
    {"jsonPayload", "attributes", "resource", "labels", "fields", "kubernetes", "error", "tags"}
    | {"content", "_source", "result", "body"}
)
_DETAIL_KEYS = ("exc_info", "exception", "exc_text", "stack_trace", "stack", "traceback")
_LOGGING_KEYS = frozenset(("levelname", "level", "asctime", "exc_info"))
_DEEPEST_NEST = 3
# Docker splits a line at 16 KiB, which is at least this many characters.
_DOCKER_PART_CHARS = 4_000
# The search for wake literals cannot see into a message that journald wrote as numbers, or into
# a traceback that is a list of frames.
UNSEARCHABLE = ('"MESSAGE":[', '"MESSAGE": [', '"exc_type"')


class ExportedLine(NamedTuple):
    text: str
    time: object
    replica: str
    byline: str
    orchestrator: str | None
    # Docker went on with this line in its next record.
    is_partial: bool = False
    # vLLM's time stamp stood in a field, not in the text.
    has_level: bool = False
    # Its traceback stood in a field, so the next line is no part of the exception's message.
    is_whole: bool = False


def parse_record(line: str) -> ExportedLine | None:
    """A line that was cut short gives what it still holds."""
    most = limits.RECORD_BRACKETS
    if len(line) > most and line.count("{") + line.count("[") > most:
        return None
    for ending in ("", '"}', "}"):
        try:
            fields = json.loads(line + ending)
        except (ValueError, RecursionError):
            continue
        return read_record(fields) if isinstance(fields, dict) else None
    return None


def read_record(own: JsonObject) -> ExportedLine | None:
    fields = _flattened(own, _DEEPEST_NEST)
    if traceback := as_traceback(fields.get("exception")):
        # structlog calls the message an event.
        fields = {"message": str(fields.get("event", ""))} | fields | {"exception": traceback}
    key, message = _message(fields)
    # vLLM's answer to a failed request has a message too.
    if message is None or {"code", "type", "param"} <= fields.keys():
        return None
    if key == "_raw":
        fields = {**splunk.names_of(message, fields.get("source")), **fields}
    # OpenTelemetry's 0 stands for an unknown time.
    time = next((time for time in map(fields.get, TIME_KEYS) if time and time != "0"), None)
    # An application may log its host or service on some lines only, and is still one replica.
    is_logging = key in ("message", "msg") and key in own and not _LOGGING_KEYS.isdisjoint(own)
    is_named = not (is_logging and POD_FIELDS.isdisjoint(own))
    names = (replica_of(fields), byline_of(fields)) if is_named else ("", "")
    if key == "log":
        is_docker = "stream" in fields
        is_partial = is_docker and not message.endswith("\n") and len(message) > _DOCKER_PART_CHARS
        orchestrator = "docker" if is_docker else None
        return ExportedLine(_payload(message), time, *names, orchestrator, is_partial)
    orchestrator = "systemd" if "_SYSTEMD_UNIT" in fields else None
    text = _payload(_as_vllm_writes(message + _rusts_fields(own), fields))
    is_whole = any(map(fields.get, _DETAIL_KEYS))
    return ExportedLine(text, time, *names, orchestrator, False, "levelname" in fields, is_whole)


def _flattened(record: JsonObject, depth: int) -> JsonObject:
    """The record with the fields of its payload and labels. Outer ones win."""
    fields = record
    for key, value in record.items():
        if isinstance(value, str):
            continue
        if isinstance(value, dict) and depth and (key in _NESTS or key in TEXT_KEYS):
            inner = _flattened(value, depth - 1)
            fields = inner | {k: v for k, v in fields.items() if v is not value}
        elif isinstance(value, dict) and key in NAMING_FIELDS:
            # Elastic's schema has `pod.name` and `host.name`.
            fields = fields | {key: value.get("name")}
        elif key == "tags" and isinstance(value, list):
            pairs = (tag.partition(":") for tag in value if isinstance(tag, str))
            fields = {name: text for name, _, text in pairs} | fields
        elif key in _SINGLE_KEYS and isinstance(value, list) and len(value) == 1:
            fields = fields | {key: value[0]}
    return fields


def _message(fields: JsonObject) -> tuple[str, str | None]:
    for key in TEXT_KEYS:
        value = fields.get(key)
        if isinstance(value, str):
            return key, value
        if key == "MESSAGE" and key in fields:
            return key, _journal_message(value)
    return "", None


def _journal_message(value: object) -> str:
    """journald writes a coloured line as an array of bytes, and a very long one as null."""
    if not isinstance(value, list):
        return ""
    try:
        return bytes(value).decode("utf-8", "replace")
    except (TypeError, ValueError):
        return "\n".join(part for part in value if isinstance(part, str))


def _payload(content: str) -> str:
    """JSON can spell half of a surrogate pair, which no encoding can write."""
    return clean(content.encode(errors="replace").decode()).removesuffix("\n")


def _rusts_fields(record: JsonObject) -> str:
    """As they follow the message where the Rust front end logs text."""
    fields = record.get("fields")
    if record.get("vllm_process_name") != "RustFrontend" or not isinstance(fields, dict):
        return ""
    return "".join(f" {key}={value}" for key, value in fields.items())


def _as_vllm_writes(message: str, fields: JsonObject) -> str:
    """The message and its traceback, behind as much of vLLM's header as the fields give."""
    for key in _DETAIL_KEYS:
        detail = fields.get(key)
        if isinstance(detail, list) and all(isinstance(line, str) for line in detail):
            detail = "\n".join(line.removesuffix("\n") for line in detail)
        if isinstance(detail, str) and detail not in message:
            message = f"{message}\n{detail}"
    name = fields.get("vllm_process_name") or fields.get("processName")
    pid = fields.get("process")
    prefix = f"({name} pid={pid}) " if isinstance(name, str) and isinstance(pid, int) else ""
    prefix = (prefix + _header(fields))[:200]
    return "\n".join(prefix + line for line in message.split("\n")) if prefix else message


def _header(fields: JsonObject) -> str:
    level = fields.get("levelname") or fields.get("level") or fields.get("severity")
    logger = fields.get("name") or fields.get("logger")
    when = fields.get("asctime") or fields.get("timestamp") or fields.get("time")
    if not (isinstance(level, str) and isinstance(logger, str) and logger.startswith("vllm")):
        return ""
    stamp = re.search(r"(\d\d-\d\d)[ T](\d\d:\d\d:\d\d)", when) if isinstance(when, str) else None
    module = logger.rpartition(".")[2][:60]
    return f"{level.upper()[:8]} {stamp[1]} {stamp[2]} [{module}.py:0] " if stamp else ""
