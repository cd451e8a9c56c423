"""`vllm-triage run`, with real children, pipes and signals."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.live import logs
from tests.live.processes import PATIENCE, is_alive, read_until, state_of, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at processes in /proc")

PIPE = subprocess.PIPE
# Python runs no handler for a signal that lands just before a blocking read, so children poll.
AWAIT_INPUT = "import select\nwhile not select.select([0], [], [], 0.02)[0]: pass\n"
MAIN = "from vllm_triage.cli.main import main; main()"


def python(code):
    return [sys.executable, "-S", "-c", f"import os, signal, subprocess, sys, time\n{code}"]


def server(stdout=b"", stderr=b"", then=""):
    return python(f"os.write(1, {stdout!r}); time.sleep(0.05); os.write(2, {stderr!r})\n{then}")


@pytest.fixture
def wrap():
    """Starts the wrapper. `prelude` is Python that runs in it first."""
    started = []

    def start(command, *options, prelude="", launcher=(), **streams):
        env = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
        process = subprocess.Popen(
            [
                *launcher,
                sys.executable,
                "-c",
                f"{prelude}\n{MAIN}",
                "run",
                *options,
                "--",
                *command,
            ],
            **{"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, **streams},
            env=env,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def finish(process):
    stdout, stderr = process.communicate(timeout=PATIENCE)
    return process.returncode, stdout, stderr


def test_streams_pass_unchanged_and_at_once(wrap):
    odd = bytes(range(256)) + b"\r\x1b[31mno line end"
    wrapper = wrap(python(f"print('a', end=''); os.write(2, {odd!r}); print(input())"))
    assert read_until(wrapper.stdout, b"a") == b"a"
    assert read_until(wrapper.stderr, b"line end") == odd
    assert wrapper.communicate(b"typed\n", PATIENCE) == (b"typed\n", b"")
    assert wrapper.returncode == 0


def test_joined_streams_keep_their_order(wrap):
    command = python("for n in range(500): os.write(1 + n % 2, b'%d\\n' % n)")
    _, output, _ = finish(wrap(command, stderr=subprocess.STDOUT))
    assert output.split() == [b"%d" % n for n in range(500)]


def test_a_silent_exit_gets_no_advice_to_capture_stderr(wrap):
    code, _, stderr = finish(wrap(server(logs.banner(), then="sys.exit(3)")))
    assert (code, b"exited-without-error" in stderr, b"2>&1" in stderr) == (3, True, False)


def test_a_failure_is_told_on_stderr_and_in_both_files(wrap, tmp_path):
    summary, report = tmp_path / "summary", tmp_path / "report.json"
    logged = logs.banner() + logs.ENGINE_FAILS
    command = server(logged, logs.SERVER_FOLLOWS, "sys.exit(7)")
    code, stdout, stderr = finish(wrap(command, "--termination-log", summary, "--report", report))
    assert (code, stdout) == (7, logged)
    assert stderr.startswith(logs.SERVER_FOLLOWS)
    assert b"the planted fault" in stderr
    assert "the planted fault" in summary.read_text()
    assert json.loads(report.read_text())["outcome"] == "startup_failure"


@pytest.mark.parametrize(
    ("log", "then", "expected", "diagnosed"),
    [
        (logs.CRASH, "", 1, True),
        (logs.HEALTHY + logs.SIGNALLED + logs.SHUTDOWN, "", 0, False),
        (logs.banner(), "os.kill(os.getpid(), 9)", 137, True),
    ],
    ids=["crash-with-0", "clean-stop", "killed"],
)
def test_the_exit_code_tells_a_crash_from_a_stop(wrap, log, then, expected, diagnosed):
    code, _, stderr = finish(wrap(server(log, then=then)))
    assert (code, bool(stderr)) == (expected, diagnosed)


@pytest.mark.parametrize(("name", "expected"), [("absent", 127), ("summary", 126)])
def test_a_command_that_cannot_start_exits_as_in_a_shell(wrap, tmp_path, name, expected):
    summary = tmp_path / "summary"
    code, _, stderr = finish(wrap([tmp_path / name], "--termination-log", summary))
    assert code == expected
    assert stderr.decode() == f"vllm-triage: {summary.read_text()}"
    assert name in summary.read_text()


def test_each_signal_arrives_once_even_if_sent_to_our_whole_group(wrap):
    names = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"]
    wrapper = wrap(
        python(
            f"for name in {names}:\n"
            "    signal.signal(getattr(signal, name), lambda n, _: os.write(1, b'%d;' % n))\n"
            f"print('up')\n{AWAIT_INPUT}sys.exit(4)"
        )
    )
    read_until(wrapper.stdout, b"up\n")
    for name in names:
        os.killpg(wrapper.pid, number := getattr(signal, name))
        assert read_until(wrapper.stdout, b";") == b"%d;" % number
    assert finish(wrapper)[:2] == (4, b"")


def test_ctrl_c_at_a_terminal_arrives_once_and_reaches_a_scripts_child(wrap):
    keyboard, terminal = os.openpty()
    counter = python(
        "signal.signal(signal.SIGINT, lambda *_: os.write(1, b'interrupt;'))\n"
        f"print('up')\n{AWAIT_INPUT}print(input())"
    )
    take_terminal = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0)"
    script = ["sh", "-c", 'trap : INT; "$@"; exit 4', "sh", *counter]
    wrapper = wrap(script, prelude=take_terminal, stdin=terminal)
    read_until(wrapper.stdout, b"up\n")
    os.write(keyboard, b"\x03")
    assert read_until(wrapper.stdout, b";") == b"interrupt;"
    os.write(keyboard, b"typed\n")
    assert finish(wrapper)[:2] == (4, b"typed\n")
    os.close(keyboard)
    os.close(terminal)


def test_ctrl_z_suspends_the_command_too(wrap):
    wrapper = wrap(python("os.write(1, b'%d;' % os.getpid()); sys.stdin.read()"))
    child = int(read_until(wrapper.stdout, b";")[:-1])
    wrapper.send_signal(signal.SIGTSTP)
    wait_until(lambda: state_of(child) == state_of(wrapper.pid) == "T")
    wrapper.send_signal(signal.SIGCONT)
    assert finish(wrapper)[0] == 0


def test_nothing_is_left_behind_not_even_a_stubborn_daemon_that_holds_the_pipes(wrap):
    command = python(
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
        "for leaves in (False, True):\n"
        "    print(subprocess.Popen(['sleep', '300'], start_new_session=leaves).pid)"
    )
    hurry = (
        "from vllm_triage.live import process_tree as t\n"
        "t._UNPROMPTED_SECONDS = t._TERM_SECONDS = 0.1"
    )
    code, stdout, _ = finish(wrap(command, prelude=hurry))
    assert code == 0
    assert [is_alive(int(pid)) for pid in stdout.split()] == [False, False]


def test_a_child_from_before_the_launch_is_spared(wrap):
    """Such as the `tee` of an entry-point script that ends in `exec vllm-triage run`."""
    launcher = ["sh", "-c", 'sleep 300 >/dev/null 2>&1 & echo $!; exec "$@"', "sh"]
    bystander = int(finish(wrap(["true"], launcher=launcher))[1])
    assert is_alive(bystander)
    os.kill(bystander, signal.SIGKILL)


def test_killing_the_wrapper_kills_the_command_and_its_children(wrap):
    wrapper = wrap(["sh", "-c", "sleep 300 & echo $$ $!; wait"])
    pids = read_until(wrapper.stdout, b"\n").split()
    wrapper.kill()
    wait_until(lambda: not any(is_alive(int(pid)) for pid in pids))


def test_as_pid_1_it_reaps_orphans_and_passes_sigterm_on(wrap):
    launcher = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"], stderr=PIPE).returncode:
        pytest.skip("this user cannot create a pid namespace")
    command = python(
        "assert os.getppid() == 1\n"
        "orphan = int(subprocess.check_output('sleep 0.1 & echo $!', shell=True))\n"
        "while os.path.exists(f'/proc/{orphan}'): time.sleep(0.02)\n"
        "os.kill(1, signal.SIGTERM); time.sleep(300)"
    )
    assert finish(wrap(command, launcher=launcher))[0] == 143


def test_readers_that_left_change_neither_the_command_nor_its_code(wrap, tmp_path):
    summary = tmp_path / "summary"
    gone, end = os.pipe()
    os.close(gone)
    command = server(logs.FAILED_START, then="print('x' * 500_000); sys.exit(7)")
    wrapper = wrap(command, "--termination-log", summary, stdout=end, stderr=end)
    os.close(end)
    assert finish(wrapper)[0] == 7
    assert "the planted fault" in summary.read_text()


def test_streams_closed_from_the_start_keep_the_exit_code(wrap):
    launcher = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]
    assert finish(wrap(server(logs.FAILED_START, then="sys.exit(7)"), launcher=launcher))[0] == 7


def test_a_stuck_reader_holds_up_neither_stderr_nor_signals_and_loses_nothing(wrap):
    wrapper = wrap(
        python(
            "signal.signal(signal.SIGUSR1, lambda *_: os.write(2, b'signalled'))\n"
            "for n in range(3000):\n"
            "    os.write(1, b'x' * 99 + b'\\n')\n"
            "    if n == 800: os.write(2, b'more than a pipe holds')"
        )
    )
    read_until(wrapper.stderr, b"holds")
    wrapper.send_signal(signal.SIGUSR1)
    read_until(wrapper.stderr, b"signalled")
    assert finish(wrapper)[:2] == (0, (b"x" * 99 + b"\n") * 3000)


def test_sigterm_ends_the_wrapper_though_its_reader_is_stuck(wrap):
    hurry = "from vllm_triage.live import supervisor; supervisor._PARTING_SECONDS = 1"
    command = python("os.write(1, b'x' * 100_000); os.write(2, b'full'); time.sleep(300)")
    wrapper = wrap(command, prelude=hurry)
    read_until(wrapper.stderr, b"full")
    wrapper.terminate()
    assert wrapper.wait(PATIENCE) == 143


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("1 / 0", b"raised ZeroDivisionError"),
        ("os.kill(os.getpid(), 9)", b"process died"),
        ("time.sleep(300)", b"did not finish"),
    ],
)
def test_a_fault_in_the_analysis_neither_stalls_nor_kills_the_command(wrap, fault, reason):
    prelude = (
        "import os, time; from vllm_triage.live import analyst\n"
        f"analyst._analyse = lambda *_: {fault}\n"
        f"analyst._PATIENCE_SECONDS = {0.1 if 'sleep' in fault else PATIENCE}"
    )
    command = python("print('line\\n' * 1_000_000, end=''); sys.exit(5)")
    code, stdout, stderr = finish(wrap(command, prelude=prelude))
    assert (code, len(stdout)) == (5, 5_000_000)
    assert reason in stderr


def test_an_abandoned_analysis_leaves_no_thread_to_abort_the_exit(wrap):
    """Python aborts if a thread is printing, as for its exception, while the process exits."""
    prelude = """
import atexit, os, threading, time
from multiprocessing.connection import Connection
from vllm_triage.live import analyst

def write_and_wake_late(descriptor, data):
    written = os.write(descriptor, data)
    time.sleep(0.3 * (written < len(data)))
    return written

Connection._send.__defaults__ = (write_and_wake_late,)
analyst._analyse = lambda *_: time.sleep(300)
analyst._PATIENCE_SECONDS = 0.5
analyst._CLOSING_SECONDS = 60
atexit.register(lambda: os.write(2, b"threads: %d" % threading.active_count()))
"""
    command = python("print('line\\n' * 1_000_000, end=''); sys.exit(5)")
    code, _, stderr = finish(wrap(command, prelude=prelude))
    assert code == 5
    assert b"Exception in thread" not in stderr
    assert stderr.endswith(b"did not finish in time\nthreads: 1")


def test_bad_signatures_and_an_unwritable_file_do_not_keep_the_server_down(wrap, tmp_path):
    (tmp_path / "bad.toml").write_text("not toml")
    options = ["--signatures", tmp_path, "--termination-log", tmp_path / "no" / "file"]
    code, stdout, stderr = finish(wrap(server(logs.HEALTHY), *options))
    assert (code, stdout) == (0, logs.HEALTHY)
    assert b"bad.toml" in stderr
    assert b"cannot write" in stderr


@pytest.mark.parametrize("option", ["--report", "--termination-log"])
@pytest.mark.parametrize("reader", ["none", "stuck"])
def test_a_pipe_that_nobody_reads_holds_up_neither_start_nor_exit(wrap, tmp_path, option, reader):
    os.mkfifo(pipe := tmp_path / "pipe")
    with contextlib.ExitStack() as opened:
        if reader == "stuck":
            opened.callback(os.close, end := os.open(pipe, os.O_RDWR | os.O_NONBLOCK))
            with contextlib.suppress(BlockingIOError):
                while True:
                    os.write(end, b"x" * 4096)
        command = server(logs.FAILED_START, then="sys.exit(7)")
        code, stdout, stderr = finish(wrap(command, option, pipe))
    assert (code, stdout) == (7, logs.FAILED_START)
    assert stderr.count(b"pipe: it was still blocked") == 1
    assert b"the planted fault" in stderr


def test_a_pipes_reader_gets_the_report_and_no_early_end(wrap, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with subprocess.Popen(["cat", pipe], stdout=PIPE) as reader:
        assert finish(wrap(server(logs.FAILED_START, then="sys.exit(7)"), "--report", pipe))[0] == 7
        report = reader.communicate(timeout=PATIENCE)[0]
    assert json.loads(report)["outcome"] == "startup_failure"
