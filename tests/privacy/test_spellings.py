"""Made-up but ordinary lines, in which CANARY stands for what must not be posted."""

import csv
import io
import json
from pathlib import Path

import pytest
import yaml

from vllm_triage.privacy.redact import Redactor

ROWS = [
    json.loads(line)
    for line in Path(__file__).with_name("spellings.jsonl").read_text(encoding="utf-8").splitlines()
]
# Each is tried as a plain word too, which has no shape to give it away.
VALUES = {"secret": "Zk3q9Xw1Lm7Tb5Rv", "prompt": "Quillon", "name": "mkowalczyk"}
CAUGHT = [row["text"] for row in ROWS if not row.get("survives")]


def case(row):
    marks = [pytest.mark.xfail(reason="a limit in docs/privacy.md")] if row.get("survives") else []
    return pytest.param(row["kind"], row["text"], marks=marks, id=row["text"][:60])


@pytest.mark.parametrize(("kind", "text"), [case(row) for row in ROWS])
def test_the_value_goes_once_and_the_lines_stay(kind, text):
    for value in (VALUES[kind], "CANARY"):
        redacted = Redactor().text(text.replace("CANARY", value) + "\n")
        assert value.lower() not in redacted.lower()
        assert redacted.count("\n") == text.count("\n") + 1
        assert Redactor().text(redacted) == redacted


def as_csv(*head):
    def wrap(line):
        row = io.StringIO()
        csv.writer(row, lineterminator="", quoting=csv.QUOTE_ALL).writerow([*head, line, "x"])
        return row.getvalue()

    return wrap, lambda row: next(csv.reader([row]))[len(head)]


def as_go_writes(line):
    record = json.dumps({"log": f"{line}\n", "stream": "stdout"}).replace("/", "\\/")
    return record.translate({ord(char): f"\\u{ord(char):04x}" for char in "<>&='"})


# How to wrap a line, and how to get it back.
WRAPPINGS = {
    "docker": (as_go_writes, lambda record: json.loads(record)["log"].removesuffix("\n")),
    "journal": (
        lambda line: json.dumps({"MESSAGE": list(line.encode()), "PRIORITY": "6"}),
        lambda record: bytes(json.loads(record)["MESSAGE"]).decode(),
    ),
    "logfmt": (
        lambda line: f"time=2026-03-02T10:00:00Z level=INFO msg={json.dumps(line)}",
        lambda record: json.loads(record.partition("msg=")[2]),
    ),
    "kaggle": (
        lambda line: f',{{"stream_name":"stdout","time":6.4,"data":{json.dumps(line)}}}',
        lambda record: json.loads(record[1:])["data"],
    ),
    "jq": (json.dumps, json.loads),
    "loki": (
        lambda line: json.dumps(["1772445600000000000", line]),
        lambda row: json.loads(row)[1],
    ),
    "insights": (
        lambda line: json.dumps({"field": "@message", "value": line}),
        lambda cell: json.loads(cell)["value"],
    ),
    "elasticsearch-fields": (
        lambda line: json.dumps({"fields": {"message": [line]}}),
        lambda hit: json.loads(hit)["fields"]["message"][0],
    ),
    "journal-text": (
        lambda line: f"Mar 02 10:00:00 localhost vllm[42]: {line}",
        lambda line: line.partition("]: ")[2],
    ),
    "csv": as_csv(1772445600000),
    "kibana-csv": as_csv("Mar 2, 2026 @ 10:00:00.000"),
    "azure-csv": as_csv("3/2/2026, 1:00:00.000 PM"),
    "splunk-csv": as_csv(0, "2026-03-02 10:00:00.000 UTC", "main"),
    "splunk-json": (
        lambda line: json.dumps({"preview": False, "result": {"_raw": line}}),
        lambda record: json.loads(record)["result"]["_raw"],
    ),
    "compose": (lambda line: f"vllm-1  | {line}", lambda line: line.removeprefix("vllm-1  | ")),
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_wrapping_changes_nothing_and_stays_readable(wrapping):
    wrap, unwrap = WRAPPINGS[wrapping]
    for text in CAUGHT:
        redacted = Redactor().text("\n".join(map(wrap, text.split("\n"))))
        lines = [unwrap(record) for record in redacted.split("\n")]
        assert "CANARY" not in "".join(lines), text
        assert lines[0] == Redactor().text(text).split("\n")[0]


def test_an_escaped_tab_parts_a_variable_from_its_value_but_not_a_windows_path():
    assert "CANARY" not in Redactor().text(repr("HF_TOKEN\tCANARY"))
    assert "om" not in Redactor().text(r"C:\DATA\tom\x.py")


@pytest.mark.parametrize("style", [None, "'", '"', "|"])
@pytest.mark.parametrize("whole", [False, True], ids=["an entry a line", "one entry"])
def test_gclouds_yaml_loses_the_value_and_stays_yaml(style, whole):
    def entry(message):
        payload = yaml.safe_dump({"a": message}, default_style=style, width=40, allow_unicode=True)
        return f"---\ninsertId: a\ntextPayload:{payload.partition(':')[2]}"

    for text in CAUGHT:
        messages = [text] if whole else text.split("\n")
        redacted = Redactor().text("".join(map(entry, messages)))
        # Without quotes, a mask at the start of a value would be an alias.
        entries = yaml.safe_load_all(redacted.replace("textPayload: ***", "textPayload: x"))
        assert "CANARY" not in str([*entries]), text
