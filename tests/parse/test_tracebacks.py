import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.logs import (
    API,
    DURING,
    ENGINE,
    NO_CACHE,
    OOM,
    WRAPPER,
    cause,
    last_run,
    logged,
    raw,
    record,
    start,
    traceback,
)
from vllm_triage.parse.parser import LogParser

PREFIXES = [
    "(APIServer pid={}) ", "(EngineCore_DP1 pid={}) ", "(Worker_DP0_PP1_TP3_EP7 pid={}) ",
    "(VllmWorker rank=2 pid={}) ", "(VllmWorkerProcess pid={}) ", "(VllmWorker PP0_TP1 pid={}) ",
    "(RayWorkerWrapper pid={}, ip=10.0.0.2) ", "(EngineCore_0 pid=1) (RayWorkerWrapper pid={}) ",
    "(Worker pid={0}) (Worker_TP0 pid={0}) ",
]  # fmt: skip
HEADERS = ["", "ERROR 03-02 10:00:00 [core.py:9] ", "ERROR 03-02 10:00:00 core.py:9] "]
DIRECT = "\nThe above exception was the direct cause of the following exception:\n\n"

words = st.text("abcdefgh", min_size=1, max_size=8)
links = st.tuples(
    st.lists(words, min_size=1, max_size=5),
    st.sampled_from(["ValueError", "torch.OutOfMemoryError", "zmq.error.Again", "Exception"]),
    st.lists(words.map("text {}".format), min_size=1, max_size=3),
)
writers = st.tuples(
    st.sampled_from(PREFIXES), st.sampled_from(HEADERS), st.lists(links, min_size=1, max_size=3)
)


def incidents_of(lines):
    """Of every run, since front ends that write at once are servers of their own."""
    ended = []
    parser = LogParser("-", ended.append, live=True)
    parser.feed(lines, 1)
    parser.finish()
    return [incident for run in ended + parser.current_runs() for incident in run.all_incidents()]


@settings(max_examples=120)
@given(st.lists(writers, min_size=1, max_size=5), st.randoms(use_true_random=False))
def test_any_interleaving_parses_back_into_the_originals(processes, random):
    queues = []
    for pid, (prefix, header, chain) in enumerate(processes, 100):
        text = DURING.join(
            traceback(f"{name}: " + "\n".join(message), *functions)
            for functions, name, message in chain
        )
        queues.append([prefix.format(pid) + header + line for line in text.splitlines()])
    lines = []
    while queues := [queue for queue in queues if queue]:
        lines.append(random.choice(queues).pop(0))
    parsed = {
        incident.process.pid: [
            (
                [line.rpartition(" in ")[2] for line in link.frame_lines[::2]],
                link.type,
                link.message_lines,
            )
            for link in incident.links
        ]
        for incident in incidents_of(lines)
    }
    assert parsed == {pid: chain for pid, (_, _, chain) in enumerate(processes, 100)}


@pytest.mark.parametrize("child", PREFIXES[1:])
def test_a_second_server_does_not_cut_a_childs_traceback_in_two(child):
    head, *rest = (child.format(7) + line for line in traceback(NO_CACHE, "load").splitlines())
    first, *others = (record(f"APIServer pid={5 + n % 2}", f"Step {n}").rstrip() for n in range(4))
    [incident] = incidents_of([first, head, *others[:2], *rest, others[2]])
    assert (len(incident.links[0].frame_lines), incident.links[0].type) == (2, "ValueError")


def test_a_renamed_worker_stays_one_process():
    text = (
        start()
        + record("Worker pid=9", "hello")
        + logged("Worker_TP1 pid=9", "WorkerProc failed to start.", OOM)
    )
    assert [(p.name, p.state) for p in last_run(text).processes if p.pid == 9] == [
        ("Worker_TP1", "failed")
    ]


def test_equal_pids_on_two_hosts_are_two_processes():
    workers = [f"RayWorkerWrapper pid=9, ip=10.0.0.{n}" for n in (1, 2)]
    text = start() + "".join(
        logged(worker, "Error executing method 'load_model'.", OOM) for worker in workers
    )
    assert len(cause(text).processes) == 2


def test_a_line_after_colliding_prefixes_goes_to_the_other_process():
    head, frame, statement, error = traceback("KeyError: 1").splitlines()
    a, b = "(Worker_TP0 pid=1) ", "(Worker_TP1 pid=2) "
    lines = [
        a + head,
        b + head,
        a + b + frame,
        frame,
        a + statement,
        b + statement,
        a + error,
        b + error,
    ]
    assert [incident.links[0].frame_lines for incident in incidents_of(lines)] == [
        [frame, statement]
    ] * 2


def test_bare_tracebacks_are_attributed_by_their_frames():
    text = (
        start()
        + "Process EngineCore:\n"
        + traceback(NO_CACHE, "_bootstrap")
        + traceback(WRAPPER, "<module>")
    )
    assert [(e.role, e.process) for e in last_run(text).events] == [
        ("root", "EngineCore"),
        ("echo", "APIServer"),
    ]


def test_a_record_glued_to_a_progress_bar_is_read():
    text = (
        start()
        + "\rLoading:  40%|##  | 2/5 [00:19<00:27, 9.31s/it]"
        + logged(ENGINE, "EngineCore failed to start.", OOM)
    )
    assert last_run(text).events[0].text[0] == "EngineCore failed to start."


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        (
            traceback("KeyError: 'x'") + DURING + traceback("ValueError: x is no layer"),
            "ValueError: x is no layer",
        ),
        (
            traceback("OSError: odd disk") + DIRECT + traceback("RuntimeError: see above"),
            "OSError: odd disk",
        ),
        (
            traceback("asyncio.exceptions.CancelledError") + DURING + traceback("TypeError: odd"),
            "TypeError: odd",
        ),
        (traceback("TypeError: odd") + DIRECT + traceback(WRAPPER), "TypeError: odd"),
        (
            traceback("RuntimeError: Error raised in subprocess:\n" + traceback("TypeError: odd")),
            "TypeError: odd",
        ),
        (
            traceback(
                'ray.exceptions.RayTaskError(TypeError): ray::f() (pid=3)\n  File "/w.py", line 1, in f\nTypeError: odd'
            ),
            "TypeError: odd",
        ),
    ],
)
def test_a_chain_is_followed_to_its_informative_end(chain, message):
    assert cause(start() + raw(ENGINE, chain)).message.partition("\n")[0] == message


def test_an_exception_group_gives_its_member():
    text = start() + raw(
        API,
        """\
  + Exception Group Traceback (most recent call last):
  |   File "/venv/site-packages/vllm/entrypoints/cli/main.py", line 9, in <module>
  |     main()
  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File "/venv/site-packages/vllm/mod.py", line 3, in load
    |     raise ValueError(
    | ValueError: No available memory for the cache blocks.
    +------------------------------------
""",
    )
    assert (cause(text).message, cause(text).location) == (NO_CACHE, "load (vllm/mod.py:3)")


def test_a_notebook_traceback_is_read():
    text = """\
---------------------------------------------------------------------------
OutOfMemoryError                          Traceback (most recent call last)
Cell In[3], line 1
----> 1 llm = LLM("acme/m")

File /venv/site-packages/vllm/worker/worker.py:183, in Worker.load_model(self)
    182 with context:
--> 183     self.model_runner.load_model()

OutOfMemoryError: CUDA out of memory. Tried to allocate 1.00 GiB.
"""
    found = cause(text)
    assert (found.phase, found.line, found.location) == (
        "weights",
        10,
        "load_model (vllm/worker/worker.py:183)",
    )


def test_a_rich_traceback_is_read():
    text = (
        start()
        + """\
╭──── Traceback (most recent call last) ─────╮
│ /venv/lib/site-packages/vllm/worker/worker │
│ .py:183 in load_model                      │
│                                            │
│ ❱ 183 │   │   self.runner.load_model()     │
╰────────────────────────────────────────────╯
ValueError: No available memory for the
cache blocks.
"""
    )
    found = cause(text)
    assert (found.signature, found.location) == (
        "no-memory-for-kv-cache",
        "load_model (vllm/worker/worker.py:183)",
    )


def test_an_unknown_loggers_margin_is_removed():
    lines = traceback(NO_CACHE).splitlines()
    assert (
        cause(
            start() + "".join(f"app 10:00:0{n} > {line}\n" for n, line in enumerate(lines))
        ).message
        == NO_CACHE
    )


def test_a_traceback_without_its_top_still_counts():
    assert cause(traceback(NO_CACHE).partition("\n")[2]).signature == "no-memory-for-kv-cache"


def test_a_traceback_without_its_exception_is_not_guessed_at():
    found = cause(start() + raw(ENGINE, traceback("", "run_engine_core", "load_model")))
    assert (found.category, found.signature) == ("missing-root", "traceback-cut-short")


def test_an_exception_without_text_shows_its_statement():
    assert (
        cause(start() + raw(ENGINE, traceback("AssertionError"))).message
        == "AssertionError: call()"
    )


def test_a_statement_without_indentation_is_no_exception():
    text = start() + traceback("TypeError: odd", "a", "b").replace(
        "    call()", "Loader.run(self)"
    ).replace("  File", "File")
    assert cause(text).message == "TypeError: odd"


def test_a_message_is_cut_at_two_thousand_characters():
    assert (
        len(
            cause(
                start() + raw(ENGINE, traceback("TypeError: " + "odd words\n" * 100 + "x" * 3000))
            ).message
        )
        == 2000
    )


@pytest.mark.parametrize("margin", ["", "2026-03-02 10:00:00,123 - vllm.registry - ERROR - "])
def test_a_childs_chain_in_a_failed_inspection_ends_no_run_without_vllms_header(margin):
    missing = "ImportError: cannot import name 'b' from 'a'"
    text = (
        f"{margin}Error in inspecting model architecture 'AcmeForCausalLM'\n"
        + traceback("RuntimeError: Error raised in subprocess:", "_try_inspect_model_cls")
        + traceback(missing, "<module>", package="a")
        + DURING
        + traceback(missing, "_run_module_as_main", "<module>")
        + "\n"
        + traceback(
            "ValueError: Model architectures ['AcmeForCausalLM'] failed to be inspected.",
            "<module>",
        )
    )
    assert cause(text).message == missing
