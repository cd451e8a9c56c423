"""Classify all the failures of one run."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from vllm_triage.classify import lines
from vllm_triage.classify.absence import Absence, absence_of
from vllm_triage.classify.chain import Chain
from vllm_triage.classify.owners import owner_of
from vllm_triage.classify.precedence import engine_went_first, lacks_engines_stop
from vllm_triage.classify.reach import reach_of, was_raised_to_a_script
from vllm_triage.classify.readiness import Readiness
from vllm_triage.classify.record import Failure, Record, Voice
from vllm_triage.classify.sequels import Sequels
from vllm_triage.classify.stops import Stops
from vllm_triage.classify.strays import telling_stray
from vllm_triage.facts import DEFAULT_PORT
from vllm_triage.library.matcher import Matched, Matcher
from vllm_triage.library.situation import Situation
from vllm_triage.parse.authors import author_of
from vllm_triage.parse.origin import origin_of
from vllm_triage.parse.types import Ending, Incident, Origin, ParsedRun
from vllm_triage.read.header import seconds_of


class Classified(NamedTuple):
    # In the order in which they happened.
    failures: list[Failure]
    was_ready: bool
    stop_was_asked: bool
    absence: Absence | None


def classify(
    parts: Sequence[ParsedRun], ending: Ending, matcher: Matcher, situation: Situation
) -> Classified:
    """`parts` holds one run, with one part for each file that has some of it."""
    origins: dict[ParsedRun, dict[Incident, Origin]] = {}
    for part in parts:
        incidents = part.all_incidents()
        incidents += lines.other_incidents(part, incidents)
        origins[part] = {incident: origin_of(incident) for incident in incidents}
    own_origins = {
        part: {i: origin for i, origin in own.items() if owner_of(i, origin, part) != "other"}
        for part, own in origins.items()
    }
    readiness = Readiness.of(own_origins, situation.release.number)
    # In a pair of streams, only stdout may say which processes there are.
    named = [part for part in parts if any(p.pid is not None for p in part.processes.values())]

    def failure(
        incident: Incident, origin: Origin, part: ParsedRun, line_match: Matched | None = None
    ) -> Failure:
        phase, owner = readiness.phase_of(incident, origin, part), owner_of(incident, origin, part)
        chain = Chain(incident, origin, part, phase, owner, matcher, situation, line_match)
        process = author_of(incident, named[0] if len(named) == 1 else part)
        return Failure(incident, part, process, chain, _record_of(chain))

    failures = []
    for part in parts:
        own = [failure(incident, origin, part) for incident, origin in origins[part].items()]
        lacks_cause = all(found.record.voice == "echo" for found in own)
        for incident, matched in lines.fatal_lines(
            part, matcher, situation, lacks_cause=lacks_cause
        ):
            own.append(failure(incident, origin_of(incident), part, matched))
        only_echoes = bool(own) and all(found.is_bare_echo for found in own)
        for incident in telling_stray(part, [f.incident for f in own], only_echoes=only_echoes):
            own.append(failure(incident, origin_of(incident), part))
        failures += sorted(own, key=lambda found: found.incident.logged_at)
    if len(parts) > 1:
        failures.sort(key=_time_across_files)
    lacks_stop = lacks_engines_stop(parts, situation.release)
    went_first = engine_went_first(failures, parts, situation.release)
    stops = Stops(
        failures, parts, ending, lacks_engines_stop=lacks_stop, engine_went_first=went_first
    )
    stops.mark()
    Sequels(failures, readiness, stops, ending).complete()
    port = str(situation.get("--port") or DEFAULT_PORT)
    absence = absence_of(
        parts, failures, was_ready=bool(readiness), lacks_stop=lacks_stop, port=port
    )
    return Classified(failures, bool(readiness), stops.was_asked, absence)


def _record_of(chain: Chain) -> Record:
    """All that the failure itself says. Its sequel, and whether it came in a stop, follow."""
    origin, part = chain.origin, chain.part
    reach = reach_of(chain)
    # An engine that catches a worker's error, and hands it to the caller, has lost nothing.
    is_handed_on = reach == "call" and chain.phase == "serving" and chain.carried_text is not None
    proves = any(matched.signature.proves_death for matched in chain.echoes.values())
    return Record(
        kind=chain.kind,
        site=chain.sites[chain.telling],
        features=chain.subject_of(chain.telling).features or (),
        phase=chain.phase,
        owner=chain.owner,
        sequel="silence",
        moment="serving" if chain.phase == "serving" else "starting",
        reach=reach,
        voice=_voice_of(chain),
        tells_of_death=proves and reach != "clean-up" and not is_handed_on,
        is_known_harmless=reach not in ("process", "loop") and _is_known_harmless(chain),
        ruins_device=chain.ruins_device,
        in_server=part.answers_http,
        in_engine_call=origin.calls_engine or _ended_a_batch(chain),
        is_side_work=origin.caught_aside and part.hung_at < chain.incident.logged_at,
    )


def _is_known_harmless(chain: Chain) -> bool:
    matched = chain.harmless_match
    if matched is None:
        return False
    fails_a_request = matched.signature.category is not None
    return not (fails_a_request and was_raised_to_a_script(chain))


def _ended_a_batch(chain: Chain) -> bool:
    """Python printed it as the script ended, or the log ends in it, with a batch under way."""
    incident, part = chain.incident, chain.part
    is_stuck = part.mid_batch and part.alive_at < incident.logged_at
    is_last = chain.origin.reach == "process" or incident.links[-1].type is None
    return is_stuck and incident.form == "traceback" and is_last


def _voice_of(chain: Chain) -> Voice:
    if not chain.informative:
        return "echo" if chain.subjects else "cut"
    is_remark = chain.incident.form == "record" and not chain.incident.links[0].type
    return "remark" if is_remark else "cause"


def _time_across_files(failure: Failure) -> float:
    """Time stamps decide; stderr has none, and only repeats or echoes stdout."""
    if failure.incident.stamp:
        return seconds_of(failure.incident.stamp)
    is_crash = failure.incident.form == "native" and not failure.record.is_interruption
    return -inf if is_crash else inf
