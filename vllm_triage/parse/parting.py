"""Notice when a second server writes to a stream, and name the servers that then share it."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from vllm_triage.parse.stream import Stream
from vllm_triage.parse.types import ParsedRun
from vllm_triage.read.header import authors
from vllm_triage.repair.labels import Labels

if TYPE_CHECKING:
    from vllm_triage.parse.housemates import Housemates, Sender


class Parting:
    def __init__(self, labels: Labels, open_stream: Callable[[str, int], Stream | None]) -> None:
        self.shared: dict[Stream, Housemates] = {}
        self._labels = labels
        self._open_stream = open_stream
        self._front_ends: dict[Stream, Sender] = {}
        self._opened = 0

    @property
    def busy(self) -> bool:
        return any(housemates.busy for housemates in self.shared.values())

    def watch(self, stream: Stream, prefixes: str, host: str | None, writer: int | None) -> None:
        """For a line that begins with a front end's prefix."""
        sender, before = (host, writer, authors(prefixes)[0].pid), self._front_ends.get(stream)
        if sender == before or stream in self.shared:
            return
        self._front_ends[stream] = sender
        if before and _still_runs(stream.run, before):
            # Most logs have one server, and need not wait for this import.
            from vllm_triage.parse.housemates import Housemates

            self.shared[stream] = Housemates(stream, before, partial(self._open_beside, stream))

    def feed(
        self,
        stream: Stream,
        raw: str,
        start: re.Match[str],
        host: str | None,
        number: int,
        writer: int | None,
    ) -> None:
        housemates = self.shared[stream]
        was_busy = housemates.busy
        housemates.feed(raw, start, host, number, writer)
        if was_busy and not housemates.busy:
            self._name(stream)

    def settle(self) -> None:
        for stream, housemates in self.shared.items():
            housemates.settle()
            self._name(stream)

    def _open_beside(self, first: Stream, number: int) -> Stream | None:
        self._opened += 1
        label = f"{first.run.container}/server {self._opened + 1}".lstrip("/")
        if stream := self._open_stream(label, number):
            stream.runs.orchestrator = first.runs.orchestrator
        return stream

    def _name(self, first: Stream) -> None:
        """By its port, which a user knows it by and a restart keeps."""
        occupants = self.shared[first].occupants
        voices = {stream.run.container: server.front_end for stream, server in occupants.items()}
        ports = Counter(voice.port for voice in voices.values())
        for label, voice in voices.items() if len(voices) > 1 else ():
            is_own = voice.port and ports[voice.port] == 1
            name = f"port {voice.port}" if is_own else f"pid {voice.writer or voice.pid}"
            name = f"{voice.host} {name}" if voice.host else name
            self._labels.name_housemate(label, first.run.container, name, voice.pid)


def _still_runs(run: ParsedRun, front_end: "Sender") -> bool:
    host, _, pid = front_end
    return (host, pid) in run.processes and not (run.is_over or run.stop)
