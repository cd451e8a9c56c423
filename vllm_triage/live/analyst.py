"""Analyse the output in a process of its own, where no crash or hang can touch the server."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vllm_triage.errors import TriageError
from vllm_triage.live.helper_process import end_helper, fork_helper

if TYPE_CHECKING:
    from vllm_triage.model import Report

_MOST_WAITING_BYTES = 32 * 1024 * 1024
_BATCH_BYTES = 256 * 1024
_PATIENCE_SECONDS = 20.0
_CLOSING_SECONDS = 2.0
_LOOK_SECONDS = 2.0
_PEEK_SECONDS = 0.5
_LOOK, _PEEK = "look", "peek"
# Gets the verdict so far, again and again, for as long as it answers true.
OnStart = Callable[["Report"], bool]


class AnalysisError(Exception):
    """There is no diagnosis; the message says why."""


class Backlog:
    """Lines that wait for the analysis. Adding never blocks: the oldest lines give way."""

    def __init__(self, most_bytes: int = _MOST_WAITING_BYTES) -> None:
        self._most_bytes = most_bytes
        self._changed = threading.Condition()
        self._batches: deque[bytearray] = deque()
        self._bytes = 0
        self._gap_lines = 0
        self._closed = False
        self.dropped_lines = 0

    def add(self, lines: bytes) -> None:
        with self._changed:
            if not self._batches or len(self._batches[-1]) >= _BATCH_BYTES:
                self._batches.append(bytearray())
            self._batches[-1] += lines
            self._bytes += len(lines)
            while self._bytes > self._most_bytes:
                dropped = self._pop().count(b"\n")
                self._gap_lines += dropped
                self.dropped_lines += dropped
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def take(self, seconds: float | None = None) -> bytes | None:
        """The next lines, nothing after the end, or None if none come in time.

        Dropped ones come blank, to keep the count.
        """
        with self._changed:
            if not self._changed.wait_for(self._has_news, seconds):
                return None
            if blanks := min(self._gap_lines, _BATCH_BYTES):
                self._gap_lines -= blanks
                return b"\n" * blanks
            return self._pop() if self._batches else b""

    def _has_news(self) -> bool:
        return bool(self._batches or self._gap_lines or self._closed)

    def _pop(self) -> bytes:
        batch = self._batches.popleft()
        self._bytes -= len(batch)
        return bytes(batch)


class Analyst:
    """The wrapper's end of the analysis. Create it before any thread starts."""

    def __init__(
        self,
        command: Sequence[str],
        environ: Mapping[str, str],
        signatures: Sequence[Path],
        tell: Callable[[str], None],
        on_start: "OnStart | None" = None,
    ) -> None:
        """`tell` gets what there is to say of a start that has gone quiet."""
        self._tell = tell
        self._on_start = on_start
        self._backlog = Backlog()
        self._line, far_end = Pipe()
        self._pid = fork_helper(
            lambda: _serve(far_end, command, environ, signatures), keep=[far_end.fileno()]
        )
        far_end.close()
        self._status: int | None = None
        self._answer: Report | str = "it did not finish in time"
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    def feed(self, lines: bytes) -> None:
        self._backlog.add(lines)
        self._converse_in_background()

    def finish(self, status: int) -> "Report":
        self._status = status
        self._backlog.close()
        self._converse_in_background().join(_PATIENCE_SECONDS)
        answer = self._answer
        if isinstance(answer, str):
            raise AnalysisError(answer)
        if dropped := self._backlog.dropped_lines:
            answer.notes.append(
                f"The output came faster than it could be analysed: {dropped:,} lines were "
                "passed through unread."
            )
        return answer

    def close(self) -> None:
        """Wait for the thread: Python aborts, and loses the exit code, if one prints at exit."""
        end_helper(self._pid)
        self._backlog.close()
        if self._thread:
            self._thread.join(_CLOSING_SECONDS)
        else:
            self._line.close()

    def _converse_in_background(self) -> threading.Thread:
        # Started on first use, because the supervisor still has to fork.
        with self._starting:
            if self._thread is None:
                self._thread = threading.Thread(target=self._converse, daemon=True)
                self._thread.start()
            return self._thread

    def _pass_on(self) -> None:
        """The analysis answers each question in turn, and the exit status with its report."""
        looked_at = peeked_at = time.monotonic()
        snapshot, has_news = None, False
        while (lines := self._backlog.take(self._pause())) != b"":
            if lines:
                self._line.send(lines)
                has_news = True
            if time.monotonic() - looked_at >= _LOOK_SECONDS:
                for text in self._ask(_LOOK):
                    self._tell(text)
                looked_at = time.monotonic()
            if self._on_start and time.monotonic() - peeked_at >= _PEEK_SECONDS:
                if has_news:
                    snapshot, has_news = self._ask(_PEEK), False
                if snapshot and not self._on_start(snapshot):
                    self._on_start = None
                peeked_at = time.monotonic()

    def _pause(self) -> float:
        return _PEEK_SECONDS if self._on_start else _LOOK_SECONDS

    def _ask(self, question: str) -> Any:  # noqa: ANN401
        self._line.send(question)
        if isinstance(answer := self._line.recv(), str):
            raise AnalysisError(answer)
        return answer

    def _converse(self) -> None:
        try:
            # An analysis that failed has left its reason to be read.
            with contextlib.suppress(OSError):
                self._pass_on()
                self._line.send(self._status)
            self._answer = self._line.recv()
        except AnalysisError as error:
            self._answer = str(error)
        except (EOFError, OSError):
            self._answer = "its process died"
        finally:
            # From another thread, this could cut into a write.
            self._line.close()


def _serve(
    line: Connection, command: Sequence[str], environ: Mapping[str, str], signatures: Sequence[Path]
) -> None:
    try:
        line.send(_analyse(line, command, environ, signatures))
    except Exception as error:
        # Only the type: the message could quote the log, with its secrets.
        line.send(f"it raised {type(error).__name__}")


def _analyse(
    line: Connection, command: Sequence[str], environ: Mapping[str, str], signatures: Sequence[Path]
) -> "Report":
    from vllm_triage.library.loader import load_library
    from vllm_triage.library.strays import warnings_for
    from vllm_triage.live.watch import Watch
    from vllm_triage.session import Session

    # This process has no stderr to warn on.
    notes = [warning for folder in signatures for warning in warnings_for(folder)]
    try:
        library = load_library(tuple(signatures))
    except TriageError as error:
        library = load_library()
        notes.append(f"Only the built-in signatures were used: {error}")
    session = Session("output", library=library, live=True)
    session.launched(list(command), dict(environ))
    watch = Watch(session, command, environ, time.monotonic())
    while not isinstance(message := line.recv(), int):
        if isinstance(message, bytes):
            watch.heard(time.monotonic())
            session.feed(message)
        elif message == _PEEK:
            line.send(session.snapshot())
        else:
            line.send(watch.notices(time.monotonic()))
    report = session.finish(message, inspector=watch.inspector())
    report.notes += notes
    return report
