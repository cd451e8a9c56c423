"""Give a stream of its own to each of several servers that write to one log with no label.

From a line whose server is in doubt, lines are held back, since only later ones can tell.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from vllm_triage import limits
from vllm_triage.parse import kinship, unprefixed
from vllm_triage.parse.kinship import Server
from vllm_triage.parse.passages import Passage, Passages
from vllm_triage.parse.roles import identify
from vllm_triage.parse.stream import Stream
from vllm_triage.parse.types import tick
from vllm_triage.parse.voices import ProcessVoice, is_an_error
from vllm_triage.read.header import authors

# A host, a journal's pid and a prefix's pid.
Sender = tuple[str | None, int | None, int]


class SharedLine(NamedTuple):
    """`start` is LINE_START's match in it, and `raw` the line with its envelopes."""

    raw: str
    start: re.Match[str]
    host: str | None
    number: int
    writer: int | None


class Housemates:
    def __init__(
        self, stream: Stream, front_end: Sender, open_stream: Callable[[int], Stream | None]
    ) -> None:
        """`stream` has so far read the server of this front end."""
        self._open_stream = open_stream
        self._voices: dict[Sender, ProcessVoice] = {}
        # None for a writer that relays several servers.
        self._by_writer: dict[int, ProcessVoice | None] = {}
        self._trusts_writers = True
        self._server_of: dict[ProcessVoice, Server] = {}
        self._possible: dict[ProcessVoice, list[Server]] = {}
        self._passages = Passages()
        self._held: list[tuple[SharedLine, ProcessVoice | Passage]] = []
        self._held_chars = 0
        self._stamp = stream.run.last_stamp
        self._last = first = self._first_server(stream, front_end)
        self._stream_of = {first: stream}
        self.occupants = {stream: first}
        self._last_passage: tuple[Passage, Server] | None = None

    @property
    def busy(self) -> bool:
        return bool(self._held)

    def feed(
        self, raw: str, start: re.Match[str], host: str | None, number: int, writer: int | None
    ) -> None:
        line = SharedLine(raw, start, host, number, writer if self._trusts_writers else None)
        at, self._stamp = tick(), line.start[4] or self._stamp
        author: ProcessVoice | Passage
        if voice := self._voice_of(line, at):
            voice.hear(line.start, line.number, at, self._stamp)
            author = voice
        else:
            author = self._passages.of(line.start.string, at)
        if not (self._held or self._is_in_doubt(line, author)):
            self._pass_on(line, author, {})
            return
        if not self._held:
            for stream in self.occupants:
                stream.open.leave_fast_lanes()
        self._held.append((line, author))
        self._held_chars += len(line.raw) + len(line.start.string)
        if len(self._held) >= limits.HINDSIGHT_LINES or self._held_chars > limits.HELD_BYTES // 4:
            self.settle()

    def settle(self) -> None:
        """Decide whose the held lines are, and pass them on."""
        held, self._held, self._held_chars = self._held, [], 0
        heard = dict.fromkeys(author for _, author in held)
        voices = [author for author in heard if isinstance(author, ProcessVoice)]
        if self._trusts_writers and kinship.has_a_writer_for_each_line(voices):
            self._hear_without_writers([line for line, _ in held])
            return
        passages = [author for author in heard if isinstance(author, Passage)]
        deaths = [passage.at for passage in passages if passage.is_front_ends_death]
        deaths += (voice.died_at for voice in voices if voice.failed_to_start)
        for voice in sorted(voices, key=lambda voice: voice.first_at):
            if voice.identity.is_sole_front_end:
                self._seat(voice, deaths, held[0][0].number)
        for voice in sorted(voices, key=kinship.surest_first):
            if not voice.identity.is_sole_front_end:
                self._adopt(voice, deaths)
        victims = kinship.victims_of(passages, list(self._stream_of))
        for line, author in held:
            self._pass_on(line, author, victims)
        if len(self._server_of) > limits.PROCESSES // 2:
            self._forget_the_past()

    def _hear_without_writers(self, lines: list[SharedLine]) -> None:
        self._trusts_writers, self._passages = False, Passages()
        self._voices = {(voice.host, None, voice.pid): voice for voice in self._server_of}
        self._by_writer.clear()
        for voice in self._server_of:
            voice.writer = None
        for line in lines:
            self.feed(*line)
        self.settle()

    def _first_server(self, stream: Stream, sender: Sender) -> Server:
        (host, writer, pid), run, at = sender, stream.run, tick()
        front_end = self._meet(run.processes[host, pid].name, sender, 0)
        front_end.last_at, front_end.opening_at = at, at if run.openings else 0
        front_end.life_at = front_end.ready_at = at if run.ready else 0
        front_end.last_stamp = run.last_stamp
        front_end.error_at = at if run.incidents.total or stream.open.by_slot else 0
        if run.launch.logged_arguments is not None:
            front_end.read_arguments(run.launch.logged_arguments)
        server = self._server_of[front_end] = Server(front_end)
        # Without its start, the children so far may as well be the other server's. One that is
        # inside a traceback stays all the same, or the traceback would be cut in two.
        staying = run.processes.values() if run.openings else (p for p, _ in stream.open.by_slot)
        for author in stream.speakers.first_authors({*staying}):
            key = (author.host, author.pid if writer == pid else writer, author.pid)
            if key not in self._voices and not identify(author.name).is_sole_front_end:
                server.children.append(child := self._meet(author.name, key, at))
                self._server_of[child] = server
        return server

    def _voice_of(self, line: SharedLine, at: int) -> ProcessVoice | None:
        if not line.start[1]:
            return self._by_writer.get(line.writer or 0)
        # A parent's prefix stands before its child's.
        name, pid, host = authors(line.start[1])[0]
        key = (host or line.host, line.writer, pid)
        voice = self._voices.get(key)
        if voice and voice.is_reborn_by(line.start.string[line.start.end() :]):
            voice.end()
            self._by_writer.pop(line.writer or 0, None)
            return self._meet(name, key, at)
        if voice is None:
            return self._meet(name, key, at) if len(self._voices) < limits.PROCESSES else None
        voice.name = max(voice.name, name, key=len)
        return voice

    def _meet(self, name: str, key: Sender, at: int) -> ProcessVoice:
        host, writer, pid = key
        voice = self._voices[key] = ProcessVoice(name, pid, host, writer, at)
        if writer and writer not in self._by_writer:
            self._by_writer[writer] = voice
        elif writer and identify(name).is_sole_front_end:
            self._by_writer[writer] = None
        return voice

    def _is_in_doubt(self, line: SharedLine, author: ProcessVoice | Passage) -> bool:
        if isinstance(author, Passage):
            return len(self.occupants) > 1 and (
                author.is_notice or author.is_crash or is_an_error(line.start)
            )
        server = self._server_of.get(author)
        if server is None:
            return True
        is_guess = len(self._possible.get(author, ())) > 1
        return (is_guess or not self._is_seated(server)) and is_an_error(line.start)

    def _is_seated(self, server: Server) -> bool:
        return self.occupants[self._stream_of[server]] is server

    def _seat(self, front_end: ProcessVoice, deaths: list[int], held_from: int) -> None:
        """A new server may be a restart. One that was taken to have been restarted may live on."""
        server = self._server_of.get(front_end)
        if server is None:
            server = self._server_of[front_end] = Server(front_end)
            before = kinship.predecessor_of(server, list(self.occupants.values()), deaths)
            stream = self._stream_of[before] if before else self._open_stream(front_end.first_line)
            self._stream_of[server] = stream = stream or self._stream_of[self._last]
            if before and kinship.is_from_before_the_log(front_end, before.front_end):
                return
            if before:
                before.ended_at = front_end.first_at
            self.occupants[stream] = server
        elif not self._is_seated(server):
            successor = self.occupants[self._stream_of[server]].front_end
            lives_on = front_end.first_at < successor.first_at
            lives_on &= kinship.overlap(front_end, successor, ())
            if lives_on and (stream := self._open_stream(held_from)):
                self._stream_of[server], self.occupants[stream] = stream, server
                server.ended_at = 0

    def _adopt(self, child: ProcessVoice, deaths: list[int]) -> None:
        parent = self._server_of.get(child)
        if parent is None:
            possible = kinship.possible_parents(child, [*self._stream_of], deaths)
            self._possible[child] = possible
            parent = kinship.parent_of(child, possible)
        else:
            parent.children.remove(child)
            if child.error_at:
                parent = kinship.mourner_of(child, [parent, *self._possible.get(child, ())])
        self._server_of[child] = parent
        parent.children.append(child)

    def _pass_on(
        self, line: SharedLine, author: ProcessVoice | Passage, victims: dict[Passage, Server]
    ) -> None:
        if isinstance(author, ProcessVoice):
            server = self._last = self._server_of[author]
        elif self._last_passage and self._last_passage[0] is author:
            server = self._last_passage[1]
        else:
            server = victims.get(author) or self._likeliest(line.start.string)
            self._last_passage = (author, server)
        stream = self._stream_of[server]
        # A stream begins at its banner, since the top of the logo may have been skipped.
        number = max(line.number, stream.run.first_line) if line.start[3] == "INFO" else line.number
        stream.feed(line.raw, line.start, line.host, number)

    def _likeliest(self, text: str) -> Server:
        if len(self.occupants) == 1:
            return self._last
        runs = {server: stream.run for stream, server in self.occupants.items()}
        return unprefixed.server_of(text, runs, self._last)

    def _forget_the_past(self) -> None:
        """Of a long series of starts, only the latest can still speak."""
        self._last = self.occupants[self._stream_of[self._last]]
        self._stream_of = {server: stream for stream, server in self.occupants.items()}
        self._server_of = {v: s for v, s in self._server_of.items() if s in self._stream_of}
        self._voices = {key: v for key, v in self._voices.items() if v in self._server_of}
        self._by_writer = {w: v for w, v in self._by_writer.items() if v in self._server_of}
        self._last_passage = None
        self._possible.clear()
