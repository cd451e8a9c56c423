"""Route each line of a log to its container's stream."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from vllm_triage import limits
from vllm_triage.parse import answers, routine
from vllm_triage.parse.endings import read_ending
from vllm_triage.parse.incidents import SWEEP_LINES, is_incident
from vllm_triage.parse.origin import origin_of
from vllm_triage.parse.ownership import is_named_by
from vllm_triage.parse.parting import Parting
from vllm_triage.parse.progress import awaits_a_step
from vllm_triage.parse.roles import FRONT_END_PREFIX
from vllm_triage.parse.runs import Shared
from vllm_triage.parse.stream import Observer, Stream
from vllm_triage.parse.surroundings import Surroundings
from vllm_triage.parse.types import Ending, ParsedRun
from vllm_triage.parse.waking import wake_literals
from vllm_triage.read.consumer import Repeated
from vllm_triage.read.header import FIRST_LETTERS, line_start
from vllm_triage.read.literals import Literals
from vllm_triage.repair.envelopes import Peeled, Peeler, is_bare
from vllm_triage.repair.escaping import may_hold_lines, unescaped
from vllm_triage.repair.gluing import may_be_glued, unglue
from vllm_triage.repair.labels import Labels
from vllm_triage.repair.margins import LoggingPrefix
from vllm_triage.repair.markup import without_markup
from vllm_triage.repair.ordering import Orderer
from vllm_triage.repair.redrawing import segments
from vllm_triage.repair.wrapping import Unwrapper

_QUOTING = tuple(literal.encode() for literal in routine.QUOTING)
_LONGEST_FAST_LINE = 1_000


class LogParser:
    """Takes a log's lines in order. `on_run` gets each run once the next one has begun."""

    def __init__(
        self,
        source: str,
        on_run: Callable[[ParsedRun], None],
        line_triggers: Sequence[str] = (),
        *,
        live: bool = False,
        observer: Observer | None = None,
    ) -> None:
        self._shared = Shared(source, on_run, Literals(line_triggers))
        self._wake_literals = cache(partial(wake_literals, line_triggers))
        self._observer = observer
        self._streams = {"": Stream(self._shared, "", 1, observer)}
        self._latest = self._streams[""]
        self._peeler = Peeler()
        self._parting = Parting(self._peeler.labels, self._open_stream)
        # The pid that a journal gives to the current line.
        self._writer: int | None = None
        self._logging_prefix = LoggingPrefix()
        self._unwrapper = Unwrapper(self._parse, enabled=not live)
        self.orderer = Orderer(self._unwrapper.feed, self._peeler, live=live)
        self._number = 0
        self._next_sweep = 0
        self.too_many_containers = False

    @property
    def surroundings(self) -> Surroundings:
        return self._shared.surroundings

    @property
    def mentioned_command(self) -> str | None:
        """A command that the text names, and that no start has followed."""
        return self._shared.commands.mentioned

    @property
    def ending_above(self) -> Ending:
        return self._shared.commands.background.ending_above

    @property
    def labels(self) -> Labels:
        return self._peeler.labels

    @property
    def too_many_prefixes(self) -> bool:
        return self._peeler.too_many_prefixes

    @property
    def awaits_hindsight(self) -> bool:
        """It holds lines back until later ones show which server wrote them."""
        return self._parting.busy

    @property
    def idle(self) -> bool:
        repairing = self.orderer.busy or self._unwrapper.busy or self._peeler.busy
        if repairing or self._parting.busy or self._shared.wants_next_line:
            return False
        if any(stream.open.by_slot for stream in self._streams.values()):
            return False
        return not any(stream.runs.needs_every_line(self._number) for stream in self._followed())

    def _followed(self) -> list[Stream]:
        return [s for s in self._streams.values() if s.runs.any_is_vllm] or [self._latest]

    @property
    def wake_literals(self) -> tuple[str, ...]:
        runs = (stream.run for stream in self._streams.values())
        return self._wake_literals(
            with_steps=any(map(awaits_a_step, runs)),
            with_records=all(stream.run.awaits_a_record for stream in self._followed()),
            of_prompts=self._shared.commands.wake_literals,
        )

    @property
    def runs_begun(self) -> int:
        return self._shared.runs_begun

    @property
    def quoting_literals(self) -> Sequence[bytes]:
        return _QUOTING

    @property
    def answer_literals(self) -> Sequence[bytes]:
        return answers.ANSWER_LITERALS

    def take_repeated(self) -> Repeated | None:
        repeated, self._shared.repeated = self._shared.repeated, None
        # The lines of an export are counted otherwise here than in the reader.
        return None if self.orderer.numbering else repeated

    def witnesses(self) -> Sequence[tuple[bytes, ...]]:
        own = [label for label, stream in self._streams.items() if stream.run.is_vllm]
        # With one container, its label on every line would only slow the search.
        is_one = len(own) < 2 and (len(self._streams) <= 2 or not own)
        wanted = {w for stream in self._streams.values() for w in routine.witnesses(stream.run)}
        kinds = [(), *(tuple(map(str.encode, w)) for w in wanted), *self._peeler.witnesses]
        labels = [()] if is_one else map(self._peeler.labels.literals_of, own)
        return [(*literals, *kind) for literals in labels for kind in kinds]

    def assume_vllm(self, is_vllm: bool = True) -> None:
        """The caller knows whose output this is, even if it never says so."""
        self._streams[""].run.is_vllm |= is_vllm

    def feed(self, lines: list[str], first_number: int) -> None:
        self.orderer.feed(lines, first_number)

    def finish(self) -> None:
        self.orderer.flush()
        self._unwrapper.flush()
        self.settle()
        for stream in self._streams.values():
            stream.open.close_all(at_end=True)

    def settle(self) -> None:
        """Give the lines that await hindsight to their likeliest servers, for good."""
        self._parting.settle()

    def current_runs(self) -> list[ParsedRun]:
        """Each container's latest run, as it would be if the log ended here."""
        runs = []
        for stream in self._streams.values():
            opened = [
                o.incident for o in stream.open.by_slot.values() if is_incident(o, at_end=True)
            ]
            origins = [origin_of(incident) for incident in opened]
            run = stream.run
            runs.append(
                replace(
                    run,
                    pinned=[*run.pinned, *opened],
                    is_vllm=run.is_vllm or any(origin.names_vllm for origin in origins),
                    ended=run.ended or any(origin.ends_front_end for origin in origins),
                    launch=stream.runs.launch_so_far(opened),
                )
            )
        return runs

    def _parse(self, lines: list[str], first_number: int) -> None:
        fast_lines = self._shared.fast_lines
        for number, raw in enumerate(lines, first_number):
            if fast_lines and len(raw) < _LONGEST_FAST_LINE:
                head, indented, rest = raw.partition("]   ")
                if not indented:
                    head, indented, rest = raw.partition(")   ")
                is_plain = indented and "&" not in rest and "](" not in rest
                if is_plain and (frames := fast_lines.get(head)) is not None:
                    frames.append("  " + rest)
                    continue
            if number >= self._next_sweep:
                self._sweep(number)
            # The parts of a line that a container runtime split are joined first.
            if "\r" in raw and not (self._peeler.busy or " P " in raw[:50]):
                for segment in segments(raw):
                    self._parse_line(segment, number)
            else:
                self._parse_line(raw, number)
        self._number = first_number + len(lines)
        for stream in self._streams.values():
            for opened in stream.open.by_slot.values():
                opened.trim()
        if lines and fast_lines:
            self._latest.run.last_line = self._number - 1

    def _sweep(self, number: int) -> None:
        # At fixed line numbers, so that neither skipping nor block sizes change the result.
        self._next_sweep = number - number % SWEEP_LINES + SWEEP_LINES
        for stream in () if self._parting.busy else self._streams.values():
            stream.open.sweep()

    def _parse_line(self, raw: str, number: int) -> None:
        if (
            raw.startswith(FIRST_LETTERS)
            and is_bare(start := line_start(raw))
            and not (self._peeler.busy or self._peeler.labels.heading)
        ):
            self._peeler.labels.has_unnamed_lines = True
            self._writer = None
            self._parse_text(self._latest_own(), raw, start, None, number)
            return
        peeled = self._peeler.peel(raw)
        if peeled is None:
            return
        stream, self._writer = self._stream_of(peeled, number), peeled.writer
        stream.runs.orchestrator = stream.runs.orchestrator or peeled.orchestrator
        text = peeled.text
        if (name := peeled.container or peeled.replica) and text.count(name) > 2:
            text = re.sub(rf" {re.escape(name)} +\|(?: |$)", "\n", text)
        if "\n" in text or "\r" in text:
            self._parse_each(stream, text.split("\n"), peeled.host, number)
            if peeled.ends_traceback:
                stream.open.close_messages()
        else:
            start = peeled.start if peeled.start and text is peeled.text else line_start(text)
            self._parse_text(stream, raw, start, peeled.host, number)

    def _parse_each(self, stream: Stream, lines: list[str], host: str | None, number: int) -> None:
        for line in lines:
            for segment in segments(line):
                self._parse_text(stream, "", line_start(segment), host, number)

    def _parse_text(
        self, stream: Stream, raw: str, start: re.Match[str], host: str | None, number: int
    ) -> None:
        # A terminal pads what is copied from it.
        text = without_markup(start.string).rstrip()
        if text is not start.string:
            start = line_start(text)
        body = text[start.end() :]
        is_frame = body.startswith("  ") and len(body) < _LONGEST_FAST_LINE and stream.open.by_slot
        if not is_frame and may_be_glued(text, body) and not _is_one_request(body):
            if may_hold_lines(body) and (lines := unescaped(text, is_record=start.end() > 0)):
                self._parse_each(stream, lines, host, number)
                return
            pieces = unglue(self._logging_prefix.strip(start))
            if len(pieces) > 1 or (pieces and pieces[0] != text):
                for piece in pieces:
                    self._feed(stream, "", line_start(piece), host, number)
                return
        self._feed(stream, raw, start, host, number)

    def _feed(
        self, stream: Stream, raw: str, start: re.Match[str], host: str | None, number: int
    ) -> None:
        if start.string.startswith(FRONT_END_PREFIX) and start[1]:
            self._parting.watch(stream, start[1], host, self._writer)
        if stream in self._parting.shared:
            self._parting.feed(stream, raw, start, host, number, self._writer)
        else:
            stream.feed(raw, start, host, number)

    def _latest_own(self) -> Stream:
        """Where a line without a container's label goes."""
        unlabelled = self._streams[""]
        return unlabelled if unlabelled.run.openings else self._latest

    def _stream_of(self, peeled: Peeled, number: int) -> Stream:
        label = peeled.label
        if label is None:
            return self._stream_told_of(peeled.text) or self._latest_own()
        stream = self._streams.get(label) or self._open_stream(label, number)
        if stream is None:
            return self._latest
        # A traceback shows that it is vLLM's only at its end, and systemd's verdict may come first.
        is_best_guess = label and label == peeled.replica and not self._latest.runs.any_is_vllm
        if stream.run.is_vllm or is_best_guess:
            self._latest = stream
        return stream

    def _open_stream(self, label: str, number: int) -> Stream | None:
        if len(self._streams) > limits.CONTAINERS and not self._forget_a_foreign_stream():
            self.too_many_containers = True
            return None
        self._streams[label] = Stream(self._shared, label, number, self._observer)
        return self._streams[label]

    def _stream_told_of(self, text: str) -> Stream | None:
        """Compose and systemd write, without a label, which container or unit has exited."""
        told = read_ending(text, 0) if len(self._streams) > 1 else None
        if told is None or told.who is None or told.telling.form != "exit":
            return None
        named = (s for label, s in self._streams.items() if is_named_by(label, told.who))
        return next(named, None)

    def _forget_a_foreign_stream(self) -> bool:
        for label, stream in self._streams.items():
            if label and not (stream.runs.any_is_vllm or stream.open.by_slot):
                del self._streams[label]
                return True
        return False


def _is_one_request(body: str) -> bool:
    """A logged request ends with its parameters, unless more lines were joined to it."""
    return routine.quotes_a_user(body) and body.endswith(("None.", ")", "]"))
