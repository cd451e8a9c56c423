"""Which process wrote a line, also where the prefixes of several have collided."""

from collections.abc import Container

from vllm_triage import facts, limits
from vllm_triage.parse import progress
from vllm_triage.parse.incidents import OpenIncidents, Slot
from vllm_triage.parse.roles import UNPREFIXED, identify
from vllm_triage.parse.types import ParsedProcess, ParsedRun
from vllm_triage.read.header import Author, authors

# A line's prefixes, torch's rank label and the host.
Label = tuple[str, str | None, str | None]


class Speakers:
    """Those of one run."""

    def __init__(self, run: ParsedRun) -> None:
        self._run = run
        self._known: dict[Label, ParsedProcess] = {}
        # When prefixes collide, the next lines without one belong to all but the last of them.
        self.owed: list[ParsedProcess] = []

    def known(self, label: Label) -> ParsedProcess | None:
        if self.owed:
            if not label[0]:
                return self.owed.pop(0)
            self.owed = []
        return self._known.get(label)

    def meet(self, label: Label, number: int) -> ParsedProcess:
        run, (prefixes, rank, host) = self._run, label
        if named := authors(prefixes):
            name, pid, address = named[-1]
            process = run.process(name, pid, address or host, number)
            run.is_vllm |= identify(name).is_vllm
            if identify(name).serves_http:
                progress.mark_server(run)
            if identify(name).is_rust:
                run.facts.set(facts.RUST_FRONT_END, True, "log")
            process.behind_actor |= identify(named[0].name).is_forwarded
            self.owed = [
                run.process(other.name, other.pid, address or host, number)
                for other in named[:-1]
                if other.pid != pid and _are_siblings(other.name, name)
            ]
        else:
            process = run.process(f"rank {rank}" if rank else UNPREFIXED, None, host, number)
        if not self.owed and len(self._known) < 4 * limits.PROCESSES:
            self._known[label] = process
        return process

    def first_authors(self, processes: Container[ParsedProcess]) -> list[Author]:
        """Whose prefix the lines of these begin with, which may be a parent's."""
        labels = (label for label, process in self._known.items() if process in processes)
        firsts = ((authors(prefixes)[0], host) for prefixes, _, host in labels if prefixes)
        return [first._replace(host=first.host or host) for first, host in firsts]

    def raiser(self, slot: Slot, stamp: str | None, opened: OpenIncidents) -> ParsedProcess:
        """Where its prefix is in doubt, an exception is of the traceback that began first."""
        guess, location = slot
        # A process without a prefix, such as an older engine, has tracebacks of its own.
        if guess.pid is None and slot in opened.by_slot:
            return guess
        raiser = opened.first_in_frames(location, stamp) or guess
        self.owed = [guess if owed is raiser else owed for owed in self.owed]
        return raiser


def _are_siblings(first: str, second: str) -> bool:
    """Siblings write at the same moment; a parent's prefix is only in front of its child's."""
    role = identify(first).role
    return role == identify(second).role and (role != "guest" or first == second)
