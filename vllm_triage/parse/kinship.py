"""Judge by hindsight which servers ran at once, and whose a child or an unprefixed death was.

No line names a process's parent, so each question is a list of tests, the surest first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from vllm_triage.parse.passages import Passage
from vllm_triage.parse.voices import ProcessVoice
from vllm_triage.read.header import signed_seconds

# A script starts its servers within this time, unless it waits for each to be ready.
_TOGETHER_SECONDS = 300
# In seconds. The imports alone take longer.
_TOO_SOON_FOR_A_RESTART = 1


@dataclass(slots=True, eq=False, repr=False)
class Server:
    front_end: ProcessVoice
    children: list[ProcessVoice] = field(default_factory=list)
    # An unprefixed line told of its end, or its next start began.
    ended_at: int = 0

    @property
    def has_lost_a_child(self) -> bool:
        return any(child.died_at for child in self.children)

    @property
    def engines(self) -> list[ProcessVoice]:
        return [child for child in self.children if child.identity.role == "engine"]

    def runs_at(self, at: int) -> bool:
        return self.front_end.first_at < at and not 0 < self.ended_at < at

    def starts_at(self, at: int) -> bool:
        return not 0 < self.front_end.ready_at < at

    def fate_after(self, at: int) -> int:
        """From 0 if it lived on, to 3 if its front end or engine failed with no life between."""
        if self.front_end.ready_at > at:
            return 0
        failed_at = max(voice.error_at for voice in (self.front_end, *self.engines))
        life_at = self.front_end.life_at
        return 2 * (failed_at > max(at, life_at)) + (life_at < at)


def overlap(older: ProcessVoice, newer: ProcessVoice, deaths: Sequence[int]) -> bool:
    """Whether the older front end outlasted the newer one's first line.

    `deaths` are those of children, and of front ends that wrote no prefix.
    """
    if is_from_before_the_log(newer, older) or older.opening_at > newer.last_stdout_at:
        return False
    # In `cat job.out job.err`, an earlier start also speaks below a later one.
    is_in_time = (signed_seconds(newer.first_stamp, older.last_stamp) or 0) >= 0
    is_between = newer.first_at < older.last_at < newer.record_at
    if older.last_stdout_at > newer.first_at or is_between:
        return is_in_time
    death = min((at for at in deaths if at > older.first_at), default=0)
    if _start_together(older, newer) and not 0 < death < newer.first_at:
        return True
    if older.ready_at or death < newer.first_at:
        return False
    # It was the older one's if the newer one lived on, or if only the older one complained.
    is_olders = newer.ready_at > 0 and newer.error_at < death < older.error_at
    return is_olders or death < min(newer.life_at, newer.record_at)


def _start_together(older: ProcessVoice, newer: ProcessVoice) -> bool:
    """A front end is silent while its engine loads, and a restart seldom changes the port."""
    gap = signed_seconds(older.last_stamp, newer.first_stamp)
    if gap is None or older.ready_at or older.error_at or not newer.opening_at:
        return False
    has_other_port = older.port not in (None, newer.port)
    return 0 <= gap <= (_TOGETHER_SECONDS if has_other_port else _TOO_SOON_FOR_A_RESTART)


def has_a_writer_for_each_line(voices: Sequence[ProcessVoice]) -> bool:
    """Behind `logger`, the journal's pid is new on each line, and names no server."""
    front_ends = [voice for voice in voices if voice.identity.is_sole_front_end]
    is_repeated = len({voice.pid for voice in front_ends}) + 1 < len(front_ends)
    return is_repeated and all(voice.first_at == voice.last_at for voice in voices)


def is_from_before_the_log(front_end: ProcessVoice, other: ProcessVoice) -> bool:
    """A server that was not stopped goes on writing to the file that its successor has emptied."""
    return other.opening_at > 0 and not front_end.opening_at


def predecessor_of(new: Server, seated: Sequence[Server], deaths: Sequence[int]) -> Server | None:
    """The server whose next start this is, if any."""
    beside = [s for s in seated if overlap(s.front_end, new.front_end, deaths)]
    since = min((server.front_end.first_at for server in beside), default=None)
    # One that ran beside those too is a server of its own, unless it has the same port.
    gone = [
        server
        for server in seated
        if server not in beside
        and (since is None or server.front_end.last_at < since or _share_a_port(server, new))
    ]
    return next(iter(narrowed(gone, lambda server: _share_a_port(server, new))), None)


def surest_first(child: ProcessVoice) -> tuple[bool, bool, int]:
    """A worker's fate shows in its engine's, and a death says more than an order of birth."""
    return child.identity.role != "engine", not child.died_at, child.pid


def possible_parents(
    child: ProcessVoice, servers: Sequence[Server], deaths: Sequence[int]
) -> list[Server]:
    at = child.first_at
    return narrowed(
        servers,
        lambda server: server.runs_at(at),
        lambda server: server.front_end.host == child.host,
        lambda server: server.front_end.writer == child.writer,
        lambda server: any(map(child.is_sibling_of, server.children)),
        lambda server: server.starts_at(at),
        lambda server: child.names(server.front_end.model),
        lambda server: not any(0 < engine.died_at < at for engine in server.engines),
        lambda server: not any(server.front_end.last_at < death < at for death in deaths),
    )


def parent_of(child: ProcessVoice, servers: Sequence[Server]) -> Server:
    """Of its possible parents, for a new child. Pids and servers both come in order of birth."""
    childless = narrowed(servers, lambda server: not _has_namesake(server, child))
    childless.sort(key=lambda server: server.front_end.last_at < child.first_at)
    return mourner_of(child, childless) if child.error_at else childless[0]


def mourner_of(child: ProcessVoice, servers: Sequence[Server]) -> Server:
    """The first of the servers that fared worst after the child's error."""
    likely = narrowed(servers, lambda s: not (child.failed_to_start and s.front_end.ready_at))
    return max(likely, key=lambda server: server.fate_after(child.error_at))


def victims_of(passages: Sequence[Passage], servers: Sequence[Server]) -> dict[Passage, Server]:
    """For those that tell of a death."""
    victims = {}
    for passage in passages:
        victim = None
        if passage.is_childs or passage.is_crash:
            victim = _worst_off(passage.at, servers)
        elif passage.is_front_ends_death or passage.is_notice:
            victim = _silent_from(passage, servers)
        if victim:
            victims[passage] = victim
        if victim and passage.is_front_ends_death:
            victim.ended_at = victim.ended_at or passage.at
    return victims


def _worst_off(at: int, servers: Sequence[Server]) -> Server:
    likely = narrowed(
        servers,
        lambda server: server.runs_at(at),
        lambda server: server.has_lost_a_child and server.front_end.last_at > at,
        lambda server: server.fate_after(at) > 0,
        lambda server: server.has_lost_a_child,
    )
    return max(likely, key=lambda server: (server.fate_after(at), server.starts_at(at)))


def _silent_from(passage: Passage, servers: Sequence[Server]) -> Server | None:
    at = passage.at
    likely = narrowed(
        [server for server in servers if server.front_end.last_at < at],
        lambda server: server.front_end.pid == passage.pid,
        lambda server: server.runs_at(at) or passage.is_notice,
        lambda server: server.has_lost_a_child,
        lambda server: server.starts_at(at),
    )
    return max(likely, key=lambda server: server.front_end.last_at, default=None)


def _share_a_port(server: Server, other: Server) -> bool:
    return server.front_end.port is not None and server.front_end.port == other.front_end.port


def _has_namesake(server: Server, child: ProcessVoice) -> bool:
    return any(other.name == child.name for other in server.children)


def narrowed(servers: Sequence[Server], *tests: Callable[[Server], bool]) -> list[Server]:
    """A test that no server passes is passed over."""
    left = list(servers)
    for test in tests:
        left = list(filter(test, left)) or left
    return left
