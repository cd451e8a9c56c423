"""A script's last error, as other printers than Python's own hook write it."""

import io
import logging

import pytest
from rich.console import Console
from rich.logging import RichHandler

from tests.logs import NO_CACHE, OFFLINE, cause, last_run, stack

ERROR = "RuntimeError: bad shape"
FRAMES = ("/w/job.py main", "vllm/entrypoints/llm.py generate", "vllm/engine/llm_engine.py step")
IN_GENERATE = stack(ERROR, *FRAMES)


def through_rich(message, width=80, error=None):
    console = Console(file=io.StringIO(), width=width)
    raised = error and (type(error), error, error.__traceback__)
    record = logging.LogRecord("job", logging.ERROR, "job.py", 10, message, (), raised)
    RichHandler(console=console, rich_tracebacks=True).emit(record)
    return console.file.getvalue()


@pytest.mark.parametrize("width", [80, 87, 100, 120, 200])
@pytest.mark.parametrize("above", ["", "failed\n"])
def test_richs_log_handler_may_wrap_the_frames_anywhere(width, above):
    earlier = stack("KeyError: 1", "/w/job.py look_up")
    run = last_run(earlier + OFFLINE + through_rich(above + IN_GENERATE, width))
    assert (run.outcome, run.root_cause.message) == ("runtime_crash", ERROR)
    assert run.root_cause.location == cause(OFFLINE + IN_GENERATE).location


def test_so_may_it_draw_them_in_a_box():
    with pytest.raises(ValueError, match="cache") as raised:
        raise ValueError(NO_CACHE.partition(": ")[2])
    log = OFFLINE.splitlines(keepends=True)[0] + through_rich("failed", error=raised.value)
    assert cause(log).signature == "no-memory-for-kv-cache"


def test_a_repr_below_the_frames_is_their_exception():
    log = stack("RuntimeError('bad shape')", *FRAMES, top=False) + "Results are in out/\n"
    assert cause(OFFLINE + log).message == ERROR


def test_a_wrapped_raise_is_no_such_repr():
    log = stack(f"RuntimeError(text)\n{ERROR}", *FRAMES[:-1], f"{FRAMES[-1]} raise")
    assert cause(OFFLINE + log).message == ERROR


def test_a_pools_quotation_marks_are_no_part_of_the_message():
    remote = f'multiprocessing.pool.RemoteTraceback: \n"""\n{IN_GENERATE}"""\n'
    chained = "\nThe above exception was the direct cause of the following exception:\n\n"
    assert cause(OFFLINE + remote + chained + stack(ERROR, "/w/job.py <module>")).message == ERROR


def test_a_statement_is_not_joined_to_a_frame_whose_name_a_page_swallowed():
    pasted = stack(ERROR, "/venv/bin/vllm <module> sys.exit(main())", *FRAMES[1:])
    pasted = "".join(f"{line.strip()}\n" for line in pasted.replace("<module>", "").splitlines())
    assert last_run(pasted).ended
