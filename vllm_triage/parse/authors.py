"""Raw output has no prefix from 0.31, and native output never has: go by its frames."""

import re

from vllm_triage.parse.origin import origin_of
from vllm_triage.parse.roles import CHILD_PROCESS, STAND_INS, UNKNOWN_PROCESS, UNPREFIXED
from vllm_triage.parse.types import Incident, ParsedProcess, ParsedRun


def author_of(incident: Incident, run: ParsedRun) -> ParsedProcess:
    own = incident.process
    is_rusts = incident.form == "exit"
    named = [p for p in run.processes.values() if p.pid and p.identity.is_rust == is_rusts]
    if own.name != UNPREFIXED or incident.level is not None or not named:
        return own
    if heading := re.fullmatch(r"Process ([\w-]{1,60}):", incident.heading):
        same = (process for process in named if process.name == heading[1])
        return next(same, None) or _stand_in(heading[1], incident)
    role = origin_of(incident).role
    if role == "guest":
        return _stand_in(CHILD_PROCESS, incident)
    is_stray = incident.form == "lone" and run.is_server and not incident.links[0].type
    is_unsigned = is_stray or incident.form in ("native", "line")
    if role is None and is_unsigned and not incident.ends_front_end:
        return _stand_in(UNKNOWN_PROCESS, incident)
    fitting = [process for process in named if process.identity.role == (role or "front-end")]
    if role in STAND_INS:
        return fitting[0] if len(fitting) == 1 else _stand_in(STAND_INS[role], incident)
    return fitting[0] if len(fitting) == 1 else own


def _stand_in(name: str, incident: Incident) -> ParsedProcess:
    line, stamp = incident.first_line, incident.stamp
    return ParsedProcess(name, None, None, line, line, stamp, stamp)
