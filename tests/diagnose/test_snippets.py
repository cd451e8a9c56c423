"""A few lines that someone cut from a log, and that need not name vLLM."""

import re

import pytest

from tests.logs import OOM, cause, last_run, traceback
from vllm_triage import analyze_text
from vllm_triage.session import Session

NO_RUNTIME = (
    "ImportError: libcudart.so.13: cannot open shared object file: No such file or directory"
)
OLD_ARCH = (
    'File ".../flashinfer/jit/core.py", line 108, in check_cuda_arch\n'
    "RuntimeError: FlashInfer requires GPUs with sm75 or higher\n"
)


@pytest.mark.parametrize(
    ("text", "category"),
    [
        (OOM, "gpu-memory"),
        (NO_RUNTIME, "installation"),
        (NO_RUNTIME.removeprefix("ImportError: "), "installation"),
        ("fatal error: Python.h: No such file or directory", "compilation"),
    ],
)
def test_a_known_error_alone_is_diagnosed_and_said_to_be_unattributed(text, category):
    run = last_run(text)
    assert (run.outcome, run.root_cause.category) == ("startup_failure", category)
    assert run.notes[0].startswith("Nothing in this text shows")


def test_dots_stand_for_the_way_to_a_package():
    assert cause(OLD_ARCH).package == "flashinfer"


@pytest.mark.parametrize(
    "text",
    [
        "OddError: unlucky\n",
        "Killed\n",
        "KeyboardInterrupt\n",
        f"UserWarning: {NO_RUNTIME}\n",
        "epoch 1: loss 0.3\n" * 30 + OOM,
        f'Traceback (most recent call last):\n  File "train.py", line 5, in <module>\n{OOM}\n',
    ],
    ids=["unknown", "an ending", "Ctrl-C", "a warning", "a long log", "a script's own"],
)
def test_other_texts_are_still_not_vllms(text):
    assert analyze_text(text).outcome == "unrecognized"


@pytest.mark.parametrize("how", ["is_found", "live"])
def test_lines_that_nobody_chose_must_name_vllm(how):
    session = Session(**{how: True})
    session.feed(f"{OOM}\n".encode())
    assert session.finish().outcome == "unrecognized"


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ('raise RuntimeError("No luck, it\'s over")', "RuntimeError: No luck, it's over"),
        ('raise RuntimeError(f"No luck in {place}")', "traceback-cut-short"),
        ('raise RuntimeError("No luck in " + place + ".")', "traceback-cut-short"),
    ],
)
def test_a_cut_tracebacks_last_statement_may_hold_its_error(statement, expected):
    found = cause(traceback("", "load_model").replace("call()", statement))
    assert expected in (found.message, found.signature)


def test_quotes_that_a_forum_curled_hide_neither_frames_nor_the_error():
    error = "ModuleNotFoundError: No module named 'vllm._C'"
    log = traceback(error, "<module>", "from_engine_args")
    curled = re.sub(r'"(.*)"', "\u201c\\1\u201d", re.sub(r"'(.*)'", "\u2018\\1\u2019", log))
    plain, found = cause(log), cause(curled)
    assert (found.signature, found.location) == (plain.signature, plain.location)
    assert "\u2018vllm._C\u2019" in found.message
