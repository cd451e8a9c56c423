"""What a log store or a journal might export, malformed or oversized, with a real failure."""

import json
from collections.abc import Callable, Iterator
from itertools import chain

from hostile_inputs.pieces import INPUT, LAST_RUN, MB, START, Case, Pieces, repeated, save, word

LINES = LAST_RUN.strip().split("\n")
MILLISECONDS = 1772445600000
EVENTS = ",\n".join(json.dumps({"timestamp": MILLISECONDS, "message": line}) for line in LINES)
STREAM = json.dumps(
    {"stream": {}, "values": [[f"{MILLISECONDS + 9}{n:06}", line] for n, line in enumerate(LINES)]}
)
JOURNAL = "".join(json.dumps({"MESSAGE": line}) + "\n" for line in LINES)
ENTRY = "---\ninsertId: a\ntextPayload: hello\n"
ENTRIES = "".join(ENTRY.replace("hello", json.dumps(line)) for line in LINES)
ROW = "2026-03-02 10:00:00.000,"
ROWS = "".join(f'{ROW}"{line}"\n' for line in LINES)


def cases(scale: float) -> Iterator[Case]:
    for name, body in bodies(scale).items():
        yield Case(name, lambda body=body: save(INPUT, body()))


def cloudwatch(*events: Pieces) -> Pieces:
    return chain(['{"events": [\n'], *events, [EVENTS, "\n]}\n"])


def loki(*streams: Pieces) -> Pieces:
    return chain(['{"data": {"result": [\n'], *streams, [STREAM, "\n]}}\n"])


def datadog(*items: Pieces) -> Pieces:
    own = (
        json.dumps({"attributes": {"timestamp": "2026-03-02T10:00:00Z", "message": line}})
        for line in LINES
    )
    return chain(['{"data": [\n'], *items, [",\n".join(own), "\n]}\n"])


def bodies(scale: float) -> dict[str, Callable[[], Pieces]]:
    many, big = range(int(100_000 * scale)), 10 * MB * scale
    hello = json.dumps({"timestamp": MILLISECONDS, "message": "hello"}) + ",\n"
    times = (
        "1e999",
        "NaN",
        "-1",
        "9" * 4_000,
        "9" * 5_000,
        "[]",
        '"9999-99-99T99:99:99Z"',
        '"' + "٣" * 13 + '"',
    )
    return {
        "an export that never ends": lambda: [START, '{"events": [\n', *repeated(hello, big), LAST_RUN],
        "YAML with an entry that never ends": lambda: [ENTRY, *repeated("  more\n", big), ENTRIES],
        "YAML that is nested deeply": lambda: [*repeated(ENTRY + "labels: " + "[{a: " * 20_000 + "\n", big), ENTRIES],
        "YAML with many entries": lambda: [*repeated(ENTRY, big / 4), ENTRIES],
        "CloudWatch on one line of 5 MB": lambda: cloudwatch(repeated(hello.replace("hello", "hello" * 40)[:-1], big / 2)),
        "CloudWatch with absurd times": lambda: cloudwatch(f'{{"timestamp": {t}, "message": "hello"}},\n' for t in times),
        "CloudWatch with a message of 2 million lines": lambda: cloudwatch([hello.replace("hello", r"\n" * int(big / 5))]),
        "CloudWatch with a million values in one event": lambda: cloudwatch([hello, '{"x": [\n'], repeated("[],{},0,\n", big / 3), ["0]},\n"]),
        "CloudWatch with a million keys in one event": lambda: cloudwatch([hello, "{\n"], (f'"{n}": {{}},\n' for n in range(len(many) * 10)), ['"a": 0},\n']),
        "CloudWatch with 100,000 open brackets": lambda: cloudwatch([hello, "[" * len(many), "\n"]),
        "Loki with 30,000 streams": lambda: loki(
            f'{{"stream": {{"pod": "{word(n)}"}}, "values": [["{MILLISECONDS}{n:06}", "hello"]]}},\n' for n in many[:30_000]
        ),
        "Loki with 1 MB of labels on 10,000 lines": lambda: loki(
            ['{"stream": ', json.dumps(dict.fromkeys(map(word, many), "")), ', "values": [\n'],
            (f'["{MILLISECONDS}{n:06}", "hello"],\n' for n in many[:10_000]), ["[]]},\n"],
        ),
        "OpenTelemetry with 1 MB of resource on 10,000 lines": lambda: [
            '{"resourceLogs": [{"resource": ', json.dumps(dict.fromkeys(map(word, many), "")), ', "logRecords": [\n',
            *['{"timeUnixNano": "1", "body": {"stringValue": "hello"}},\n'] * 10_000, "{}]}]}\n", LAST_RUN,
        ],
        "a table of 100,000 columns and rows": lambda: [
            '{"columns": ', json.dumps(["message", "time", *map(word, many)]), ', "rows": [\n', *['["hello", 1],\n'] * len(many), "[]]}\n", LAST_RUN,
        ],
        "Datadog with 300,000 tags": lambda: datadog(
            [json.dumps({"attributes": {"message": "hello", "tags": [f"{n}:" for n in range(3 * len(many))]}}), ",\n"]
        ),
        "a pod's state nested 900 deep": lambda: [LAST_RUN, '{"exitCode": 1, "a": ', "[" * 900, "0," * len(many) * 9, "0", "]" * 900, "}\n"],
        "journald with a message of a million bytes": lambda: [json.dumps({"MESSAGE": [10] * len(many) * 10}, separators=(",", ":")), "\n", JOURNAL],
        "journald with 1.5 million lists in a line": lambda: ['{"MESSAGE":[' + "[[[[[]]]]]," * len(many) * 3 + "0]}\n", JOURNAL],
        "journald with messages of every type": lambda: [
            *(f'{{"MESSAGE": {v}, "_SYSTEMD_UNIT": {v}, "__REALTIME_TIMESTAMP": {v}}}\n' for v in (*times, "null", "[256]", "[[1]]", '"\\ud800"')), JOURNAL
        ],
        "a CSV cell that never ends": lambda: [START, f'@timestamp,@message\n{ROW}"', *repeated("hello there\n", big), LAST_RUN],
        "a CSV row of 3 million cells": lambda: ["@timestamp,@message\n", ROW, "," * int(big * 0.3), "\n", ROWS],
        "a CSV row of 3 million quotes": lambda: ["@timestamp,@message\n", ROW, '"' * (int(big * 0.3) | 1), "\n", ROWS],
        "a CSV row with 100 KB beside 30,000 lines": lambda: ["@timestamp,@message,x\n", ROW, '"', "a\n" * 30_000, '",', "x" * 100_000, "\n", ROWS],
    }  # fmt: skip
