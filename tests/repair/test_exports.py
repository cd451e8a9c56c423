"""JSON and CSV exports, also cut and malformed, and JSON that is no export."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.disguises import ENVELOPES, EXPORTS, STORES, entries_of, in_prose, verdict
from tests.logs import (
    ANSWERED,
    API,
    NO_CACHE,
    OOM,
    READY,
    cause,
    crash,
    failed_start,
    last_run,
    start,
    traceback,
)
from vllm_triage import analyze_text, limits
from vllm_triage.session import Session

FAILURE = failed_start()
SERVING = start() + READY + ANSWERED
each_export = pytest.mark.parametrize("export", EXPORTS)


@each_export
def test_an_export_that_is_cut_keeps_what_came_before(export):
    text = EXPORTS[export]("an error\n" * 9 + FAILURE + "an error\n" * 9)
    end = text.rindex("an error") + 2
    assert cause(text[:end]).message.startswith(NO_CACHE)


@pytest.mark.parametrize("store", ["cloudwatch", "cloudwatch-one-line", "insights-csv", "logcli-jsonl"])  # fmt: skip
def test_a_message_that_is_cut_is_read_as_far_as_it_goes(store):
    text = STORES[store](entries_of(start() + traceback(NO_CACHE + ", and so on")))
    assert cause(text[: text.index(" and so on")]).message.startswith(NO_CACHE)


@pytest.mark.parametrize("store", ["cloudwatch", "journald-json-pretty", "loki-api-indented", "datadog-csv"])  # fmt: skip
@pytest.mark.parametrize("damage", ["...", '"cut', "}}]"])
def test_damage_in_the_middle_costs_only_its_own_record(store, damage):
    text = STORES[store](entries_of(start() + "more\n" * 9 + traceback(NO_CACHE)))
    at = text.index("\n", text.index("more")) + 1
    assert cause(f"{text[:at]}{damage}\n{text[at:]}").message.startswith(NO_CACHE)


@pytest.mark.parametrize("store", ["cloudwatch", "journald-json-pretty", "cloud-logging"])
@pytest.mark.parametrize("skipped", range(1, 8))
def test_an_export_may_have_lost_its_start(store, skipped):
    lines = STORES[store](entries_of("more\n" + FAILURE)).splitlines(keepends=True)
    assert verdict(analyze_text("".join(lines[skipped:]))) == verdict(analyze_text(FAILURE))


@each_export
def test_prose_around_an_export_changes_nothing(export):
    text = in_prose(EXPORTS[export](FAILURE))
    assert verdict(analyze_text(text)) == verdict(analyze_text(FAILURE))


def test_pages_of_an_export_are_one_log():
    entries = entries_of(FAILURE)
    text = STORES["cloudwatch"](entries[:7]) + STORES["cloudwatch"](entries[7:])
    assert verdict(analyze_text(text)) == verdict(analyze_text(FAILURE))


def test_an_export_on_one_line_may_be_longer_than_the_line_limit():
    flood = ANSWERED * (limits.LINE_BYTES // 150)
    report = analyze_text(EXPORTS["cloudwatch-one-line"](SERVING + flood + crash() + flood))
    assert (report.notes, report.runs[-1].root_cause.line) == ([], 1)


@settings(max_examples=150)
@given(export=st.sampled_from(sorted(EXPORTS)), data=st.data())
def test_no_damage_crashes_the_reader(export, data):
    text = EXPORTS[export](FAILURE)
    for _ in range(3):
        at = data.draw(st.integers(0, len(text)))
        junk = data.draw(st.text('[]{}",:\\\n\r 1e', max_size=4))
        text = text[:at] + junk + text[at + data.draw(st.integers(0, 80)) :]
    analyze_text(text).model_dump_json()


@pytest.mark.parametrize(
    "value", [None, 1, 1e999, [300], [[1]], ["a", 1], {"message": {}}, "\ud800", "9" * 5_000]
)
@pytest.mark.parametrize("key", ["MESSAGE", "timestamp", "pod", "tags", "exc_info", "labels"])
def test_no_value_of_a_field_crashes_the_reader(key, value):
    record = {"message": "hello", key: value}
    for text in (json.dumps(record), json.dumps([record], indent=1)):
        assert cause(f"{text}\n{FAILURE}").message == NO_CACHE


TERMINATED = {"exitCode": 137, "message": "stopped", "reason": "OOMKilled"}


@pytest.mark.parametrize(
    "status",
    [
        [{"State": {"OOMKilled": True, "ExitCode": 137}}],
        {"status": {"conditions": [{"message": "unready"}], "state": {"terminated": TERMINATED}}},
        TERMINATED,
    ],
)
@pytest.mark.parametrize("wrap", [str, EXPORTS["cloudwatch"]])
def test_a_pasted_status_is_no_export(status, wrap):
    assert cause(wrap(SERVING) + json.dumps(status, indent=4)).category == "host-resources"


def test_a_notebooks_output_is_read():
    output = {"name": "stderr", "output_type": "stream", "text": FAILURE.splitlines(keepends=True)}
    notebook = {"cells": [{"cell_type": "code", "outputs": [output], "source": ["run()"]}]}
    assert cause(json.dumps(notebook, indent=1)).message == NO_CACHE


FATAL = {"message": "EngineCore encountered a fatal error.", "exc_info": traceback(OOM, "run_busy_loop")}  # fmt: skip


@pytest.mark.parametrize(
    "line",
    [
        json.dumps(FATAL),
        f"({API}) {json.dumps(FATAL)}",
        f"2026-03-02T10:00:00Z {json.dumps(FATAL)}",
        json.dumps({"jsonPayload": FATAL, "severity": "ERROR"}),
        json.dumps({"message": FATAL}),
        json.dumps({"log": json.dumps(FATAL) + "\n", "stream": "stdout"}),
        json.dumps({"attributes": {"message": FATAL["message"], "attributes": FATAL}}),
        json.dumps(FATAL | {"exc_info": FATAL["exc_info"].splitlines(keepends=True)}),
    ],
)
def test_a_traceback_in_a_field_is_read_and_ends_with_its_record(line):
    assert cause(f'{start()}{line}\n{{"message": "Bye."}}\n').message == OOM


def test_a_crash_written_as_bytes_wakes_the_reader():
    text = ENVELOPES["journald-json"](SERVING + ANSWERED * 2_000)
    as_bytes = "".join(
        json.dumps({"MESSAGE": list(line.encode())}) + "\n" for line in crash().splitlines()
    )
    assert last_run(text + as_bytes + text[-9_000:]).root_cause.message == OOM


def test_an_indented_export_can_be_followed():
    session = Session(live=True)
    session.feed(EXPORTS["journald-json-pretty"](FAILURE).encode())
    assert session.snapshot().runs[-1].root_cause.message == NO_CACHE


@each_export
def test_no_other_field_becomes_part_of_the_message(export):
    assert cause(EXPORTS[export](start() + traceback(NO_CACHE))).message == NO_CACHE
