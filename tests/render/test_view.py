"""What a report says about its starts, containers, processes, time and memory."""

import pytest

from tests.logs import API, ENGINE, OOM, READY, SERVING, failed_start, logged, record, start
from tests.render import stories
from vllm_triage import analyze_text
from vllm_triage.model import Memory
from vllm_triage.render.html import render_part
from vllm_triage.render.html_timeline import timeline_of
from vllm_triage.render.view.blocks import Findings, Listing, row_line
from vllm_triage.render.view.compose import view_of
from vllm_triage.render.view.events import told_events
from vllm_triage.render.view.figures import memory_of, time_of


def view(log):
    return view_of(analyze_text(log))


def run_of(log):
    return analyze_text(log).leading_run


def sections(log, shape):
    return [section for section in view(log).sections if isinstance(section, shape)]


def test_each_start_is_listed_with_its_outcome_and_what_changed():
    _, listing = sections(stories.restarts(), Listing)
    assert listing.title == "4 starts in this log, 2 failed"
    assert [(row.name, row.status.status, *row.details) for row in listing.rows] == [
        ("start 1", "healthy"),
        ("start 2", "startup failed", "changed: --max-model-len from 4096 to 8192; dropped --enforce-eager"),
        ("start 3", "startup failed", "changed: vLLM from 0.20.1 to 0.23.0"),
        ("start 4", "not ready yet", "changed: added --max-num-seqs 4"),
    ]  # fmt: skip
    assert [row.earlier is not None for row in listing.rows] == [False, True, False, False]


def test_an_upgrade_shows_across_a_start_that_logged_no_version():
    log = failed_start() + "/bin/sh: 1: vllm: not found\n" + start("11:00:00", version="0.23.0")
    (listing,) = sections(log, Listing)
    assert [row.details for row in listing.rows] == [
        [],
        [],
        ["changed: vLLM from 0.20.1 to 0.23.0"],
    ]


def loop(count, arguments=lambda _: ""):
    times = (f"{10 + n // 60}:{n % 60:02}:00" for n in range(count))
    return "".join(failed_start(time=time, arguments=arguments(n)) for n, time in enumerate(times))


def test_in_a_long_loop_starts_that_are_alike_share_a_row():
    starts, causes = sections(loop(300, lambda n: ", 'seed': 1" * (n >= 20)), Listing)
    assert starts.title == "300 starts in this log, 300 failed"
    assert [(row.name, row.text[:9]) for row in starts.rows] == [
        ("starts 1 to 20", "no memory"),
        ("starts 21 to 200", "no memory"),
        ("starts 201 to 290", "left out"),
        ("starts 291 to 300", "no memory"),
    ]
    assert list(map(row_line, causes.rows)) == ["300 x: no memory is left for the KV cache"]


def test_of_many_different_starts_the_middle_is_said_to_be_left_out():
    rows = sections(loop(30, lambda n: f", 'seed': {n + 1}"), Listing)[0].rows
    assert [row_line(row) for row in rows if not row.status] == ["starts 4 to 21: left out"]
    assert (len(rows), rows[-1].name) == (13, "start 30")


def test_containers_are_named_and_are_no_starts():
    shown = view(stories.four_services())
    (listing,) = sections(stories.four_services(), Listing)
    assert listing.title == "4 instances in this log, 2 failed"
    assert [(row.name, row.status.status) for row in listing.rows] == [
        ("chat-1", "healthy"),
        ("code-1", "startup failed"),
        ("embed-1", "not ready yet"),
        ("rank-1", "startup failed"),
    ]
    assert shown.heading.facts == ["rank-1", "vLLM 0.20.1", "acme/m"]
    (other,) = sections(stories.four_services(), Findings)
    assert (other.title, bool(other.findings[0].advice)) == ("in code-1", True)


def test_a_container_counts_its_own_starts():
    log = stories.services(chat=SERVING, code=failed_start() + failed_start(time="10:05:00"))
    assert view(log).heading.facts[-1] == "start 2 of 2"
    assert sections(log, Listing)[1].title == "2 starts of code-1, 2 failed"


def test_the_first_command_is_in_sight_whichever_fix_has_it():
    advice = view(stories.worker_vanishes()).lead.advice
    assert advice[0].fix.command is None
    assert [each.shows_command for each in advice if each.fix.command] == [True]


def test_a_worker_that_others_report_dead_comes_first():
    run = run_of(stories.worker_vanishes())
    assert run.root_cause.processes == ["Worker_TP1"]
    steps = [(step.processes, step.action) for step in timeline_of(run).steps]
    assert steps == [
        (["Worker_TP1"], "died, and left no error"),
        (["EngineCore"], "reported a death"),
        (["APIServer"], "followed"),
    ]
    assert [told.label for told in told_events(run)] == ["first sign", "consequence"]
    assert view(stories.worker_vanishes()).lead.place[1] == "EngineCore (pid 70)"


def test_an_error_that_ray_raises_in_the_engine_is_its_workers():
    remote = f"ray.exceptions.RayTaskError(RuntimeError): ray::RayWorkerWrapper.execute_method()\n  File \"/venv/site-packages/vllm/mod.py\", line 1, in load_model\n    call()\n{OOM}"  # fmt: skip
    log = (
        start()
        + logged(ENGINE, "EngineCore failed to start.", remote, "run_engine_core")
        + logged("RayWorkerWrapper pid=9", "Error executing method 'load_model'.", OOM, "load_model")
    )  # fmt: skip
    assert run_of(log).root_cause.processes == ["RayWorkerWrapper", "EngineCore"]


def test_each_marker_opens_its_own_workers_traceback():
    run = run_of(stories.workers_fail(4))
    timeline = timeline_of(run)
    markers = [marker for step in timeline.steps for marker in step.markers]
    assert len(markers) == 6
    assert all(timeline.lanes[row].process.label == run.events[e].process for row, e in markers)


def test_each_worker_keeps_its_whole_error():
    error = f"ValueError: No valid attention backend {'x' * 900} the useful part"
    events = run_of(stories.workers_fail(2, error)).events
    assert [event.text[event.marked] for event in events[:2]] == [error, error]


def test_of_too_many_tracebacks_repeats_go_and_that_is_said():
    report = analyze_text(stories.workers_fail(64))
    run = report.leading_run
    assert [event.process for event in run.events[-2:]] == ["EngineCore", "APIServer"]
    assert (len(run.events), run.events_left_out) == (48, 18)
    assert "18 more tracebacks did not fit" in render_part("evidence", view_of(report))


def test_an_error_that_fails_requests_is_not_called_harmless():
    labels = {told.label for told in told_events(run_of(stories.requests_fail()))}
    assert labels == {"failed a request"}


SIZED = record(ENGINE, "GPU KV cache size: 1,000 tokens", time="10:00:10")
LOADED = record(ENGINE, "init engine (profile, create kv cache, warmup model) took 110 s", time="10:02:00")  # fmt: skip


@pytest.mark.parametrize(
    ("line", "time", "booked"),
    [
        ("Graph capturing finished in 109 secs, took 0.47 GiB", "10:02:00", ["1 min 50 s"]),
        ("Warming up FlashInfer attention.", "10:00:20", ["10 s", "1 min 40 s"]),
        ("Capturing cudagraphs for decoding. This may lead to", "10:00:20", ["10 s", "1 min 40 s"]),
        ("Cudagraph is disabled under eager mode", "10:02:00", ["1 min 50 s"]),
    ],
)
def test_warm_up_is_not_booked_as_cache_setup(line, time, booked):
    run = run_of(start() + SIZED + record(ENGINE, line, time=time) + LOADED + READY)
    figures = time_of(run).figures[1:]
    assert [figure.value for figure in figures] == booked
    assert figures[-1].name == "warm-up and capture"


def test_a_warm_up_before_the_cache_is_no_capture():
    log = start() + record(API, "Warming up chat template processing...")
    assert run_of(log).phase == "weights"


@pytest.mark.parametrize(
    ("memory", "shares"),
    [
        (Memory(total_gib=20, weights_gib=10, kv_cache_gib=5), [0.5, 0.25, 0.25]),
        (Memory(weights_gib=3, kv_cache_gib=1), [0.75, 0.25]),
        (Memory(total_gib=20, weights_gib=15, kv_cache_gib=-2), [0.75, 0, 0.25]),
        (Memory(weights_gib=-0.2, kv_cache_gib=1), [1]),
        (Memory(weights_gib=1, graphs_gib=4, kv_cache_tokens=9), [None, None, None]),
        (Memory(total_gib=20), []),
    ],
)
def test_a_share_of_memory_is_given_only_where_the_whole_is_known(memory, shares):
    assert [figure.share for figure in memory_of(memory).figures] == shares


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("Memory profiling results: total_gpu_memory=44.42GiB non_torch_memory=0.73GiB kv_cache_size=30.55GiB gpu_memory_utilization=0.90", "30.55 GiB"),
        ("GPU KV cache size: 127,664 tokens", "127,664 tokens"),
        ("# GPU blocks: 7351, # CPU blocks: 2048", "7,351 blocks"),
    ],
)  # fmt: skip
def test_the_cache_is_among_the_figures_however_it_is_logged(line, value):
    figures = memory_of(run_of(start() + record(ENGINE, line) + READY).memory).figures
    assert [figure.value for figure in figures if figure.name == "KV cache"] == [value]
