"""Floods are skipped or counted, and the report is that of a reader which parses every line."""

from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.disguises import ENVELOPES, coloured
from tests.logs import (
    ANSWERED,
    API,
    CASES,
    ENGINE,
    OOM,
    READY,
    crash,
    logged,
    raw,
    record,
    start,
    traceback,
)
from tests.read.test_skipping import reports
from vllm_triage import analyze_text, limits
from vllm_triage.read.literals import Literals
from vllm_triage.read.source import read_chunks
from vllm_triage.repair.redrawing import segments

NCCL = "gpu01:70:81 [0] NCCL INFO Channel 07/08 : 0 1\n"
STEP = "{'loss': 0.25, 'reward': 0.5, 'epoch': 0.1}\n"
FAILED = ANSWERED.replace("200 OK", "500 Internal Server Error")
REFUSED = ANSWERED.replace("200 OK", "400 Bad Request")


def clock(n):
    return f"10:{20 + n // 60 % 30}:{n % 60:02}"


def too_long(n, process=API):
    error = f"ValueError: request chatcmpl-{n * 7**30:032x} has {n**2} tokens"
    return logged(process, "Error in preprocessing prompt inputs", error, time=clock(n)) + REFUSED


def unhandled(n):
    frames = traceback(f"KeyError: {n}", "run_asgi", "create_chat_completion")
    return FAILED + raw(API, f"ERROR:    Exception in ASGI application\n{frames}")


def alike(text, step=1 << 20):
    (off, portable, fast), skipped = reports(text.encode(), step=step)
    assert off == portable == fast
    return fast.runs[-1], skipped[-1] / text.count("\n")


@pytest.mark.parametrize("error", [too_long, unhandled])
@pytest.mark.parametrize("answered", [0, 3, 49])
def test_a_repeated_error_is_counted_without_being_parsed(error, answered):
    flood = "".join(ANSWERED * answered + error(n) for n in range(600))
    run, skipped = alike(start() + READY + ANSWERED * 500 + flood)
    assert (run.outcome, run.request_faults[0].count) == ("healthy", 600)
    assert skipped > 0.6


def test_a_crash_amid_repeated_errors_is_found():
    flood = "".join(ANSWERED * 5 + too_long(n) for n in range(300))
    run, _ = alike(start() + READY + flood + crash() + too_long(301) * 20)
    assert run.outcome == "runtime_crash"


def test_a_flood_of_one_error_does_not_push_out_the_others():
    others = "".join(
        logged(API, "Error in preprocessing prompt inputs", f"{name}Error: no", time="10:19:00")
        + ANSWERED
        for name in ("Key", "Type", "Index")
    )
    flood = "".join(ANSWERED + too_long(n) for n in range(400))
    run, _ = alike(start() + READY + flood + others + flood)
    assert [fault.count for fault in run.request_faults] == [800, 1, 1, 1]
    assert not run.notes


def test_one_error_in_two_containers_is_counted_for_each():
    def labelled(name, text):
        return "".join(f"{name}  | {line}\n" for line in text.splitlines())

    text = "".join(labelled(name, start() + READY) for name in ("vllm-1", "vllm-2"))
    text += "".join(
        labelled(f"vllm-{1 + (n % 3 > 0)}", ANSWERED * 4 + too_long(n)) for n in range(600)
    )
    (off, _, fast), _ = reports(text.encode())
    assert off == fast
    assert [run.request_faults[0].count for run in fast.runs] == [200, 400]


PIECES = [
    lambda n: ANSWERED * 30,
    lambda n: FAILED * 3,
    lambda n: FAILED.replace("POST /v1/completions", "GET /health"),
    lambda n: ANSWERED.replace("POST /v1/completions", "GET /health") * 20,
    lambda n: too_long(n) * 9,
    lambda n: too_long(n, "APIServer pid=2") * 9,
    lambda n: unhandled(n) * 9,
    lambda n: record(API, "Engine 000: Avg prompt throughput: 1.0 tokens/s", time=clock(n)),
    lambda n: STEP * 30,
    lambda n: crash(),
]


@settings(max_examples=40)
@given(
    pieces=st.lists(st.sampled_from(PIECES), max_size=14),
    wrap=st.sampled_from([str, coloured, ENVELOPES["compose"], ENVELOPES["cri"]]),
    step=st.integers(5_000, 200_000),
)
def test_any_mix_of_floods_is_alike_on_every_path(pieces, wrap, step):
    known = "".join(too_long(n) + unhandled(n) + ANSWERED * 8 for n in range(50))
    rest = "".join(piece(n) for n, piece in enumerate(pieces, 50))
    alike(wrap(start() + READY + known + rest), step)


def test_a_coloured_server_error_is_not_skipped():
    failed = 'INFO:     ::1:5 - "\x1b[1mPOST /v1/completions HTTP/1.1\x1b[0m" \x1b[91m500 Internal Server Error\x1b[0m\n'
    run, _ = alike(start() + READY + (ANSWERED * 500 + failed) * 3 + ANSWERED * 500)
    assert run.request_faults[0].count == 3


@pytest.mark.parametrize("flood", [NCCL, STEP], ids=["nccl", "trainer"])
@pytest.mark.parametrize("comes_first", [True, False])
def test_a_start_up_is_followed_again_after_a_flood(flood, comes_first):
    lines = flood * 30_000
    later = (
        record(ENGINE, "Starting to load model m...")
        + record(ENGINE, "Using FLASH_ATTN attention backend.")
        + record(ENGINE, "Model loading took 15.27 GiB memory and 9.1 seconds")
        + logged(ENGINE, "EngineCore failed to start.", OOM)
    )
    run, skipped = alike(lines + start() + later if comes_first else start() + lines + later)
    assert (run.root_cause.phase, run.memory.weights_gib) == ("profile", 15.27)
    assert skipped > 0.8


def test_a_start_that_ends_in_a_flood_is_judged_by_its_last_line():
    wait = record(ENGINE, "No available shared memory broadcast block found in 60 seconds.")
    quiet, flooded = (alike(start() + NCCL * n + wait)[0] for n in (0, 3 * limits.FOREIGN_LINES))
    assert quiet.stall.signature is not None
    assert flooded.stall.signature == quiet.stall.signature


def test_a_trainers_steps_are_skipped_but_still_show_that_vllm_lived():
    up = record(ENGINE, "a warning", "WARNING") + STEP * 5_000
    error = logged(ENGINE, "Something failed", "RuntimeError: no")
    assert alike(up + error)[0].outcome == "runtime_crash"
    run, skipped = alike(up + error + STEP * 5_000)
    assert run.outcome == "healthy"
    assert skipped > 0.5


@pytest.mark.parametrize("bar", ["Loading {}%|## ", "{}% ━━━╸", "Downloading {}.5 MB", "- step {}"])
def test_a_bar_of_any_layout_is_thinned_out(bar):
    drawn = [bar.format(n) for n in range(50_000)]
    line = "\r".join([*drawn[:300], "Killed", *drawn[300:]])
    kept = segments(line)
    assert (kept.count("Killed"), kept[-1]) == (1, drawn[-1])
    assert len(kept) < 200


def test_a_bar_keeps_the_name_from_which_it_returns():
    name, bar, other = "(Rollout pid=5) ", "Loading: 50%|# | 1/2", "(Worker pid=6) done: 100%"
    assert segments(f"{name}\r{bar}\r{other}") == [name + bar, other]


def test_an_error_glued_to_the_last_of_many_bars_is_found():
    text = (
        start() + "Loading 10%|## \r" * 5_000 + logged(ENGINE, "EngineCore failed to start.", OOM)
    )
    assert analyze_text(text).runs[-1].root_cause.category == "gpu-memory"


@given(st.lists(st.text("a1 é\ud800", max_size=3), max_size=5), st.lists(st.text("a12 é\ud800")))
def test_remembered_answers_are_those_of_a_plain_search(literals, lines):
    finder = Literals(literals)
    for line in lines:
        assert finder.found_in(line) == [literal for literal in literals if literal in line]


def test_answers_are_skipped_again_after_a_whole_block_without_one():
    idle = record(ENGINE, "a line that nothing knows", "DEBUG") * 40_000
    _, skipped = alike(start() + READY + idle + ANSWERED * 120_000 + crash())
    assert skipped > 0.85


def test_another_programs_time_stamps_end_the_search_for_the_order():
    training = "".join(
        f"2026-03-01 {clock(n // 3)},001 - trainer - INFO - step\n" for n in range(4_000)
    )
    _, skipped = alike(training + start() + logged(ENGINE, "EngineCore failed to start.", OOM))
    assert skipped > 0.2


def test_a_long_build_is_read_to_its_error():
    warnings = "      note: in instantiation of a template\n" * (3 * limits.FOREIGN_LINES)
    error = "      CMake Error at CMakeLists.txt:5 (message):\n        Cannot find CUDA\n"
    text = f"Building wheel for vllm (pyproject.toml) ... error\n{warnings}{error}{warnings}"
    run, _ = alike(text + "ERROR: Failed building wheel for vllm\n")
    assert "Cannot find CUDA" in run.root_cause.message


def test_a_command_after_a_flood_is_the_launch():
    failure = traceback(OOM, "<module>", "from_engine_args", "profile_run")
    run, _ = alike(NCCL * 9_000 + "vllm serve acme/m --seed 7\n" + failure)
    assert "--seed 7" in run.fixes[0].command


@pytest.mark.parametrize("line", [ANSWERED, "x" * 9_000 + "\n", "x\r"], ids=["short", "long", "cr"])
def test_a_file_is_read_whole_wherever_its_lines_end(tmp_path, line):
    content = line.encode() * (5 * limits.BLOCK_BYTES // len(line)) + b"end"
    (tmp_path / "log").write_bytes(content)
    chunks = list(read_chunks(tmp_path / "log"))
    assert b"".join(chunks) == content
    assert line != ANSWERED or all(chunk.endswith(b"\n") for chunk in chunks[:-1])


def chained(cause, n):
    text = (
        traceback(cause, "generate")
        + "\nThe above exception was the direct cause of the following exception:\n\n"
        + traceback("RuntimeError: generation failed", "create_completion")
    )
    lines = ["Error in completion stream generator.", *text.splitlines()]
    return "".join(record(API, line, "ERROR", clock(n), "serving.py:9") for line in lines) + FAILED


@pytest.mark.parametrize("tellings", [3, 30, 31, 400])
def test_one_telling_with_a_fatal_cause_is_not_lost_among_the_others(tellings):
    flood = "".join(chained("KeyError: 1", n) for n in range(tellings))
    run, _ = alike(start() + READY + flood + chained(OOM, 500) + chained("KeyError: 1", 501) * 40)
    assert (run.outcome, run.root_cause.category) == ("runtime_crash", "gpu-memory")


def test_each_start_counts_its_own_repeats():
    flood = "".join(ANSWERED * 20 + too_long(n) for n in range(150))
    text = start() + READY + flood + start("10:19:00") + READY + flood
    (off, _, fast), _ = reports(text.encode())
    assert off == fast
    assert [run.request_faults[0].count for run in fast.runs] == [150, 150]


def test_the_answer_above_a_traceback_is_no_part_of_it():
    error = raw(API, "ERROR:app:failed " + traceback("KeyError: 1", "run_asgi"))
    alike(
        start() + READY + (ANSWERED * 20 + FAILED + error) * 100 + (FAILED + error) * 100 + FAILED
    )


def test_errors_that_differ_by_a_uuid_are_one():
    ids = (UUID(int=n * 7**45 % 2**128) for n in range(1, 301))
    errors = (
        logged(API, "Error in preprocessing prompt inputs", f"KeyError: {each}") for each in ids
    )
    run, skipped = alike(
        start() + READY + "".join(ANSWERED * 9 + error for error in errors) + ANSWERED
    )
    assert [fault.count for fault in run.request_faults] == [300]
    assert skipped > 0.5


@pytest.mark.parametrize("path", list(CASES)[::4], ids=lambda path: path.stem)
def test_samples_after_a_flood_are_alike_on_every_path(path):
    (off, portable, fast), _ = reports(NCCL.encode() * 9_000 + path.read_bytes(), step=70_000)
    assert off == portable == fast


def test_a_start_up_of_endless_records_is_skipped_too():
    _, skipped = alike(start() + record(ENGINE, "a line that nothing knows", "DEBUG") * 60_000)
    assert skipped > 0.6


@pytest.mark.parametrize("drawn", [FAILED.strip(), "(Worker pid={}) Loading 10%|## "])
def test_answers_and_other_processes_bars_are_not_thinned_out(drawn):
    assert len(segments("\r".join(drawn.format(n % 4) for n in range(200)))) == 200


def test_a_crash_in_utf16_after_a_flood_in_utf8_is_found():
    wide = (crash() + ANSWERED.replace("200 OK", "404 Not Found") * 99).encode("utf-16-le")
    (off, portable, fast), skipped = reports((start() + READY + ANSWERED * 5_000).encode() + wide)
    assert off == portable == fast
    assert fast.outcome == "runtime_crash"
    assert min(skipped[1:]) > 4_000
