import pytest

from tests.disguises import ENVELOPES
from tests.logs import (
    ANSWERED,
    API,
    ENGINE,
    OOM,
    READY,
    crash,
    failed_start,
    last_run,
    outcomes,
    record,
    sample,
    start,
    traceback,
)
from vllm_triage import analyze_text


def test_a_restart_loop_is_counted_by_cause_and_shows_what_changed():
    report = analyze_text(
        failed_start(time="10:00:00")
        + failed_start(time="10:01:00")
        + failed_start(OOM, "10:02:00", ", 'max_model_len': 512")
        + start("10:03:00")
    )
    assert (report.outcome, report.failed_runs, report.total_runs) == ("incomplete", 3, 4)
    assert [failure.count for failure in report.failures] == [2, 1]
    assert [run.changed_arguments for run in report.runs] == [
        {},
        {},
        {"--max-model-len": "512"},
        {"--max-model-len": None},
    ]
    assert report.leading_run.number == 3


def test_facts_do_not_carry_over():
    report = analyze_text(
        start()
        + record(ENGINE, "Model loading took 9.00 GiB memory")
        + start("10:05:00", version="0.21.0")
    )
    assert [(r.environment.vllm_version, r.memory.weights_gib) for r in report.runs] == [
        ("0.20.1", 9),
        ("0.21.0", None),
    ]


@pytest.mark.parametrize(
    "name",
    ["restart-loop-then-healthy", "no-gpu-driver", "kv-cache-too-small", "healthy-offline-script"],
)
def test_a_second_paste_is_not_a_second_run(name):
    assert outcomes(sample(name) * 2) == outcomes(sample(name))


def test_a_launchers_error_after_a_death_opens_a_run():
    text = failed_start() + "vllm: error: unrecognized arguments: --nope\n"
    assert [run.root_cause.category for run in analyze_text(text).runs] == [
        "gpu-memory",
        "configuration",
    ]


def test_a_loop_of_import_errors_is_several_runs():
    assert (
        outcomes(traceback("ImportError: no", "<module>", "<module>") * 3)
        == ["startup_failure"] * 3
    )


def test_a_wrapper_scripts_traceback_is_no_new_run():
    assert (
        last_run(
            failed_start() + traceback("RuntimeError: gave up", "<module>", package="app")
        ).root_cause.category
        == "gpu-memory"
    )


def test_data_parallel_engines_are_one_run():
    engines = "".join(
        record(
            f"EngineCore_DP{n} pid={n + 80}",
            "Initializing a V1 LLM engine (v0.20.1) with config: model='m'",
        )
        for n in range(4)
    )
    assert outcomes(start() + engines + READY) == ["healthy"]


def test_a_clients_platform_line_after_the_server_stopped_is_no_run():
    text = (
        start()
        + READY
        + "INFO:     Application shutdown complete.\n"
        + record("", "Automatically detected platform cuda.", time="10:09:00")
    )
    assert outcomes(text) == ["healthy"]


def test_containers_of_one_stream_are_apart_and_the_failed_one_is_last():
    broken, fine = failed_start().splitlines(), (start() + READY + ANSWERED * 20).splitlines()
    text = "".join(
        "".join(
            f"{name}  | {line}\n"
            for name, lines in (("a-1", broken), ("b-1", fine))
            for line in lines[n : n + 1]
        )
        + "web-1  | KeyError: 'not ours'\n"
        for n in range(len(fine))
    )
    assert [(r.container, r.outcome) for r in analyze_text(text).runs] == [
        ("b-1", "healthy"),
        ("a-1", "startup_failure"),
    ]


def test_a_pasted_command_and_machine_are_read():
    environment = last_run(sample("no-kernel-image")).environment
    assert (environment.gpu_name, environment.compute_capability) == (
        "NVIDIA GeForce RTX 5080",
        "12.0",
    )
    assert (
        environment.driver_version,
        environment.driver_cuda_version,
        environment.gpu_memory_gib,
    ) == ("570.144", "12.8", 15.92)
    pasted = "me@box:~$ A=1 vllm serve acme/m \\\n  --port 9000\n"
    assert (
        last_run(pasted + failed_start(arguments=", 'port': 9000")).environment.command
        == "A=1 vllm serve acme/m --port 9000"
    )


def test_collect_env_output_is_read_after_the_log_too():
    pasted = "PyTorch version              : 2.8.0+cu128\nGPU 0: Tesla T4\nNvidia driver version : 535.1\n[pip3] transformers==4.57.1\n"
    environment = last_run(failed_start() + "```\n" + pasted).environment
    assert (environment.compute_capability, environment.driver_version) == ("7.5", "535.1")
    assert environment.libraries == {"torch": "2.8.0+cu128", "transformers": "4.57.1"}


@pytest.mark.parametrize(
    ("envelope", "form"), [("compose", "yaml"), ("cri", "yaml"), ("journald", "shell")]
)
def test_the_envelope_decides_the_commands_form(envelope, form):
    assert (
        last_run(ENVELOPES[envelope](sample("context-too-long-for-gpu"))).fixes[0].command_format
        == form
    )


def test_phases_and_memory_of_a_healthy_start():
    run = last_run(sample("healthy-then-ctrl-c"))
    assert [span.phase for span in run.phases][:4] == ["config", "engine", "device", "weights"]
    assert sum(span.seconds for span in run.phases[:-1]) == run.startup_seconds > 0
    assert run.memory.kv_cache_tokens > run.memory.max_model_len == 512


def test_time_runs_on_over_new_year():
    text = (start("23:59:50") + READY).replace("03-02", "12-31") + crash(time="00:00:10").replace(
        "03-02", "01-01"
    )
    assert last_run(text).root_cause.seconds == 20


def test_preemptions_in_a_statistics_line_are_a_slowdown():
    line = record(
        API,
        "Engine 000: Avg prompt throughput: 1.0 tokens/s, Running: 9 reqs, Preemptions: 4, GPU KV cache usage: 99.9%",
    )
    assert [found.signature for found in last_run(start() + READY + line).slowdowns] == [
        "requests-preempted"
    ]
