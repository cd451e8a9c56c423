"""Each limit is passed and the output says so, or it stands here with the reason why it need not."""

import gzip
import io
import json
import lzma
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.logs import (
    ANSWERED,
    API,
    ENGINE,
    SERVING,
    crash,
    failed_start,
    logged,
    raw,
    record,
    start,
    traceback,
)
from tests.machines import model
from vllm_triage import analyze_text, dropped, limits
from vllm_triage.cli.main import _dispatch
from vllm_triage.library.loader import load_library

FRAME = '  File "/venv/site-packages/vllm/mod.py", line 1, in f\n'
CHAINED = "\nDuring handling of the above exception, another exception occurred:\n\n"
HEADING = "Traceback (most recent call last):\n"


class Case(NamedTuple):
    """`lowered` makes the limit cheap to pass. A case without it passes the real value."""

    limit: str
    content: Callable[[], str | bytes | None]
    said: str
    lowered: object = None
    command: tuple[str, ...] = ("diagnose", "input")


def word(number):
    return "".join(chr(ord("k") + int(digit)) for digit in str(number))


def each(count, make):
    return "".join(map(make, range(count)))


def starts(count):
    return each(count, lambda n: failed_start(f"KeyError: '{word(n)}'", time=f"10:{n:02}:00"))


def failed_requests(count):
    heading = "Error in chat completion stream generator."
    return SERVING + each(
        count, lambda n: logged(API, heading, f"KeyError: '{word(n)}'") + ANSWERED
    )


def died_of(text):
    return start() + raw(ENGINE, text)


def stats(count):
    return each(count, lambda n: record(API, "Engine 000: Running: 1 reqs", time=f"11:{n:02}:00"))


def turned(text):
    return "".join(text.splitlines(keepends=True)[::-1])


def loki(text):
    values = [[str(10**18 + n), line] for n, line in enumerate(text.splitlines())]
    return json.dumps({"data": {"result": [{"stream": {}, "values": values}]}}, indent=1)


def tarred(**files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def zipped():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("a.log", SERVING)
    return packed.getvalue()


def saved():
    return analyze_text(failed_start("KeyError: " + "a, " * 99)).model_dump_json()


def folder():
    model(Path("input"))


LOG_CASES = [
    Case("LINE_BYTES", lambda: start() + "x" * (limits.LINE_BYTES + 9) + "\n", "9 bytes were dropped"),
    Case("ORDER_LINES", lambda: turned(SERVING + stats(30) + ANSWERED * 4_000), "first 4,000 lines show no order"),
    Case("HELD_BYTES", lambda: turned(SERVING + stats(50) + crash()), "too long to turn round", 9_000),
    Case("HELD_BYTES", lambda: loki(SERVING + stats(50)), "too long to sort whole", 9_000),
    Case("HELD_BYTES", lambda: json.dumps({"data": [0] * 900, "events": [{"message": failed_start()}]}), "JSON value that reaches line 1", 9_000),
    Case("MARGINS", lambda: each(17, lambda n: f"<{word(n)}> {record(API, 'hi')}" * 3), "Only 16 unknown prefixes"),
    Case("CONTAINERS", lambda: each(66, lambda n: f"vllm-{n}  | {record(API, 'hi')}"), "Containers after the first 64"),
    Case("PASTED_STATUSES", lambda: start() + "Containers:\n" + each(501, lambda n: f"  c{n}:\n"), "only the first were read"),
    Case("PASTED_CONFIG_CHARS", lambda: start() + '{\n  "architectures": [\n' + '"a",\n' * 99, "`config.json` is longer", 200),
    Case("RUNS", lambda: starts(9), "4 runs in the middle are left out", (3, 2)),
    Case("DISTINCT_CAUSES", lambda: starts(15), "Failed runs with yet another: 3", 2),
    Case("ARGUMENT_CHARS", lambda: failed_start(arguments=f", 'x': '{'y' * 100_000}'"), "first 100,000 characters of the logged"),
    Case("KEPT_LINE_CHARS", lambda: died_of(traceback("KeyError: " + "y " * 2_000)), "error at line 8 has a very long line"),
    Case("KEPT_LINE_CHARS", lambda: died_of(HEADING + FRAME + "    " + "y" * 4_000 + "\nKeyError: 1"), "has a very long line"),
    Case("KEPT_LINE_CHARS", lambda: start() + record(ENGINE, "y " * 2_000 + load_library().line_triggers[0]), "first 4,000 characters at line 5"),
    Case("MATCHED_CHARS", lambda: start() + logged(ENGINE, "Oops", "KeyError: " + ("y " * 1_000 + "\n") * 30), "has a very long line or message"),
    Case("RUN_CHARS", lambda: died_of(HEADING + FRAME * 200 + "KeyError: 1"), "middle of a very long traceback", 999),
    Case("TRACEBACK_LINES", lambda: died_of(HEADING + FRAME * 601 + "KeyError: 1"), "middle of a very long traceback"),
    Case("MESSAGE_LINES", lambda: start() + logged(ENGINE, "Oops", "KeyError: " + "more\n" * 201), "middle of a very long traceback"),
    Case("CHAIN_LINKS", lambda: died_of(CHAINED.join([traceback("KeyError: 1")] * 17)), "middle of a very long traceback"),
    Case("INCIDENTS", lambda: failed_requests(7), "first 2 and the last 3 were read; 2 were dropped", (2, 3)),
    Case("INCIDENTS", lambda: SERVING + each(5, lambda n: record(API, word(n), "ERROR") + ANSWERED), "without a traceback, the last 3 were read; 2", (2, 3)),
    Case("COUNTED_ERRORS", lambda: failed_requests(7), "counts may be too low", 5),
    Case("REQUEST_FAULTS", lambda: failed_requests(23), "Of 23 different faults of requests, only the 20"),
    Case("NOTED_LINES", lambda: start() + record(ENGINE, "hi\n" * 2_500), "4 lines in the middle of the start-up"),
    Case("NOTED_LINES", lambda: start() + record(ENGINE, "hi\n" * 2_500) + ANSWERED, "4 lines in the middle of the run"),
    Case("PROCESSES", lambda: start() + each(1_025, lambda n: f"(Worker pid={n + 99}) hi\n"), "Processes after the first 1,024"),
    Case("SHOWN_PROCESSES", lambda: start() + each(298, lambda n: record(f"Worker pid={n + 99}", "hi")), "Of 300 processes, only the first 256"),
    Case("OPEN_TRACEBACKS", lambda: start() + each(257, lambda n: raw(f"Worker pid={n + 99}", HEADING + FRAME)), "Of the errors, the first 60"),
]  # fmt: skip
SCAN = ("scan", "input")
FILE_CASES = [
    Case("MESSAGE_CHARS", lambda: failed_start("KeyError: " + "y" * 2_000), "y [... cut]", command=("diagnose", "--format", "json", "input")),
    Case("SHOWN_TRACEBACKS", lambda: failed_requests(50), "2 more tracebacks did not fit", command=("diagnose", "--format", "html", "input")),
    Case("BOMB_BYTES", lambda: gzip.compress(bytes(9_000_000)), "unpack it into a pipe", 99),
    Case("DECOMPRESSOR_BYTES", lambda: lzma.compress(SERVING.encode()), "Memory usage limit", 99_999),
    Case("ARCHIVE_ENTRIES", lambda: tarred(a=SERVING, b=SERVING), "nothing after a was read", 1, SCAN),
    Case("ARCHIVE_BYTES", lambda: tarred(a=SERVING), "unpacks to over", 99, SCAN),
    Case("ARCHIVE_HELD_BYTES", lambda: tarred(a=each(99_999, word)), "that an archive may take", 9, SCAN),
    Case("ARCHIVE_NAME_CHARS", lambda: tarred(abcdef=failed_start()), "input/~def", 3, SCAN),
    Case("TAR_HEADER_BYTES", lambda: tarred(a=SERVING, **{"b" * 200: ""}), "nothing after a was read", 99, SCAN),
    Case("ZIP_DIRECTORY_BYTES", zipped, "lists too many files", 30, SCAN),
    Case("PIPED_ZIP_BYTES", lambda: gzip.compress(zipped()), "only from a plain file", 99, SCAN),
]  # fmt: skip
DIFF, CHECK = (
    ("diff", "input", "input"),
    ("check", "--no-machine", "--vllm-version", "0.35.0", "input"),
)
SERVE = ("check", "--vllm-version", "0.35.0", "--", "vllm", "serve", "--uds", "socket")
CONFIG, MODEL = (*SERVE, "m", "--config", "input"), (*SERVE, "./input")
OTHER_CASES = [
    *(Case(f"REPORT_{what}", saved, "too large for a saved report", 2, DIFF) for what in ("BYTES", "OBJECTS", "FIELDS", "TEXT_BYTES")),
    Case("REPORT_ITEMS", lambda: json.dumps(json.loads(saved()) | {"notes": ["a"] * 200}), "too large for a saved report", 99, DIFF),
    Case("LAUNCH_FILE_BYTES", lambda: "#" * (limits.LAUNCH_FILE_BYTES + 1), "larger than 4 MiB", None, CHECK),
    Case("LAUNCH_FILE_BYTES", lambda: f"kind: &a {'x' * 9_999}\nb: [{'*a,' * 999}]", "more than 4,194,304 characters", None, CHECK),
    Case("LAUNCHES", lambda: "vllm serve m\n" * 201, "more than 200 launches", None, CHECK),
    Case("LAUNCH_WORDS", lambda: "vllm serve m" + " a" * 2_000, "input: a launch has more than 2,000 words", None, CHECK),
    Case("LAUNCH_WORDS", lambda: "export A=1 B=1\nvllm serve m", "more than 2 words and variables", 2, CHECK),
    Case("LAUNCH_WORDS", lambda: f"a: [{'1,' * 2_000}]", "file: a launch has more than 2,000 words", None, CONFIG),
    Case("LAUNCH_WORDS", str, "more than 2,000 words", None, (*SERVE, *["--a"] * 2_000)),
    Case("LAUNCH_CHARS", lambda: "vllm serve " + "m" * 200_000, "more than 200,000 characters", None, CHECK),
    Case("LAUNCH_FAULTS", lambda: """vllm serve m -cc '{"a":1,"b":1,"c":1}'""", "further faults: the search ends at 2", 2, CHECK),
    Case("EXPLAINED_FLAGS", lambda: "vllm serve m" + each(30, " --zzz{}".format), "the first 8 of 30 refused flags", None, CHECK),
    Case("CONFIG_BYTES", lambda: "#" * (limits.CONFIG_BYTES + 1), "file: input is larger than 1 MiB", None, CONFIG),
    Case("CONFIG_VALUES", lambda: "a: &a [*a]", "file: it holds more than 20,000 values", None, CONFIG),
    Case("YAML_VALUES", lambda: "kind: &a [*a]", "more than 200,000 values", None, CHECK),
    Case("YAML_DEPTH", lambda: "kind: " + "[" * 100, "more than 100 levels", None, CHECK),
    Case("MODEL_FILES", folder, "the model: it has or names more than 2 files", 2, MODEL),
    Case("MODEL_JSON_BYTES", folder, "the model: input/config.json is larger than", 99, MODEL),
    Case("PARSED_JSON_BYTES", folder, "the model: input/config.json holds too much JSON", 99, MODEL),
    Case("HEADERS_BYTES", folder, "the model: its headers are larger than", 9, MODEL),
]  # fmt: skip
NOTHING_IS_LOST = {
    "MIB": "a unit",
    "BLOCK_BYTES": "the size of a read",
    "LOG_HEAD_BYTES": "names are also learned from all the text that is redacted",
    "BOMB_RATIO": "one condition with BOMB_BYTES",
    "SEAM_BYTES": "both pieces are read whole, joined or apart",
    "SEAM_SEARCH_BYTES": "both pieces are read whole, joined or apart",
    "SNIFFED_LINES": "later lines are read as they stand",
    "HINDSIGHT_LINES": "every line is still read, under the likeliest server",
    "SNIFFED_CHARS": "later lines are read as they stand",
    "EXPORT_HEAD_LINES": "the lines are read as text",
    "EXPORT_DEPTH": "the rest of the line is read as text",
    "RECORD_BRACKETS": "the line is read as text",
    "FULLY_PARSED_LINES": "errors and what signatures look for are still read",
    "FOREIGN_LINES": "likewise, and the next step of the start-up is parsed whole again",
    "ALIKE_INCIDENTS": "the later ones are counted, and the last is kept",
    "COUNTED_RUNS": "the note of RUNS counts them, as test_limits.py shows",
    "RECENT_RUNS_CHARS": "the runs are diagnosed earlier, and count under RUNS",
}


@pytest.fixture
def output_of(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))

    def run(case, *command):
        if (content := case.content()) is not None:
            Path("input").write_bytes(content.encode() if isinstance(content, str) else content)
        if case.lowered is not None:
            monkeypatch.setattr(limits, case.limit, case.lowered)
        exit_code_of(*command)
        return " ".join(" ".join(capsys.readouterr()).split())

    return run


def exit_code_of(*command):
    with pytest.raises(SystemExit) as leaving:
        _dispatch(list(command))
    return leaving.value.code


def limit_of(case):
    return case.limit


def test_every_limit_is_in_one_table():
    passed = set(map(limit_of, LOG_CASES + FILE_CASES + OTHER_CASES))
    assert passed.isdisjoint(NOTHING_IS_LOST)
    assert passed | set(NOTHING_IS_LOST) == set(filter(str.isupper, vars(limits)))


@pytest.mark.parametrize("case", LOG_CASES, ids=limit_of)
def test_every_command_tells_of_a_limit_that_a_log_passed(case, output_of):
    for command in ("diagnose",), ("diagnose", "--format", "json"), ("scan",), ("diff", "input"):
        assert case.said in output_of(case, *command, "input"), command


@pytest.mark.parametrize("case", FILE_CASES + OTHER_CASES, ids=limit_of)
def test_another_limit_is_told(case, output_of):
    assert case.said in output_of(case, *case.command)


def test_a_csv_cell_that_is_too_long_is_named_and_the_other_rows_are_read():
    lines = ["x" * 140_000, *failed_start().splitlines()]
    rows = "".join(f'2026-03-02 10:00:00.000,"{line}"\n' for line in lines)
    report = analyze_text(f"@timestamp,@message\n{rows}")
    assert report.notes == [dropped.CSV_ROW.format(2)]
    assert report.runs[-1].root_cause.signature == "no-memory-for-kv-cache"


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(lambda: ANSWERED * 4_000 + stats(30) + crash(time="12:00:00"), id="a flood"),
        pytest.param(lambda: failed_requests(20), id="faults at the limit"),
        pytest.param(lambda: start() + record(ENGINE, "y" * 9_000), id="a long plain line"),
        pytest.param(
            lambda: failed_start("ValueError: No available memory for the cache blocks. " * 99),
            id="a sure cause",
        ),
    ],
)
def test_an_ordinary_log_gets_no_such_note(text):
    report = analyze_text(text())
    assert dropped.among(report.notes + report.runs[-1].notes) == []


def test_a_limit_leaves_the_exit_code_of_a_scan(tmp_path, capsys):
    (tmp_path / "a.log").write_text(SERVING + "x" * (limits.LINE_BYTES + 9) + "\n")
    assert exit_code_of("scan", str(tmp_path)) == 0
    assert "1 log passed a limit" in capsys.readouterr().out
