"""An incident's links, read against the library: which are echoes, and which tells the most."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from vllm_triage import limits
from vllm_triage.classify.sites import Site, site_of
from vllm_triage.library import tables
from vllm_triage.library.features import AtWork
from vllm_triage.library.matcher import Matched, Matcher, Subject
from vllm_triage.library.situation import Situation
from vllm_triage.model import Owner, Phase
from vllm_triage.parse.endings import REQUESTED
from vllm_triage.parse.landmarks import read_landmarks, tears_down
from vllm_triage.parse.signals import names_a_signal, signal_in, signal_of
from vllm_triage.parse.types import Incident, Link, NotedLine, Origin, ParsedRun
from vllm_triage.read.cleaning import straight_quotes

# Exceptions that only carry control from one place to another.
_PLUMBING = re.compile(
    r"(?:CancelledError|Empty|StopIteration|StopAsyncIteration|GeneratorExit|ExceptionGroup"
    r"|_RemoteTraceback|WouldBlock|EndOfStream)$|RayTaskError"
)
# Code tries these on purpose and raises a better message while handling them.
_PROBING = re.compile(r"(?:Key|Attribute|Index|Timeout|EOF|Lookup|CalledProcess)Error$")
_SAME_TEXT = re.compile(r"\d+(?:\.\d+)?(?: ?[KMGT]i?B| bytes)?")
_REQUEST_ID = re.compile(
    r"\b(?:[a-z]{1,10}[-_])?(?:(?=[a-f]*\d)[0-9a-f]{12,}|[0-9a-f]{8}-[0-9a-f-]{27})[\w-]*"
)
_CHILD_EXIT = r"(?:exit code:? |proc\(s\): \{[^}]{0,500}?': )(-\d{1,2})\b"
# After these, CUDA fails every call of the process.
_STICKY = (
    r"illegal (?:memory access|instruction)|device-side assert|misaligned address"
    r"|unspecified launch failure|uncorrectable (?:ECC|NVLink)"
)
_WAITED_FOR_WORKER = r"RPC call to \w+ timed out|RayChannelTimeoutError|[Ww]atchdog (?:caught|got)"
# The arguments of `sys.exit` that mean success, or pass a signal's number on.
_CODES_OF_A_STOP = ("", "0", "None", "2", "15", "130", "143")
# torch aborts with this, and the reason is in the `what()` below it.
_BARE_ABORT = r"terminate called after throwing an instance of 'c10::\w+'$"
_INTERRUPTIONS = (
    (r"^KeyboardInterrupt: .*terminated|SIGTERM received|Signals\.SIGTERM", "SIGTERM"),
    (r"^KeyboardInterrupt", "SIGINT"),
)


@dataclass(eq=False, repr=False)
class Chain:
    incident: Incident
    origin: Origin
    part: ParsedRun
    phase: Phase
    owner: Owner
    matcher: Matcher
    situation: Situation
    # For a fatal line: the signature that called it so.
    line_match: Matched | None = None

    @cached_property
    def subjects(self) -> dict[int, Subject]:
        """By index, for each link that has its exception."""
        links = self.incident.links
        return {
            index: self._subject(index) for index, link in enumerate(links) if link.type is not None
        }

    @cached_property
    def sites(self) -> list[Site | None]:
        return list(map(site_of, self.origin.frames))

    @cached_property
    def echoes(self) -> dict[int, Matched]:
        found = {i: self.matcher.best(s, self.situation, "echo") for i, s in self.subjects.items()}
        return {index: matched for index, matched in found.items() if matched}

    @cached_property
    def informative(self) -> list[int]:
        """The links that say something of their own."""
        own = [index for index in self.subjects if index not in self.echoes]
        wrapped = bool(self.echoes)
        telling = [
            index
            for index in own
            if not self._says_little(index, wrapped=wrapped) or self._is_deadline_of_a_step(index)
        ]
        is_interrupted = bool(telling) and self.subjects[telling[-1]].type == "KeyboardInterrupt"
        if is_interrupted and not all(map(self._is_probe, telling[:-1])):
            # Someone gave up waiting while an error was handled, which makes that no stop.
            return telling[:-1]
        return telling if telling or wrapped else own

    @property
    def only_passes_on(self) -> bool:
        """It may only say that something else failed: a task, a build, or a step's worker."""
        if self.owner == "installer":
            return self.kind.name == "program-failed" or self.incident is self.part.install.gave_up
        if any(map(self._is_deadline_of_a_step, self.informative)) or self._says(_BARE_ABORT):
            return True
        return all(self._says_little(index, wrapped=False) for index in self.informative)

    @property
    def is_of_a_teardown(self) -> bool:
        """A process raised it as it took itself down, which something else had made it do."""
        return self.origin.at_exit and bool(self.informative) and self.only_passes_on

    @property
    def is_deadline(self) -> bool:
        """A wait for the workers ran out, a minute or more after they stopped."""
        in_step = any(map(self._is_deadline_of_a_step, self.informative))
        return in_step or self._says(_WAITED_FOR_WORKER)

    @property
    def ruins_device(self) -> bool:
        return self.kind.name == "device-error" and self._says(_STICKY)

    @property
    def is_remote(self) -> bool:
        """Ray raised it here on behalf of another process."""
        return any("RayTaskError" in (link.type or "") for link in self.incident.links)

    @cached_property
    def candidates(self) -> list[int]:
        """The links that may hold a cause: those, or else an echo that quotes one."""
        return self.informative or [i for i in self.echoes if self.echoes[i].captured.get("cause")]

    @cached_property
    def telling(self) -> int:
        """The link to show where no signature knows better."""
        links = self.incident.links
        if not self.candidates:
            return next(iter(self.echoes), len(links) - 1)
        pool = [i for i in self.candidates if links[i].relation == "nested"] or self.candidates
        return next((i for i in pool[:-1] if not self._is_probe(i)), pool[-1])

    @cached_property
    def kind(self) -> tables.Kind:
        ending, subject = self.incident.ending, self.subjects.get(self.telling)
        if ending and ending.reason in REQUESTED:
            return tables.kinds()["interruption"]
        if self.origin.broke_event_loop and self._exits_by_itself:
            return tables.kinds()["unknown"]
        return (subject and subject.kind) or tables.kinds()["unknown"]

    @property
    def _exits_by_itself(self) -> bool:
        """Some code called `sys.exit` with an error, and not on a signal."""
        link, frames = self.incident.links[self.telling], self.origin.frames[self.telling]
        if link.type != "SystemExit":
            return False
        is_handlers = any(names_a_signal(frame.function) for frame in frames[-1:])
        return not is_handlers and "".join(link.message_lines).strip() not in _CODES_OF_A_STOP

    @cached_property
    def harmless_match(self) -> Matched | None:
        found = (self.matcher.best(s, self.situation, "harmless") for s in self.subjects.values())
        return next(filter(None, found), None)

    @cached_property
    def carried_text(self) -> str | None:
        """Another process's error, where an echo quotes it."""
        return next(filter(None, (m.captured.get("cause") for m in self.echoes.values())), None)

    @cached_property
    def likeness(self) -> str:
        """Equal for one failure on many ranks or in many requests, or logged and then raised."""
        if not self.informative:
            return next((matched.signature.id for matched in self.echoes.values()), "")
        return _SAME_TEXT.sub("0", _REQUEST_ID.sub("0", self.subjects[self.telling].text[:300]))[
            :120
        ]

    @cached_property
    def child_signal(self) -> str | None:
        """The signal in a notice such as "died unexpectedly (exit code: -9)", or a pool's."""
        if self.kind.name == "child-killed" and not self.echoes:
            return signal_in(self.subjects[self.telling].text)
        found = (re.search(_CHILD_EXIT, s.text[:1_000]) for s in self.subjects.values())
        return next((signal_of(int(code[1])) for code in found if code), None)

    @cached_property
    def ended_by(self) -> str | None:
        """What Slurm, a shell or a signal handler wrote."""
        if self.incident.ending:
            return self.incident.ending.reason
        is_signal = self.incident.form == "native" or self.kind.name == "interruption"
        texts = [subject.text[:300] for subject in self.subjects.values() if is_signal]
        found = (n for pattern, n in _INTERRUPTIONS if any(re.search(pattern, t) for t in texts))
        return next(found, None) or next(filter(None, map(signal_in, texts)), None)

    def is_quoted_in(self, text: str) -> bool:
        messages = ("".join(self.incident.links[i].message_lines[:1]) for i in self.informative)
        return any(_as_matched(message)[:30] in text for message in messages)

    def _says_little(self, index: int, *, wrapped: bool) -> bool:
        """What is half built or half dead often fails again as it is taken down."""
        if index == 0 and self.origin.broke_event_loop:
            return False
        is_plumbing = _is_plumbing(self.incident.links[index], wrapped=wrapped)
        kind = self.subjects[index].kind
        is_lasting = kind is not None and kind.name == "device-error"
        return is_plumbing or (tears_down(self.origin.frames[index]) and not is_lasting)

    def _is_probe(self, index: int) -> bool:
        """A probe is caught where it is made, and so never leaves the engine's step."""
        if not _PROBING.search(self.incident.links[index].type or ""):
            return False
        frames = self.origin.frames[index]
        return len(frames) < 2 or read_landmarks(frames).reach not in ("loop", "process")

    def _says(self, pattern: str) -> bool:
        subject = self.subjects.get(self.telling)
        return subject is not None and re.search(pattern, subject.text[:300]) is not None

    def _is_deadline_of_a_step(self, index: int) -> bool:
        """The V0 engine times its own step, which runs out whether or not a process died."""
        subject = self.subjects[index]
        in_loop = any(frame.function == "run_engine_loop" for frame in self.origin.frames[index])
        is_raised = in_loop and subject.type.endswith("TimeoutError")
        return is_raised or subject.text.startswith("Engine iteration timed out")

    def text_of(self, index: int) -> str:
        """A link as logged, with the statement where the exception has no text of its own."""
        link, frames = self.incident.links[index], self.origin.frames[index]
        message = "\n".join(link.message_lines).strip()
        if not link.type:
            return message
        if not message and frames and "Interrupt" not in link.type:
            message = frames[-1].statement
        return f"{link.type}: {message}" if message else link.type

    def subject_of(self, index: int) -> Subject:
        """Also for a link that is cut short of its exception."""
        return self.subjects.get(index) or self._subject(index)

    def _subject(self, index: int) -> Subject:
        text = _as_matched(self.text_of(index))
        site = self.sites[index]
        read_frames = partial(self._frames_text, index)
        return Subject(
            text,
            self.phase,
            self.incident.links[index].type or "",
            self.incident.heading,
            read_frames,
            self._earlier_lines,
            tables.kind_of(text),
            site and site.place,
            AtWork(read_frames, text, self.situation),
            self.owner,
        )

    def _frames_text(self, index: int) -> str:
        links, frames = self.incident.links, self.origin.frames
        outer = [
            frame
            for later in range(len(links) - 1, -1, -1)
            if links[later].relation != "nested"
            and (later > index or (later < index and links[index].relation == "nested"))
            for frame in frames[later]
        ]
        lines = (f"{f.path} in {f.function}: {f.statement[:300]}" for f in (*outer, *frames[index]))
        return "\n".join(lines)[-limits.MATCHED_CHARS :]

    def _earlier_lines(self) -> Sequence[NotedLine]:
        return [line for line in self.part.noted if line.logged_at < self.incident.logged_at]


def _as_matched(text: str) -> str:
    return " ".join(straight_quotes(text[: limits.MATCHED_CHARS]).split())


def _is_plumbing(link: Link, *, wrapped: bool) -> bool:
    name, has_message = link.type or "", any(link.message_lines)
    if name == "SystemExit":
        return not has_message or link.message_lines[0] in ("0", "1")
    waited_in_vain = wrapped and not has_message and name.endswith(("TimeoutError", "EOFError"))
    return waited_in_vain or _PLUMBING.search(name) is not None
