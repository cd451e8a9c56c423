"""Which of the failures that belong to a death came first in cause and effect."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from vllm_triage.classify.record import Failure, Record
from vllm_triage.diagnose.rules import Rule, first_that_holds
from vllm_triage.model import Owner

_PARENTS: dict[Owner, tuple[Owner, ...]] = {
    "engine": ("front-end",),
    "worker": ("engine", "front-end"),
}


class Claim(NamedTuple):
    """A failure's record, and where it stands among the others."""

    record: Record
    before_notice: bool
    # In the file of the first notice of a death, and after it.
    after_notice: bool
    after_a_cause: bool
    # It is the first echo that quotes another process's error.
    relays: bool
    # Such an echo exists, and quotes another error than this.
    is_passed_over: bool
    only_passes_on: bool
    is_of_a_teardown: bool
    # A shell or native code wrote it, as a process ended.
    is_native: bool
    # SIGTERM from its parent, which stops its children before it tells of its own error.
    is_stopped_by_parent: bool
    # Ray has passed on an error of vLLM's own, which may come after what it caused.
    beside_an_actors_error: bool

    @property
    def is_own_error(self) -> bool:
        """Neither a peer that went away, nor a client that finds the server gone."""
        record = self.record
        is_outside = record.kind.name == "peer-lost" or record.owner in ("client", "other")
        return record.voice == "cause" and not is_outside

    @property
    def is_plain_cause(self) -> bool:
        record = self.record
        if not self.is_own_error or self.only_passes_on or self.is_stopped_by_parent:
            return False
        if record.is_side_work or (self.is_native and self.after_notice and self.after_a_cause):
            return False
        return not (record.is_interruption and (self.after_notice or self.after_a_cause))

    @property
    def may_be_effect(self) -> bool:
        """What follows a death may be a wrapper script's complaint, or a request's."""
        record = self.record
        is_telling = record.owner == "engine" or (record.is_vllms and record.moment == "starting")
        is_late = self.after_notice and (self.only_passes_on or not is_telling)
        return is_late or self.is_of_a_teardown

    @property
    def is_onlookers(self) -> bool:
        """A script that waits for a server, or outlives its engine, only reports the outcome."""
        is_outside = self.record.in_server or self.after_notice or self.beside_an_actors_error
        return self.record.owner == "script" and is_outside


Standing = Rule[Claim, None]


def _standing(name: str, holds: Callable[[Claim], object], text: str) -> Standing:
    return Rule(name, holds, None, text)


# The strongest first. The root is the earliest failure of the strongest standing.
STANDINGS = (
    _standing(
        "final-error",
        lambda c: c.is_plain_cause and c.record.is_final and not c.is_onlookers,
        "It ended its process or the engine's step, and follows from no other error.",
    ),
    _standing(
        "caught-error",
        lambda c: c.is_plain_cause and not (c.may_be_effect or c.is_passed_over),
        "It was caught and logged, and follows from no other error.",
    ),
    _standing(
        "relayed-error",
        lambda c: c.relays,
        "It quotes the error of another process, whose own lines count for more.",
    ),
    _standing(
        "side-error",
        lambda c: (
            c.is_own_error
            and not (c.may_be_effect or (c.after_notice and c.record.is_interruption))
        ),
        "It is an error of its own, but another explains the death better.",
    ),
    _standing(
        "lost-peer",
        lambda c: (
            c.record.kind.name == "peer-lost" and c.record.voice == "cause" and not c.after_notice
        ),
        "It says that the other end of a connection went away.",
    ),
    _standing(
        "cut-traceback",
        lambda c: c.record.voice == "cut" and c.before_notice,
        "It came before any notice of a death, but its exception is missing.",
    ),
    _standing(
        "notice",
        lambda c: c.record.voice == "echo" and c.record.tells_of_death,
        "It says only that another process died.",
    ),
    _standing(
        "late-cut-traceback",
        lambda c: c.record.voice == "cut",
        "Its exception is missing, and a death was told before it.",
    ),
    _standing("aftermath", lambda c: True, "It may be a mere effect of the death."),
)


def standings_of(fatal: Sequence[Failure]) -> dict[Failure, Standing]:
    notices = (
        i for i, f in enumerate(fatal) if f.record.voice == "echo" and f.record.tells_of_death
    )
    first_notice = next(notices, len(fatal))
    relay = next((f for f in fatal if f.record.voice == "echo" and f.chain.carried_text), None)
    relayed = relay.chain.carried_text if relay else None
    standings, after_a_cause = {}, False
    # Ray passes a worker's error on only after the engine has given up waiting for it.
    after_a_worker = any(f.process.is_forwarded and _is_a_workers_own(f.record) for f in fatal)
    has_actors_error = any(f.process.is_forwarded and _is_vllms_end(f.record) for f in fatal)
    for index, failure in enumerate(fatal):
        record = failure.record
        claim = Claim(
            record,
            before_notice=index < first_notice,
            after_notice=index > first_notice and failure.part is fatal[first_notice].part,
            after_a_cause=after_a_cause,
            relays=failure is relay,
            is_passed_over=relayed is not None and not failure.chain.is_quoted_in(relayed),
            only_passes_on=failure.chain.only_passes_on
            or (after_a_worker and failure.chain.is_deadline),
            is_of_a_teardown=failure.chain.is_of_a_teardown,
            is_native=failure.incident.form == "native",
            is_stopped_by_parent=_is_stopped_by_parent(failure, islice(fatal, index + 1, None)),
            beside_an_actors_error=has_actors_error and not failure.process.is_forwarded,
        )
        standings[failure] = first_that_holds(STANDINGS, claim)
        is_cause = record.voice == "cause" and not (record.is_interruption or record.is_side_work)
        after_a_cause |= is_cause
        after_a_worker |= _is_a_workers_own(record)
    return standings


def root_of(standings: dict[Failure, Standing]) -> Failure:
    best = min(standings, key=lambda failure: STANDINGS.index(standings[failure]))
    if best.record.voice != "cause":
        return best
    if dump := _dump_of(best, standings):
        return dump
    # The same failure may have been logged before it was raised.
    same = [
        f
        for f in standings
        if f.record.voice == "cause"
        and (f.chain.likeness, f.incident.form) == (best.chain.likeness, best.incident.form)
    ]
    # Ray raises a worker's error in the engine before it passes on the worker's own lines.
    raised = (f for f in same if f.record.owner == "worker" and best.chain.is_remote)
    return next(raised, same[0])


def _dump_of(notice: Failure, failures: Iterable[Failure]) -> Failure | None:
    """Several handlers may tell of one signal, and only Python's says where it came."""
    if notice.incident.form != "native" or notice.record.site or not notice.chain.ended_by:
        return None
    dumps = (f for f in failures if f.incident.form == "native" and f.record.site)
    own = (dump for dump in dumps if dump.process == notice.process)
    return next((dump for dump in own if dump.chain.ended_by == notice.chain.ended_by), None)


def _is_stopped_by_parent(failure: Failure, later: Iterable[Failure]) -> bool:
    parents = _PARENTS.get(failure.record.owner)
    if parents is None or failure.chain.ended_by != "SIGTERM":
        return False
    ends = (f.record for f in later if f.record.owner in parents and f.record.is_final)
    return any(map(_has_own_reason, ends))


def _is_a_workers_own(record: Record) -> bool:
    return record.owner == "worker" and _has_own_reason(record)


def _is_vllms_end(record: Record) -> bool:
    return record.is_vllms and record.is_final and _has_own_reason(record)


def _has_own_reason(record: Record) -> bool:
    is_own = record.kind.name not in ("peer-lost", "collective", "interruption")
    return is_own and record.voice == "cause" and not record.is_side_work
