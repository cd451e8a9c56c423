"""Servers are told apart by names in no known format, and one server is not split by them."""

import json
from itertools import zip_longest

import pytest

from tests.disguises import ENVELOPES, lines_of
from tests.logs import ANSWERED, API, OOM, READY, crash, failed_start, record, start, traceback
from tests.repair.test_replicas import SERVING, outcomes
from vllm_triage import analyze_text
from vllm_triage.session import Session

CRASHED = SERVING + crash()
TIME = "2026-03-02T10:00:00Z"
SIGNED = {
    "kubetail": lambda name, line: f"[{name}] {line}",
    "kubetail-with-container": lambda name, line: f"[{name} server] {line}",
    "pdsh": lambda name, line: f"{name}: {line}",
    "honcho": lambda name, line: f"10:00:00 {name} | {line}",
    "grep-with-file": lambda name, line: f"logs/{name}.log:{line}",
    "journald-without-host": lambda name, line: f"Mar 02 10:00:00 {name}[42]: {line}",
    "python-logging": lambda name, line: f"2026-03-02 10:00:00,123 - {name} - INFO - {line}",
    "in-a-container": lambda name, line: f"{TIME} gpu-1 start.sh[42]: [{name}] {line}",
    "loki-instance": lambda name, line: f'{TIME} {{instance="{name}", job="llm"}} {line}',
    "cloud-run": lambda name, line: json.dumps({"textPayload": line, "labels": {"instanceId": name}}),
    "elastic": lambda name, line: json.dumps({"message": line, "kubernetes": {"pod": {"name": name}}}),
}  # fmt: skip
HEADINGS = [
    "==> logs/{}.log <==",
    "==== START logs for container server of pod prod/{} ====",
    "$ kubectl -n prod logs --tail 50 {} -c server",
    "ann@gpu1:~$ sudo docker logs -f {} 2>&1",
]
each_form = pytest.mark.parametrize("form", SIGNED)


def signed(form, name, text):
    return "".join(SIGNED[form](name, line) + "\n" for line in lines_of(text))


A_DIED = [("llm-b", "healthy"), ("llm-a", "runtime_crash")]


@each_form
@pytest.mark.parametrize("answers", [0, 500], ids=["read-ahead", "late"])
def test_a_second_server_is_no_restart_of_a_dead_one(form, answers):
    dead = SERVING + ANSWERED * answers + crash()
    other = start("11:00:00") + READY
    assert outcomes(signed(form, "llm-a", dead) + signed(form, "llm-b", other)) == A_DIED


@each_form
def test_a_server_may_die_before_its_front_end_speaks(form):
    dead = traceback("ImportError: libcuda.so.1", "<module>", "<module>")
    text = signed(form, "llm-a", dead) + signed(form, "llm-b", SERVING)
    assert outcomes(text) == [("llm-b", "healthy"), ("llm-a", "startup_failure")]


@each_form
def test_their_lines_may_take_turns(form):
    logs = signed(form, "llm-b", SERVING + ANSWERED * 50), signed(form, "llm-a", CRASHED)
    turns = zip_longest(*(log.splitlines(keepends=True) for log in logs), fillvalue="")
    assert outcomes("".join(map("".join, turns))) == A_DIED


@each_form
def test_anothers_answers_do_not_save_the_first_in_an_excerpt(form):
    last_word = traceback(OOM, "execute_model")
    text = signed(form, "llm-a", ANSWERED * 3) + signed(form, "llm-b", ANSWERED * 3)
    text += signed(form, "llm-a", last_word) + signed(form, "llm-b", ANSWERED * 3)
    assert analyze_text(text).outcome == "runtime_crash"


@each_form
def test_a_restart_under_one_name_is_a_restart(form):
    text = signed(form, "llm-a", failed_start() + start("11:00:00") + READY)
    assert outcomes(text) == [(None, "startup_failure"), (None, "healthy")]


@pytest.mark.parametrize(
    "names",
    [
        ("attempt 1", "attempt 2"),
        ("try-1", "try-2"),
        ("llm E", "llm I"),
        ("Thread-1 (relay)", "Thread-3 (relay)"),
        ("llm, pid=41", "llm, pid=97"),
        ("W-41-model-stdout", "W-97-model-stdout"),
        ("llm-2026-03-01", "llm-2026-03-02"),
        ("Mar 31 llm 12.5s", "Apr 01 llm 3s"),
    ],
)
def test_what_changes_with_a_restart_is_no_name(names):
    text = signed("kubetail", names[0], failed_start())
    text += signed("kubetail", names[1], start("11:00:00") + READY)
    assert outcomes(text) == [(None, "startup_failure"), (None, "healthy")]


def test_an_id_that_is_new_on_each_line_is_no_name():
    text = "".join(f"[abcdef{n:04}] {line}\n" for n, line in enumerate(lines_of(CRASHED)))
    assert outcomes(text) == [(None, "runtime_crash")]


@pytest.mark.parametrize("envelope", [str, ENVELOPES["docker-timestamps"]], ids=["bare", "timed"])
@pytest.mark.parametrize("printed", ["Testing {}... ", "+ docker logs {}\n"])
def test_what_a_script_prints_between_a_servers_lines_is_no_name(envelope, printed):
    said = record(API, "Added request cmpl-1.")
    text = "".join((printed.format(name) + said) * 3 for name in ("chat", "tools"))
    assert outcomes(envelope(SERVING + text + crash())) == [(None, "runtime_crash")]


@pytest.mark.parametrize("other", ["node-2", "stderr"])
def test_a_name_without_a_front_end_is_part_of_the_run(other):
    text = signed("pdsh", "node-1", start()) + signed("pdsh", other, traceback(OOM, "load_model"))
    assert outcomes(text) == [(None, "startup_failure")]


@pytest.mark.parametrize("heading", HEADINGS)
def test_a_heading_names_the_lines_below_it(heading):
    text = f"{heading.format('llm-a')}\n{CRASHED}\n{heading.format('llm-b')}\n{SERVING}"
    assert outcomes(text) == A_DIED


@pytest.mark.parametrize(
    "files", [("llm.out", "llm.err"), ("llm.log.1", "llm.log"), ("llm.o12", "llm.e12")]
)
def test_one_servers_files_are_one_log(files):
    text = f"==> {files[0]} <==\n{SERVING}\n==> {files[1]} <==\n{ANSWERED}{crash()}"
    assert outcomes(text) == [(None, "runtime_crash")]


@pytest.mark.parametrize(
    "sign",
    [
        lambda name, text: signed("kubetail", name, text),
        lambda name, text: f"==> {name}.log <==\n{text}",
    ],
    ids=["before", "above"],
)
@pytest.mark.parametrize(("later", "outcome"), [("llm-a", "healthy"), ("llm-b", "runtime_crash")])
def test_skipping_keeps_each_servers_last_answer(sign, later, outcome):
    text = sign("llm-a", SERVING + ANSWERED * 900) + sign("llm-b", SERVING)
    text += sign("llm-a", f"{OOM}\n") + sign("llm-b", ANSWERED * 900)
    text += sign(later, ANSWERED) + sign("llm-b", ANSWERED * 900)
    sessions = [Session(skipping=mode) for mode in ("off", "portable")]
    for session in sessions:
        session.feed(text.encode())
    assert [session.finish().outcome for session in sessions] == [outcome] * 2
    assert sessions[1].skipped_lines > 1_000
