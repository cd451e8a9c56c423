"""Decide a run's outcome from the fates of its failures and from how it is said to have ended."""

from collections.abc import Sequence
from typing import NamedTuple

from vllm_triage import facts
from vllm_triage.classify.absence import Absence
from vllm_triage.classify.failures import Classified
from vllm_triage.classify.record import Failure
from vllm_triage.classify.shutdowns import shut_down_unasked
from vllm_triage.diagnose.root import Standing, root_of, standings_of
from vllm_triage.diagnose.rules import Rule, first_that_holds
from vllm_triage.diagnose.survival import SURVIVAL, SurvivalRule
from vllm_triage.model import FAILED, Outcome
from vllm_triage.parse import endings
from vllm_triage.parse.types import Ending, ParsedRun


class Life(NamedTuple):
    """What the outcome depends on."""

    root: Failure | None
    was_ready: bool
    was_refused: bool
    # Its surroundings say that it ended, in whatever way; and that it did so by a fault.
    has_ended: bool
    ended_badly: bool
    shut_down_unasked: bool
    is_found_gone: bool


OUTCOMES: tuple[Rule[Life, Outcome], ...] = (
    Rule(
        "died-starting",
        lambda life: life.root and life.root.record.moment == "starting",
        "startup_failure",
        "A failure ended it before it was ready.",
    ),
    Rule(
        "died-serving",
        lambda life: life.root,
        "runtime_crash",
        "A failure ended it after it was ready.",
    ),
    Rule(
        "never-ran",
        lambda life: life.was_refused,
        "startup_failure",
        "Docker or Kubernetes did not start the container.",
    ),
    Rule(
        "ended-starting",
        lambda life: life.has_ended and not life.was_ready,
        "startup_failure",
        "It logged no fatal error, but it ended before it was ready.",
    ),
    Rule(
        "gone-starting",
        lambda life: life.is_found_gone and not life.was_ready,
        "startup_failure",
        "It logged no fatal error, but a later line shows that it was gone before it was ready.",
    ),
    Rule(
        "still-starting",
        lambda life: not life.was_ready,
        "incomplete",
        "Nothing shows that it became ready, or that it died.",
    ),
    Rule(
        "ended-badly",
        lambda life: life.ended_badly,
        "runtime_crash",
        "It logged no fatal error, but it was killed or exited with an error.",
    ),
    Rule(
        "shut-down-unasked",
        lambda life: life.shut_down_unasked,
        "runtime_crash",
        "It shut down with no signal logged, as it does once its engine has died.",
    ),
    Rule(
        "gone-serving",
        lambda life: life.is_found_gone,
        "runtime_crash",
        "It logged no fatal error and no stop, but a later line shows that it was gone.",
    ),
    Rule(
        "lived",
        lambda life: True,
        "healthy",
        "It became ready, and nothing shows that it died of a fault.",
    ),
)


class Verdict(NamedTuple):
    rule: Rule[Life, Outcome]
    survival: dict[Failure, SurvivalRule]
    # The failures that belong to the death, in their order.
    standings: dict[Failure, Standing]
    # The cause, or else the earliest notice of a death; None if only the ending tells of one.
    root: Failure | None
    ended_by: str | None
    # Nothing proves the death: an error is only the last that was heard.
    is_doubtful: bool
    # What shows the death, where neither a failure nor the ending does.
    absence: Absence | None

    @property
    def outcome(self) -> Outcome:
        return self.rule.result

    @property
    def fatal(self) -> list[Failure]:
        return list(self.standings)


def judge(parts: Sequence[ParsedRun], classified: Classified, ending: Ending) -> Verdict:
    failures = classified.failures
    survival = {failure: first_that_holds(SURVIVAL, failure.record) for failure in failures}
    is_current = not ending.running_again
    told = endings.ended_by(ending)
    was_refused = told == endings.REFUSED and not any(part.has_started for part in parts)
    told = None if told == endings.REFUSED and not was_refused else told
    # A shutdown that is under way may be cut short by a kill, as when a grace period ends.
    is_stopping = classified.stop_was_asked or (told is not None and any(p.stop for p in parts))
    ended_badly = endings.is_bad(ending, stop_was_asked=is_stopping)
    if told is None and _script_explains_its_code(failures):
        ended_badly = False

    is_proven = any(rule.result == "death" for rule in survival.values())
    # A kill from outside explains a silence better than the error before it does.
    fatal = [] if told in endings.EXPLAINED and not is_proven else _fatal(survival, ended_badly)
    if bug := _bug_of_the_lost_rank(failures, fatal):
        fatal = [bug, *fatal]
    standings = standings_of(fatal)
    root = root_of(standings) if fatal else None
    stop_signal = _stop_signal(parts, classified)
    has_ended = is_current and bool(told or ending.exit_code or ending.failed)
    absence = None if root or ended_badly else _unexplained_absence(classified, ending)
    life = Life(
        root,
        classified.was_ready,
        was_refused,
        has_ended or bool(stop_signal),
        ended_badly,
        not classified.stop_was_asked and shut_down_unasked(parts),
        absence is not None,
    )
    rule = first_that_holds(OUTCOMES, life)

    logged = _logged_ending(failures)
    ended_by = told if told in endings.EXPLAINED else logged or told
    died_first = not root.record.is_interruption if root else life.shut_down_unasked
    if died_first and logged in endings.REQUESTED:
        # A job that went on after vLLM died was ended by its time limit, but vLLM was not.
        ended_by = told
    elif rule.result == "healthy" and not is_current:
        ended_by = logged
    elif not root and rule.result != "runtime_crash":
        ended_by = ended_by or stop_signal
    if absence and rule.result in FAILED:
        ended_by = ended_by or absence.signal
    is_doubtful = rule.result in FAILED and not (is_proven or ended_badly or life.has_ended)
    return Verdict(rule, survival, standings, root, ended_by, is_doubtful, absence)


def _script_explains_its_code(failures: Sequence[Failure]) -> bool:
    """Its own bug, or a client's, ends the job with an error too."""
    for failure in reversed(failures):
        record = failure.record
        is_launchers_echo = failure.is_bare_echo and record.owner == "script"
        if not (is_launchers_echo or record.reach == "clean-up"):
            # It may print what it has caught, and exit by itself.
            is_last_word = not record.in_server and record.sequel != "went-on"
            return failure.ends_script or (record.owner == "script" and is_last_word)
    return False


def _fatal(survival: dict[Failure, SurvivalRule], ended_badly: bool) -> list[Failure]:
    """The failures that show the death or led to it, and those that came in its wake."""
    fatal, has_died = [], False
    for failure, rule in survival.items():
        record, fate = failure.record, rule.result
        has_died |= fate in ("death", "last-word")
        is_late = record.moment == "stopping" or (
            fate in ("aside", "survived") and record.moment == "serving"
        )
        in_wake = has_died and is_late and record.reach != "clean-up" and not record.is_interruption
        if fate in ("death", "last-word", "suspect") or in_wake:
            fatal.append(failure)
    has_cause = any(failure.record.voice == "cause" for failure in fatal)
    return fatal if has_died or (ended_badly and has_cause) else []


def _bug_of_the_lost_rank(failures: Sequence[Failure], fatal: list[Failure]) -> Failure | None:
    """A script's own error ends one rank, and the others then fail for want of it."""
    causes = {failure.record.kind.name for failure in fatal if failure.record.voice == "cause"}
    if causes != {"peer-lost"}:
        return None
    earlier = failures[: failures.index(fatal[0])]
    ends = (f for f in earlier if f.ends_script and f.process.identity.is_rank_label)
    return next((f for f in ends if f.record.sequel != "went-on"), None)


def _unexplained_absence(classified: Classified, ending: Ending) -> Absence | None:
    """A stop, a known ending or a script's own last error explains why vLLM is gone."""
    absence = classified.absence
    if absence is None or classified.stop_was_asked or ending.text or ending.exit_code is not None:
        return None
    ends = (f for f in classified.failures if f.ends_script or f.record.is_interruption)
    is_explained = not absence.part.is_server and any(ends)
    return None if is_explained else absence


def _stop_signal(parts: Sequence[ParsedRun], classified: Classified) -> str | None:
    signal = next(filter(None, (part.facts.get(facts.STOP_SIGNAL) for part in parts)), None)
    # That is how a script which returns stops its engine.
    is_return = signal == "SIGTERM" and not any(part.is_server for part in parts)
    return None if is_return and classified.was_ready else signal


def _logged_ending(failures: Sequence[Failure]) -> str | None:
    """What the server answered requests after was another program's end."""
    own = (f for f in failures if not (f.ends_script and f.incident.form == "native"))
    told = [f.chain.ended_by for f in own if f.part.served_at < f.incident.logged_at]
    order = (*endings.EXPLAINED, "cancelled", "SIGTERM", "SIGINT", "SIGKILL", *told)
    return next((reason for reason in order if reason and reason in told), None)
