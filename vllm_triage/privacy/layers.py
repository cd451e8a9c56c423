"""Read a text as it is meant: without its prefixes, colours, escapes, quoting and byte arrays."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Literal, NamedTuple

from vllm_triage.privacy import yaml_payloads
from vllm_triage.privacy.clues import compiled, line_end, run_end
from vllm_triage.privacy.spans import COLOURS, DecodedText, Edit, Span
from vllm_triage.repair.json_records import TEXT_KEYS
from vllm_triage.repair.quoting import CONTROLS
from vllm_triage.repair.times import CSV_ROW_HEAD, JOURNAL_TIME

_DEEPEST = 3

# journald, Compose, `--timestamps`, a container runtime's file, and `kubectl --prefix`.
_PREFIX = (
    rf"(?:(?:{JOURNAL_TIME}) [\w.-]{{1,64}} [\w./@-]{{1,64}}\[\d{{1,10}}\]: |"
    r"[a-z][\w.@-]{0,199} {1,60}\| |\d{4}-\d\d-\d\dT[\d:.]{8,18}Z (?:std(?:out|err) [FP] )?"
    r"(?![\w.-]{1,64} [\w.@-]{1,64}\[\d)|\[pod/[\w./-]{1,400}\] )"
)
# A long line that one without a prefix follows may be wrapped, and must keep its width.
_UNWRAPPED = rf".*$(?:(?=\n(?:{_PREFIX}|\r?$))|\Z|(?<!.{{60}}))"
_MESSAGE_KEY = rf'"(?:{"|".join(TEXT_KEYS)}|exc_info|exception|stack_trace)" ?: ?(?=["\[])'
# A record starts its line, but for an envelope's prefix. One that is pretty-printed has no brace.
_RECORD_START = (
    r'(?:[^{\n]{0,200}(?:[|)\]Z:]|Z std(?:out|err) [FP]) )?[\s\[,]{0,40}\{ ?"|[ \t]{1,40}"'
)
_IN_A_LINE = r'[^"\\\n]|\\.'
# What opens a message that has no key of `TEXT_KEYS`.
_OTHER_OPENINGS = (
    # logfmt, Kaggle's records, and `jq` without `-r`
    r'\n(?:time=\S{1,60} level=\w{1,10} msg=|[\[,]\{"stream_name":[^{}\n]{1,60}"data":'
    rf'|(?="(?:{_IN_A_LINE}){{0,20000}}"\r?$))"',
    # Loki's values
    r'"\d{19}",\s{0,60}"',
    # A cell of CloudWatch's Logs Insights, and a field of Elasticsearch's
    r'"@message",\s{0,60}"value": ?"',
    r'"message": ?\[\s{0,60}"',
)
_IN_JSON_STRING = r'[^"\\\n]+|\\.'
_JSON_ESCAPE = r"\\(?:u([0-9a-fA-F]{4})|(.))"
_BYTE_ARRAY = r"\[\s{0,40}((?:\d{1,3},\s{0,40})*\d{1,3})"
_ROW_START = rf"{CSV_ROW_HEAD}([,;\t])(?!\d{{3}}\b)"
_CELL_OPENING = r'"(?<=[,;\t]")'
_QUOTED_CELL = rf'"([^"\n]*(?:(?:""|\n(?!{_ROW_START}))[^"\n]*)*)"'

# `%26` and `%40` are not among these, since a password that held one would seem to end there.
_ESCAPES = {
    "\\/": "/",
    "\\x27": "'",
    "\\x22": '"',
    "%2F": "/",
    "%3D": "=",
    "%3F": "?",
    "\\x00": "\n",
    "&quot;": '"',
    "&#34;": '"',
    "&#39;": "'",
    "&#x27;": "'",
    "&amp;": "&",
}
# Only after a variable's name, since `\t` also begins a folder on Windows.
_TAB = r"\\t(?:" + "|".join(rf"(?<=_[A-Z]{{{length}}}\\t)" for length in range(3, 11)) + ")"
_ESCAPE = "|".join([*COLOURS, _TAB, r"\\\\?u([0-9a-fA-F]{4})", "\0\0*", *map(re.escape, _ESCAPES)])
_ESCAPE_SIGNS = ("\x1b", "\0", "\\", "#033[", "%2F", "%3", "&")
# In a table of unknown layout, doubled quotes show by the word that they enclose.
_DOUBLED_QUOTES = r'""(?<=[^"\n]"")\w'


class Layer(NamedTuple):
    """A part of a text, decoded, and where in that text each span of it lies."""

    text: str
    restore: Callable[[list[Span]], list[Span]]


# What an application logged, inside the record that a log store made of it.
_Message = tuple[int, int, Literal["plain", "json", "csv", "bytes", "yaml"]]


def layers_of(text: str, depth: int = _DEEPEST) -> list[Layer]:
    """The records without their messages, then the messages as lines of their own."""
    messages = _messages(text) if depth else []
    if not messages:
        return [_unescaped(text)]
    records = DecodedText(text, [(start, end, "") for start, end, _ in messages])
    contents = DecodedText(text, _decoding(text, messages))

    def in_records(spans: list[Span]) -> list[Span]:
        # A line end parts each message from the next.
        is_simple = {"bytes", "yaml"}.isdisjoint(map(itemgetter(2), messages)) and all(
            start < end and "\n" not in contents.text[start:end] for start, end, _, _, _ in spans
        )
        restored = contents.restore(spans)
        return restored if is_simple else list(_pieces(text, messages, restored))

    return [
        _within(_unescaped(records.text), records.restore),
        *(_within(layer, in_records) for layer in layers_of(contents.text, depth - 1)),
    ]


def _pieces(text: str, messages: list[_Message], spans: list[Span]) -> Iterator[Span]:
    """A value that runs over several messages leaves the records between them whole."""
    ends = [end for _, end, _ in messages]
    for span in spans:
        for index in range(bisect_right(ends, span.start), len(messages)):
            start, end, form = messages[index]
            if start >= span.end:
                break
            start, end = max(start, span.start), min(end, span.end)
            if form == "bytes":
                end = start + len(text[start:end].rstrip(", \t\r\n"))
            if form == "yaml":
                lines = yaml_payloads.lines_in(text, start, end)
                yield from (span._replace(start=first, end=last) for first, last in lines)
            elif start < end:
                yield Span(start, end, span.kind, span.value, span.in_bytes or form == "bytes")


def _within(layer: Layer, restore: Callable[[list[Span]], list[Span]]) -> Layer:
    return Layer(layer.text, lambda spans: restore(layer.restore(spans)))


def _unescaped(text: str) -> Layer:
    edits: list[Edit] = []
    # One character is found many times faster than two.
    if any(sign[0] in text and sign in text for sign in _ESCAPE_SIGNS):
        edits += [(*match.span(), _meaning(match)) for match in compiled(_ESCAPE).finditer(text)]
    end = 0
    while doubled := compiled(_DOUBLED_QUOTES).search(text, end):
        start, end = text.rfind("\n", 0, doubled.start()) + 1, line_end(text, doubled.start())
        edits += ((*pair.span(), '"') for pair in compiled('""').finditer(text, start, end))
    view = DecodedText(text, sorted(edits))
    return Layer(view.text.replace("\xa0", " "), view.restore)


def _meaning(escape: re.Match[str]) -> str:
    if escape[1]:
        return chr(int(escape[1], 16))
    if escape[0] == "\\t":
        return "\t"
    # NULs part the variables in /proc, and fill a log that was emptied while it was open.
    return "\n" if escape[0][0] == "\0" else _ESCAPES.get(escape[0], "")


def _messages(text: str) -> list[_Message]:
    prefixed = _prefixed_messages(text)
    others = [*_json_messages(text), *_quoted_messages(text), *_csv_messages(text)]
    others += ((start, end, "yaml") for start, end in yaml_payloads.payloads_in(text))
    if not others:
        return prefixed
    messages: list[_Message] = []
    end = -1
    for message in sorted(prefixed + others):
        if message[0] > end:
            messages.append(message)
            end = message[1]
    return messages


def _prefixed_messages(text: str) -> list[_Message]:
    message = r"[^\r\n]+(?![^\r\n])" if "\r" in text else ".+$"
    # With a line end in front, the search skips from one to the next.
    lines = compiled(rf"\n{_PREFIX}({message}){_UNWRAPPED}", re.MULTILINE).finditer(f"\n{text}")
    return [(line.start(1) - 1, line.end(1) - 1, "plain") for line in lines]


def _json_messages(text: str) -> Iterator[_Message]:
    position = line_start = 0
    while key := compiled(_MESSAGE_KEY).search(text, position):
        line_start = text.rfind("\n", position, key.start()) + 1 or line_start
        position = key.end()
        if not compiled(_RECORD_START).match(text, line_start):
            continue
        if text.startswith('"', position):
            start, position = position + 1, run_end(_IN_JSON_STRING, text, position + 1)
            yield _json_string(text, start, position)
        elif numbers := compiled(_BYTE_ARRAY).match(text, position):
            position = numbers.end()
            yield *numbers.span(1), "bytes"


def _quoted_messages(text: str) -> Iterator[_Message]:
    if '"' not in text:
        return
    searched = f"\n{text}"
    for pattern in _OTHER_OPENINGS:
        for opening in compiled(pattern, re.MULTILINE).finditer(searched):
            start = opening.end() - 1
            yield _json_string(text, start, run_end(_IN_JSON_STRING, text, start))


def _json_string(text: str, start: int, end: int) -> _Message:
    # Docker ends each message with a line end, which is to stay.
    ending = compiled(r"(?<!\\)(?:\\r)?\\n$").search(text[start:end][-5:])
    return start, end - (len(ending[0]) if ending else 0), "json"


def _csv_messages(text: str) -> Iterator[_Message]:
    rows = list(compiled(f"\n{_ROW_START}").finditer(f"\n{text}"))
    for row in rows if rows and compiled(_CELL_OPENING).search(text) else ():
        position, delimiter = row.end() - 1, row[1]
        cells = compiled(rf'(?:{_QUOTED_CELL}|[^"\n{delimiter}]*)(?P<end>{delimiter}|\r?\n|\Z)')
        quoted = []
        while cell := cells.match(text, position):
            if cell[1]:
                quoted.append(cell)
            if cell["end"] != delimiter:
                break
            position = cell.end()
        # Cells of one word are labels, which must not come between the lines of a message.
        texts = [cell for cell in quoted if not compiled(r"[\w.-]+").fullmatch(cell[1])]
        yield from ((*cell.span(1), "csv") for cell in texts or quoted)


def _decoding(text: str, messages: list[_Message]) -> Iterator[Edit]:
    position = 0
    for start, end, form in messages:
        yield position, start, "\n" if position else ""
        if form == "json":
            for match in compiled(_JSON_ESCAPE).finditer(text, start, end):
                char = chr(int(match[1], 16)) if match[1] else CONTROLS.get(match[2], match[2])
                yield *match.span(), char
        elif form == "csv":
            yield from ((*pair.span(), '"') for pair in compiled('""').finditer(text, start, end))
        elif form == "yaml":
            yield from yaml_payloads.decoding(text, start, end)
        elif form == "bytes":
            yield from _decoded_bytes(text, start, end)
        position = end
    yield position, len(text), ""


def _decoded_bytes(text: str, start: int, end: int) -> Iterator[Edit]:
    numbers = text[start:end].split(",")
    data = bytes(int(number) & 0xFF for number in numbers)
    offsets = [*(match.start() for match in compiled(r"\d+").finditer(text, start, end)), end]
    index = 0
    for char in data.decode(errors="surrogateescape"):
        size = len(char.encode(errors="surrogateescape"))
        yield offsets[index], offsets[index + size], char
        index += size
