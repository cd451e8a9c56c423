"""Name the pod, unit or log stream that a line of a journal or an export came from."""

from collections.abc import Collection, Mapping

from vllm_triage.model import Report

# They speak of other units, so their lines belong to no replica.
_SYSTEM_VOICES = (
    *("systemd", "init.scope", "kernel", "earlyoom", "oomd", "slurm"),
    *("kubelet", "k3s", "dockerd", "containerd", "crio"),
)
# Each row is one part of a name, as the stores spell its field. The first field present counts.
_POD = (
    ("namespace", "namespace_name", "kube_namespace", "k8s_namespace_name"),
    ("pod", "podName", "PodName", "pod_name", "k8s_pod_name", "kubernetes.pod.name"),
    ("container", "containerName", "container_name", "k8s_container_name", "Container Name"),
)
_UNIT = (
    ("_HOSTNAME", "host", "Host", "hostname"),
    (
        *("CONTAINER_NAME", "_SYSTEMD_USER_UNIT", "_SYSTEMD_UNIT", "SYSLOG_IDENTIFIER"),
        *("logStreamName", "@logStream", "unit", "service", "Service", "service_name"),
    ),
)
# These may also tell one server's streams or nodes apart, so `signers.py` weighs them.
_BYLINES = ("instanceId", "instance", "replica_id", "container_id", "filename")
POD_FIELDS = frozenset(_POD[1] + _POD[2])
_NAMING_FIELDS = frozenset(field for row in (*_POD, *_UNIT, _BYLINES) for field in row)
_LONGEST_PART = 200
_LONGEST_REPEATED = 2_000


def is_system_voice(identifier: object) -> bool:
    return isinstance(identifier, str) and identifier.startswith(_SYSTEM_VOICES)


def replica_of(fields: Mapping[str, object]) -> str:
    """No pid is part of a name: a unit's children have their own, and so has its next start."""
    if _NAMING_FIELDS.isdisjoint(fields) or is_system_voice(fields.get("SYSLOG_IDENTIFIER")):
        return ""
    # Without a pod, only its host tells a container from its namesake.
    rows = _POD if any(key in fields for key in _POD[1]) else (_UNIT[0], _POD[2] + _UNIT[1])
    values = (next((fields[key] for key in row if fields.get(key)), None) for row in rows)
    label = "/".join(v.strip('"')[:_LONGEST_PART] for v in values if isinstance(v, str))
    return label if label.isprintable() else ascii(label)


def byline_of(fields: Mapping[str, object]) -> str:
    """A pod's name says it all, and a `filename` in Python's logging is the code's."""
    if any(key in fields for key in _POD[1]):
        return ""
    values = (fields[key] for key in _BYLINES if key in fields)
    return "".join(f"{v} " for v in values if isinstance(v, str) and not v.endswith(".py"))


def repeatable(fields: Mapping[str, object]) -> dict[str, object]:
    """For fields that go with each of many lines: if they are large, just those that name one."""
    if len(str(fields)) <= _LONGEST_REPEATED:
        return dict(fields)
    labels = fields.get("labels")
    every = {**labels, **fields} if isinstance(labels, dict) else fields
    return {k: str(v)[:_LONGEST_PART] for k, v in every.items() if v and k in _NAMING_FIELDS}


def with_short_labels(
    report: Report, replicas: Collection[str], full_labels: Mapping[str, str]
) -> Report:
    """A replica is shown by what sets it apart, so a sole one has no label."""
    each = [full_labels.get(run.container or "", run.container or "") for run in report.runs]
    labels = set(filter(None, each))
    if not labels or not all(label in replicas for label in labels):
        return report
    names = _short_names(labels)
    runs = [
        run.model_copy(update={"container": names.get(label) or None})
        for run, label in zip(report.runs, each, strict=True)
    ]
    return report.model_copy(update={"runs": runs})


def _short_names(labels: Collection[str]) -> dict[str, str]:
    parts = {label: label.split("/") for label in labels}
    shared = set.intersection(*map(set, parts.values()))
    names = {label: "/".join(p for p in own if p not in shared) for label, own in parts.items()}
    told_apart = len({*names.values()} - {""}) == len(names)
    return names if told_apart or len(names) == 1 else {label: label for label in labels}
