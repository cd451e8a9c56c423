"""Pods, units and log streams in one file are told apart."""

import json

import pytest

from tests.disguises import ENVELOPES, MARGINS, STORES, entries_of
from tests.logs import ANSWERED, NO_CACHE, READY, cause, crash, failed_start, start, traceback
from vllm_triage import analyze_text
from vllm_triage.session import Session

SERVING = start() + READY + ANSWERED * 20
each_store = pytest.mark.parametrize("store", STORES)


def mixed(store, logs, order=1):
    entries = [entry for pod, text in logs.items() for entry in entries_of(text, pod)]
    return STORES[store](sorted(entries, key=lambda entry: entry.time)[::order])


def outcomes(text):
    return [(run.container, run.outcome) for run in analyze_text(text).runs]


@each_store
@pytest.mark.parametrize("order", [1, -1])
def test_each_replica_has_its_own_verdict(store, order):
    text = mixed(store, {"llm-a": failed_start(), "llm-b": SERVING}, order)
    assert outcomes(text) == [("llm-b", "healthy"), ("llm-a", "startup_failure")]


@each_store
def test_another_programs_error_does_not_kill_the_run(store):
    other = "starting\n" * 9 + traceback("KeyError: 1", "<module>", package="web") + "Killed\n"
    assert outcomes(mixed(store, {"llm-a": start(), "web-0": other})) == [(None, "incomplete")]


@each_store
def test_another_programs_answers_do_not_save_the_run(store):
    other = "starting\n" * 30 + (READY + ANSWERED * 9).replace("(APIServer pid=1) ", "")
    text = mixed(store, {"llm-a": failed_start(), "web-0": other})
    assert outcomes(text) == [(None, "startup_failure")]


def test_a_units_children_and_restarts_are_one_replica():
    lines = (failed_start() + start("11:00:00") + READY).splitlines()
    text = "".join(f"Mar 02 10:00:00 gpu-1 vllm[{n}]: {line}\n" for n, line in enumerate(lines))
    assert outcomes(text) == [(None, "startup_failure"), (None, "healthy")]


def test_one_unit_on_two_hosts_is_two_replicas():
    unit = ENVELOPES["journald"]
    text = unit(failed_start()) + unit(SERVING).replace("gpu-1", "gpu-2")
    assert outcomes(text) == [("gpu-2", "healthy"), ("gpu-1", "startup_failure")]


EXITED = "vllm.service: Main process exited, code=killed, status=9/KILL"


@pytest.mark.parametrize(
    "text",
    [
        ENVELOPES["journald"](SERVING) + f"Mar 02 10:00:00 gpu-1 systemd[1]: {EXITED}\n",
        ENVELOPES["journald-json-bytes"](SERVING)
        + json.dumps(
            {"SYSLOG_IDENTIFIER": "systemd", "_SYSTEMD_UNIT": "init.scope", "MESSAGE": EXITED}
        ),
    ],
    ids=["text", "json"],
)
def test_systemd_speaks_of_the_unit(text):
    assert outcomes(text) == [(None, "runtime_crash")]


def test_compose_under_systemd_keeps_its_own_labels():
    text = ENVELOPES["compose"](SERVING) + "vllm-1 exited with code 137\n"
    assert outcomes(ENVELOPES["journald"](text)) == [("vllm-1", "runtime_crash")]


@pytest.mark.parametrize("envelope", ["compose", "pm2"])
def test_a_label_marks_the_lines_of_a_flattened_log(envelope):
    assert cause(ENVELOPES[envelope](failed_start()).replace("\n", " ")).message == NO_CACHE


def test_sterns_notices_name_pods_without_a_hyphen():
    text = "+ one › server\n+ two › server\n" + mixed(
        "stern", {"one": failed_start(), "two": SERVING}
    )
    assert outcomes(text + "- one › server\n") == [("two", "healthy"), ("one", "startup_failure")]


def test_a_command_beside_sterns_output_is_no_pod():
    text = "vllm serve acme/m --port 9\n" + MARGINS["stern"](failed_start(arguments=", 'port': 9"))
    assert "--port 9" in analyze_text(text).runs[-1].environment.command


def test_stern_is_understood_from_its_first_line_when_followed():
    session = Session(live=True)
    session.feed(mixed("stern", {"llm-a": failed_start(), "llm-b": SERVING}).encode())
    assert [run.container for run in session.snapshot().runs] == ["llm-b", "llm-a"]


@pytest.mark.parametrize("store", ["journald", "journald-json", "stern", "logcli", "aws-logs-tail"])
def test_skipping_changes_no_replicas_verdict(store):
    logs = {"llm-a": SERVING + ANSWERED * 900 + crash(), "llm-b": SERVING + ANSWERED * 2_000}
    sessions = [Session(skipping=mode) for mode in ("off", "portable")]
    for session in sessions:
        session.feed(mixed(store, logs).encode())
    assert sessions[0].finish() == sessions[1].finish()
    assert sessions[1].skipped_lines > 1_000
