"""Whether a run became ready, also where the usual line is missing, and what came after that."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from vllm_triage import facts
from vllm_triage.model import Phase
from vllm_triage.parse.types import Incident, Origin, ParsedRun
from vllm_triage.read.header import signed_seconds

_OLDEST_WITH_READY_LINE = (0, 6, 5)

Origins = Mapping[Incident, Origin]


@dataclass(frozen=True, slots=True)
class Readiness:
    # The tick from which each part shows a vLLM that is up.
    since: dict[ParsedRun, int]

    @classmethod
    def of(
        cls,
        origins: Mapping[ParsedRun, Origins],
        release: tuple[int, int, int],
    ) -> "Readiness":
        since = {}
        for part, own in origins.items():
            if part.ready:
                signs = (part.ready.reached_at, *_uses(own, part))
                since[part] = min(signs) if part.shows_start else 0
            elif (
                _ends_as_if_ready(part, release)
                or _shows_use(own, part)
                or _was_cut(own.values(), part)
            ):
                since[part] = part.last_step_at
        if since:
            ready = next((part.ready.stamp for part in since if part.ready), None)
            since = {p: 0 for p, own in origins.items() if _is_late(p, own, ready)} | since
        return cls(since)

    def __bool__(self) -> bool:
        return bool(self.since)

    def came_after(self, incident: Incident, part: ParsedRun) -> bool:
        """Whether the run got ready later than this incident, in this file or in another."""
        return bool(self) and (part not in self.since or self.since[part] > incident.logged_at)

    def phase_of(self, incident: Incident, origin: Origin, part: ParsedRun) -> Phase:
        by_frames = origin.phase
        if by_frames == "import" and part.openings:
            by_frames = None
        if not self or self.came_after(incident, part):
            # Warm-up runs code that otherwise only requests do.
            is_final = origin.reach in ("process", "loop") and not origin.phase_is_guess
            # Once the HTTP server is being set up, the model's warm-up is over.
            is_final |= origin.reach == "loop" and incident.phase == "http"
            is_warm_up = by_frames == "serving" and not is_final
            return incident.phase if is_warm_up else by_frames or incident.phase
        # A script may build a second engine, and a server may start again without its banner.
        is_new_process = origin.reach == "process" and origin.role is not None
        if origin.builds_engine and (is_new_process or not part.is_server):
            return by_frames or ("engine" if incident.after_ready else incident.phase)
        if by_frames == "http" and part.is_ready_as_script:
            return by_frames
        if part.is_ready_as_script and facts.UVICORN_HEARD in part.facts:
            # An app built its engine, and uvicorn never said that the app was up.
            return by_frames or "http"
        return "serving" if incident.after_ready else by_frames or "serving"


def _is_late(part: ParsedRun, incidents: Iterable[Incident], ready: str | None) -> bool:
    """stderr alone shows neither progress nor time, so what its frames do not place is late."""
    if not part.has_records:
        return True
    delays = (signed_seconds(ready, incident.stamp) or 0 for incident in incidents)
    return not part.phases and min(delays, default=0) > 0


def _ends_as_if_ready(part: ParsedRun, release: tuple[int, int, int]) -> bool:
    known = part.facts
    if facts.RUST_FRONT_END in known:
        # It logs on stderr, so on stdout the engine has the last word.
        is_heard = any(process.identity.is_rust for process in part.processes.values())
        return part.phase == "http" and not is_heard
    if part.is_server:
        # uvicorn says on stderr that it is up, so on stdout the routes are the last word.
        return facts.ROUTES_LISTED in known and facts.UVICORN_HEARD not in known
    is_old = release < _OLDEST_WITH_READY_LINE or facts.ANCIENT in known
    will_capture = known.get(facts.DEVICE) == "cuda" and not known.get(facts.ENFORCE_EAGER)
    is_done = part.phase == "kv-cache" and not will_capture
    return is_old and (is_done or facts.GRAPHS_CAPTURED in known)


def _was_cut(origins: Iterable[Origin], part: ParsedRun) -> bool:
    """Only vLLM's HTTP server logs a signal, so the lines that end the start were left out."""
    may_end_a_start = (o.reach == "process" and o.phase != "serving" for o in origins)
    # The Rust front end runs, and logs a signal, from the start.
    is_of_http = part.signalled_stop is not None and facts.RUST_FRONT_END not in part.facts
    return is_of_http and "http" not in part.phases and not any(may_end_a_start)


def _uses(origins: Origins, part: ParsedRun) -> list[int]:
    """Where the end of the start is left out, an error may be the first sign that it came."""
    if "http" in part.phases or facts.UVICORN_HEARD in part.facts:
        return []
    steps = (step.reached_at for phase, step in part.phases.items() if phase != "serving")
    last_step_at = max(steps, default=0)
    uses = (
        incident.logged_at
        for incident, origin in origins.items()
        if origin.phase == "serving" and not origin.phase_is_guess and origin.program == "vllm"
    )
    return [at for at in uses if at > last_step_at]


def _shows_use(origins: Origins, part: ParsedRun) -> bool:
    """An excerpt may show that vLLM was up only by where an error happened."""
    start_failed = any(
        origin.reach == "process" and origin.phase not in (None, "serving")
        for origin in origins.values()
    )

    if part.http_stopped_first and not (part.phases or start_failed):
        # uvicorn logs a shutdown only once it has served.
        return True

    def counts(incident: Incident, origin: Origin) -> bool:
        if origin.reach in ("process", "loop") and not origin.phase_is_guess:
            return origin.program != "client"
        # A server's start calls its engine and renders templates, and a wrapper's own routes
        # answer while the model still loads.
        is_start = start_failed or (part.phase == "http" and origin.reach != "loop")
        is_start |= part.last_step_at > incident.logged_at
        return not is_start and (origin.program == "vllm" or not part.phases)

    # Only the file that logged it says so, and a start-up may log from there too.
    is_bare = not (part.phases or start_failed)
    return any(
        counts(incident, origin)
        if origin.phase == "serving"
        else is_bare and _is_of_a_request(origin)
        for incident, origin in origins.items()
    )


def _is_of_a_request(origin: Origin) -> bool:
    return origin.reach == "request" and origin.phase is None and not origin.builds_engine
