"""A log that is newest first is turned round, and no other is."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.disguises import (
    ENVELOPES,
    EXPORTS,
    MARGINS,
    PASTES,
    STORES,
    UNNAMED_STORES,
    entries_of,
    verdict,
)
from tests.logs import (
    ANSWERED,
    API,
    CASES,
    NO_CACHE,
    READY,
    crash,
    failed_start,
    record,
    sample,
    start,
    traceback,
)
from vllm_triage import analyze_merged, analyze_text, limits
from vllm_triage.repair.ordering import LIVE_NOTE, TURNED_NOTE
from vllm_triage.repair.times import instant
from vllm_triage.session import Session

turned = PASTES["newest-first"]
FAILURE = sample("length-above-model-limit")
ROOT = "ValidationError: 1 validation error"


def root_line(text):
    return text.split("\n")[analyze_text(text).runs[-1].root_cause.line - 1]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_sample_is_turned_round_only_if_it_is_newest_first(path):
    text = path.read_bytes().decode()
    plain, report = analyze_text(text), analyze_text(turned(text))
    assert verdict(report) == verdict(plain)
    assert TURNED_NOTE not in plain.notes + analyze_text(text * 3).notes


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_says_if_it_was_turned_and_points_at_its_own_line(export):
    text = EXPORTS[export](FAILURE)
    assert analyze_text(text).notes == [TURNED_NOTE] * export.endswith("newest-first")
    assert ROOT in root_line(text)


@pytest.mark.parametrize("wrap", sorted((ENVELOPES | MARGINS).keys() - {"cri-partial"}))
def test_a_log_is_turned_round_inside_its_envelope(wrap):
    text = (ENVELOPES | MARGINS)[wrap](turned(FAILURE))
    assert verdict(analyze_text(text)) == verdict(analyze_text(FAILURE))


def test_every_line_number_is_that_of_the_users_file():
    text = sample("worker-goes-quiet") + crash()
    lines = text.count("\n")
    plain, run = analyze_text(text).runs[-1], analyze_text(turned(text)).runs[-1]
    for name in ("events", "phases", "slowdowns"):
        assert [lines + 1 - part.line for part in getattr(run, name)] == [
            part.line for part in getattr(plain, name)
        ]
    assert (run.first_line, run.last_line) == (1, lines)


def test_a_line_number_in_a_note_is_that_of_the_users_file():
    text = turned(start() + READY + ANSWERED + traceback("KeyError: 1", "<module>", package="app"))
    assert analyze_text(text).runs[-1].notes[0].endswith("at line 1.")


def test_merged_files_are_each_numbered_as_they_are(tmp_path):
    out, err = tmp_path / "job.out", tmp_path / "job.err"
    out.write_text(start())
    err.write_text(turned(traceback(NO_CACHE, "run_engine_core")))
    cause = analyze_merged([out, err]).runs[-1].root_cause
    assert (cause.source, cause.line) == (str(err), 1)


def test_a_traceback_alone_is_turned_by_its_shape():
    report = analyze_text(turned(traceback(NO_CACHE, "run_engine_core", "profile")))
    assert (report.notes, report.runs[-1].root_cause.line) == ([TURNED_NOTE], 1)


def test_a_traceback_without_its_heading_is_turned_by_its_end():
    text = traceback(NO_CACHE, "run_engine_core").replace("call()", "raise ValueError(")
    assert analyze_text(turned(text.partition("\n")[2])).notes == [TURNED_NOTE]


def test_a_flood_without_time_stamps_does_not_hide_the_order():
    text = turned(sample("healthy-with-bad-requests") + ANSWERED * 2_000)
    assert analyze_text(text).notes == [TURNED_NOTE]


@pytest.mark.parametrize(
    "text",
    [
        "".join(failed_start(time=f"{hour}:00:00") for hour in range(20, 10, -1)),
        "".join(
            record(f"Worker_TP{rank} pid={rank}", "Loading", time=f"10:00:{50 - rank}")
            for rank in range(8)
        ),
        "".join(record(API, "Loading", time=f"10:00:{s}") for s in (30, 31, 20, 21, 10, 11, 12)),
        'KeyError: 1\n  File "/vllm/a.py", line 1, in f\n' + traceback(NO_CACHE),
    ],
    ids=["pastes-latest-first", "merged-ranks", "excerpts", "mixed-tracebacks"],
)
def test_steps_back_in_time_do_not_turn_a_log(text):
    assert analyze_text(text).notes == []


@pytest.mark.parametrize("store", ["insights-csv", "datadog-api", "grafana-txt"])
@pytest.mark.parametrize("ties", [1, -1])
def test_lines_of_one_millisecond_may_stand_in_either_order(store, ties):
    entries = entries_of(FAILURE, lines_per_ms=15)[::ties]
    entries.sort(key=lambda entry: entry.time, reverse=True)
    text = (STORES | UNNAMED_STORES)[store](entries)
    assert verdict(analyze_text(text)) == verdict(analyze_text(FAILURE))


@pytest.mark.parametrize("store", ["azure-api", "azure-cli", "elasticsearch", "elasticsearch-fields", "esql", "victorialogs", "opentelemetry", "loki-api", "splunk-rows", "splunk-csv", "azure-csv", "insights-csv", "kibana-csv"])  # fmt: skip
@given(st.permutations(entries_of(start() + READY + ANSWERED + crash())))
@settings(max_examples=15, deadline=None)
def test_a_store_that_promises_no_order_is_sorted(store, entries):
    in_order = start() + READY + ANSWERED + crash()
    assert verdict(analyze_text(STORES[store](entries))) == verdict(analyze_text(in_order))


@pytest.mark.parametrize("store", ["insights-csv", "cloudwatch", "grafana-txt", "aws-logs-tail"])
def test_the_lines_of_one_record_stay_in_their_order(store):
    head, heading, rest = FAILURE.rstrip().partition("Traceback (most")
    *entries, last = entries_of(head + "last")
    entries.append(last._replace(line=heading + rest))
    text = (STORES | UNNAMED_STORES)[store](entries[::-1])
    assert verdict(analyze_text(text)) == verdict(analyze_text(FAILURE))
    assert ROOT in root_line(text)


def test_past_the_limit_the_newest_part_is_read(monkeypatch):
    monkeypatch.setattr(limits, "HELD_BYTES", 200_000)
    report = analyze_text(turned(start() + READY + ANSWERED * 2_000 + crash()))
    assert report.runs[-1].root_cause.category == "gpu-memory"
    assert "was not read" in report.notes[0]


@pytest.mark.parametrize("store", ["cloudwatch", "insights-csv"])
def test_past_the_limit_an_export_that_is_oldest_first_is_read_whole(monkeypatch, store):
    monkeypatch.setattr(limits, "HELD_BYTES", 200_000)
    text = STORES[store](entries_of(start() + READY + ANSWERED * 2_000 + crash()))
    assert analyze_text(text).notes == []
    assert "CUDA out of memory" in root_line(text)


def test_live_mode_holds_nothing_back_and_only_says_so():
    session = Session(live=True)
    session.feed(turned(FAILURE).encode())
    assert session.snapshot().notes == [LIVE_NOTE]
    assert session.snapshot().runs


def test_azures_times_compare_across_noon_and_midnight():
    times = ["9/30/2026, 11:59:59.5 PM", "10/1/2026, 12:00:01 AM", "10/1/2026, 9:00:00 AM", "10/1/2026, 12:30:00 PM", "10/1/2026, 1:00:00 PM"]  # fmt: skip
    assert all(instant(early) < instant(late) for early, late in pairwise(times))


def test_times_compare_across_zones_and_lengths_of_fraction():
    times = ["2026-03-02T11:59:59+02:00", "2026-03-02T10:00:00.25Z", "2026-03-02 10:00:00,3"]
    assert sorted(times, key=instant) == times
    assert instant("soon") is instant(None) is None
