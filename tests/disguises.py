"""The same log as other tools store it, and as people paste it."""

import bz2
import codecs
import csv
import gzip
import html
import io
import json
import lzma
import re
import sys
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

import yaml

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STAMP = "2026-03-02T10:00:00.123456789Z"
ESCAPED_BAR = "\\|"


def lines_of(text):
    return text.removesuffix("\n").split("\n")


def each_line(template):
    def wrap(text):
        return "".join(
            template.format(line=line, number=number, stamp=STAMP) + "\n"
            for number, line in enumerate(lines_of(text), 1)
        )

    return wrap


def json_lines(make):
    return lambda text: "".join(json.dumps(make(line)) + "\n" for line in lines_of(text))


def cri_in_parts(text):
    out = []
    for line in lines_of(text):
        parts = [line[start : start + 150] for start in range(0, len(line), 150)] or [""]
        out += [f"{STAMP} stdout P {part}\n" for part in parts[:-1]]
        out.append(f"{STAMP} stdout F {parts[-1]}\n")
    return "".join(out)


def csv_rows(text):
    out = io.StringIO()
    csv.writer(out).writerows([1772445600123, line] for line in lines_of(as_syslog_spells(text)))
    return out.getvalue()


def as_syslog_spells(text):
    return text.replace("\n", "\r\n").replace("\r", "#015").replace("\x1b", "#033")


def each_quoted(template, quote):
    return lambda text: "".join(
        template.replace("@", quote(line)) + "\n" for line in lines_of(text)
    )


def as_go_quotes(line):
    return line if re.fullmatch(r"[\w./-]*", line) else json.dumps(line, ensure_ascii=False)


def journal_bytes(line):
    message = list(f"\x1b[0m{line}".encode())
    return {"_HOSTNAME": "gpu-1", "_SYSTEMD_UNIT": "vllm.service", "MESSAGE": message}


ENVELOPES = {
    "compose": each_line("vllm-1  | {line}"),
    "docker-timestamps": each_line("{stamp} {line}"),
    "docker-json-file": json_lines(lambda line: {"log": line + "\n", "stream": "stdout", "time": STAMP}),
    "cri": each_line("{stamp} stderr F {line}"),
    "cri-partial": cri_in_parts,
    "kubectl-prefix": each_line("[pod/llm-7d9f8-x2x4k/server] {line}"),
    "journald": each_line("Mar 02 10:00:00 gpu-1 vllm[4242]: {line}"),
    "journald-iso": each_line("2026-03-02T10:00:00+0000 gpu-1 start.sh[4242]: {line}"),
    "journald-json": json_lines(lambda line: {"_PID": "4242", "MESSAGE": line}),
    "slurm-label": each_line(" 0: {line}"),
    "ci-timestamps": each_line("[2026-03-02T10:00:00Z] {line}"),
    "ci-job-and-step": each_line("test\tStart server\t{stamp} {line}"),
    "markdown-quote": each_line("> {line}"),
    "grep-n": each_line("{number}:{line}"),
    "journald-json-bytes": json_lines(journal_bytes),
    "json-without-level": json_lines(lambda line: {"message": line}),
    "json-payload": json_lines(lambda line: {"jsonPayload": {"message": line}, "timestamp": STAMP}),
    "stern-json": json_lines(lambda line: {"message": line, "podName": "llm-0", "containerName": "server"}),
    "buildkit": each_line("#12 45.47 {line}"),
    "buildkit-summary": each_line("45.47 {line}"),
    "pm2": each_line("0|vllm     | {line}"),
    "csv-without-header": csv_rows,
}  # fmt: skip

# Prefixes that are learned from the log, and so need a few lines of a known shape behind them.
MARGINS = {
    "stern": each_line("llm-7d9f8-x2x4k server {line}"),
    "stern-namespace": each_line("prod llm-0 server {line}"),
    "stern-timestamps": each_line("llm-0 server {stamp} {line}"),
    "stern-short-timestamps": each_line("llm-0 server 03-02 10:00:00 {line}"),
    "python-logging": each_line("2026-03-02 10:00:00,{number} - launcher - INFO - {line}"),
    "python-logging-default": each_line("INFO:launcher:{line}"),
    "loguru": each_line("2026-03-02 10:00:00.123 | INFO     | app:relay:{number} - {line}"),
    "supervisor-stdout": each_line("vllm stderr | {line}"),
    "skypilot": each_line("(head, rank=0, pid=2041) {line}"),
    "pytest": each_line("E   {line}"),
    "sagemaker": each_line("[INFO ] PyProcess - W-{number}-model-stdout: {line}"),
    "mpirun": each_line("[1,0]<stderr>:{line}"),
    "pm2-time": each_line("2026-03-02T10:00:00: {line}"),
    "bracketed-name": each_line("[vllm] {line}"),
    "name-and-pid": each_line("vllm[{number}]: {line}"),
    "logfmt": each_quoted(f'time="{STAMP}" level=info msg=@ component=vllm', as_go_quotes),
    "jq-without-r": each_quoted("@", json.dumps),
    "printed-bytes": each_quoted("@", lambda line: repr(f"{line}\n".encode())),
    "logged-repr": each_quoted("INFO:launcher:@", repr),
    "printed-dict": each_quoted("{'timestamp': 1, 'message': @, 'ingestionTime': 2}", repr),
    "kaggle": each_quoted(',{"stream_name":"stderr","time":6.64,"data":@}', lambda line: json.dumps(line + "\n")),
}  # fmt: skip


class Entry(NamedTuple):
    """One record of a log store."""

    line: str
    time: datetime
    pod: str

    @property
    def iso(self):
        return self.time.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    @property
    def spaced(self):
        return self.iso.replace("T", " ").removesuffix("Z")

    @property
    def ms(self):
        return round(self.time.timestamp() * 1000)

    @property
    def ns(self):
        return str(self.ms * 10**6)


def entries_of(text, pod="llm-a", lines_per_ms=1):
    start = datetime(2026, 3, 2, 10, tzinfo=timezone.utc)
    return [
        Entry(line, start + timedelta(milliseconds=number // lines_per_ms), pod)
        for number, line in enumerate(lines_of(plain(text)))
    ]


def document(make, around=lambda records: records, indent=None):
    return lambda entries: json.dumps(around([*map(make, entries)]), indent=indent) + "\n"


def rows(make):
    return lambda entries: "".join(make(entry) + "\n" for entry in entries)


def table(header, make, **dialect):
    def write(entries):
        out = io.StringIO()
        csv.writer(out, **dialect).writerows([header, *map(make, entries)])
        return out.getvalue()

    return write


def cloudwatch_event(e):
    return {"logStreamName": f"ecs/vllm/{e.pod}", "timestamp": e.ms, "message": e.line, "ingestionTime": e.ms}  # fmt: skip


def insights_row(e):
    cells = {"@timestamp": e.spaced, "@message": e.line, "@logStream": e.pod, "@ptr": "Cm0K"}
    return [{"field": field, "value": value} for field, value in cells.items()]


def journal_entry(e):
    return {"__REALTIME_TIMESTAMP": str(e.ms * 1000), "_SYSTEMD_UNIT": e.pod, "MESSAGE": e.line}


def datadog_log(e):
    tags = ["env:prod", f"pod_name:{e.pod}"]
    fields = {"host": "gpu-1", "message": e.line, "tags": tags, "timestamp": e.iso}
    return {"id": "AQAAAZ", "type": "log", "attributes": fields}


def cloud_logging_entry(e):
    resource = {"type": "k8s_container", "labels": {"pod_name": e.pod, "container_name": "server"}}
    return {"resource": resource, "textPayload": e.line, "timestamp": e.iso}


def loki_response(indent):
    def write(entries):
        """A container's lines fall into several streams, here by the level that Loki detects."""
        streams = {}
        for e in entries:
            level = "error" if "rror" in e.line else "unknown"
            streams.setdefault((e.pod, level), []).append([e.ns, e.line])
        result = [
            {"stream": {"pod": pod, "detected_level": level}, "values": values}
            for (pod, level), values in streams.items()
        ]
        data = {"resultType": "streams", "result": result, "stats": {"summary": {"execTime": 0.1}}}
        return json.dumps({"status": "success", "data": data}, indent=indent) + "\n"

    return write


def otlp_request(entries):
    """Records are grouped by their resource. One that is read from a file has no time of its own."""

    def attributes(pairs):
        return [{"key": key, "value": {"stringValue": value}} for key, value in pairs.items()]

    groups = {}
    for e in entries:
        record = {
            "timeUnixNano": "0",
            "observedTimeUnixNano": e.ns,
            "body": {"stringValue": e.line},
        }
        groups.setdefault(e.pod, []).append(record | {"attributes": attributes({"log.iostream": "stderr"})})  # fmt: skip
    resources = [
        {
            "resource": {"attributes": attributes({"service.name": "vllm", "k8s.pod.name": pod})},
            "scopeLogs": [{"scope": {}, "logRecords": records}],
        }
        for pod, records in groups.items()
    ]
    return json.dumps({"resourceLogs": resources}) + "\n"


def columns(*names):
    return [{"name": name, "type": "string"} for name in names]


def azure_tables(rows):
    names = columns("TimeGenerated", "PodName", "LogMessage", "LogSource")
    return {"tables": [{"name": "PrimaryResult", "columns": names, "rows": rows}]}


def filebeat_hit(e):
    pod = {"namespace": "prod", "pod": {"name": e.pod}, "container": {"name": "server"}}
    source = {"@timestamp": e.iso, "message": e.line, "log": {"offset": 9}, "kubernetes": pod}
    return {"_index": "logs", "_id": "a1", "_source": source}


def hit_of_fields(e):
    fields = {"@timestamp": [e.iso], "message": [e.line], "kubernetes.pod.name": [e.pod]}
    return {"_index": "logs", "_id": "a1", "fields": fields}


def search_response(hits):
    return {"took": 3, "timed_out": False, "hits": {"total": {"value": len(hits)}, "hits": hits}}


def kibana_time(e):
    return f"{e.time:%b} {e.time.day}, {e.time.year} @ {e.iso[11:-1]}"


SPLUNK_FIELDS = ["_serial", "_time", "source", "sourcetype", "host", "index", "_raw"]


def splunk_row(e, source="/var/log/pods/prod_{}_4f1c-9a/server/0.log", time=None):
    time = time or e.time.isoformat(timespec="milliseconds")
    serial = str(e.ms % 10**5)
    return [serial, time, source.format(e.pod), "kube:container:server", "gpu-1", "main", e.line]


def splunk_result(e, **other):
    return dict(zip(SPLUNK_FIELDS, splunk_row(e, **other), strict=True))


def from_dockers_splunk_driver(e):
    event = json.dumps({"line": e.line, "source": "stderr", "tag": e.pod}, separators=(",", ":"))
    return splunk_result(e._replace(line=event), source="http:docker")


# Each writes entries in the order given, and names their pods.
STORES = {
    "journald": rows(lambda e: f"{e.time:%b %d %H:%M:%S} gpu-1 {e.pod}[42]: {e.line}"),
    "journald-in-chinese": rows(lambda e: f" {e.time.month}月 {e.time:%d %H:%M:%S} gpu-1 {e.pod}[42]: {e.line}"),
    "journald-in-french": rows(lambda e: f"mars {e.time:%d %H:%M:%S} gpu-1 {e.pod}[42]: {e.line}"),
    "journald-short-full": rows(lambda e: f"{e.time:%a %Y-%m-%d %H:%M:%S} UTC gpu-1 {e.pod}[42]: {e.line}"),
    "journald-monotonic": rows(lambda e: f"[{e.ms % 10**6 / 1000:12.6f}] gpu-1 {e.pod}[42]: {e.line}"),
    "journald-unix": rows(lambda e: f"{e.ms / 1000:.6f} gpu-1 {e.pod}[42]: {e.line}"),
    "journald-json": rows(lambda e: json.dumps(journal_entry(e))),
    "journald-json-pretty": rows(lambda e: json.dumps(journal_entry(e), indent="\t", separators=(",", " : "))),
    "stern": rows(lambda e: f"{e.pod} server {e.line}"),
    "stern-extjson": rows(lambda e: json.dumps({"pod": e.pod, "container": "server", "message": e.line})),
    "cloud-logging": document(cloud_logging_entry, indent=2),
    "cloud-logging-yaml": rows(lambda e: "---\n" + yaml.safe_dump({"insertId": "a1"} | cloud_logging_entry(e), width=120).rstrip()),
    "cloudwatch": document(cloudwatch_event, lambda events: {"events": events, "searchedLogStreams": []}, 4),
    "cloudwatch-one-line": document(cloudwatch_event, lambda events: {"events": events}),
    "aws-logs-tail": rows(lambda e: f"{e.time.isoformat(timespec='microseconds')} ecs/vllm/{e.pod} {e.line}"),
    "insights-api": document(insights_row, lambda results: {"results": results, "status": "Complete"}, 4),
    "insights-json": document(lambda e: {"@timestamp": e.spaced, "@message": e.line, "@logStream": e.pod}, indent=4),
    "insights-csv": table(["@timestamp", "@message", "@logStream"], lambda e: [e.spaced, e.line, e.pod]),
    "loki-api": loki_response(None),
    "loki-api-indented": loki_response(2),
    "logcli": rows(lambda e: f'{e.iso[:19]}Z {{pod="{e.pod}", stream="stderr"}}  {e.line.strip()}'),
    "logcli-jsonl": rows(lambda e: json.dumps({"labels": {"pod": e.pod}, "line": e.line, "timestamp": e.iso})),
    "grafana-json": document(lambda e: {"line": e.line, "timestamp": e.ns, "date": e.iso, "fields": {"pod": e.pod}}),
    "grafana-csv": table(["Date", "Time", "Line", "tsNs", "pod"], lambda e: [e.iso, e.spaced, e.line, e.ns, e.pod], quoting=csv.QUOTE_ALL),
    "datadog-api": document(datadog_log, lambda logs: {"data": logs, "meta": {"status": "done"}}),
    "datadog-csv": table(["Date", "Host", "Service", "Content"], lambda e: [e.iso, f'"{e.pod}"', '"vllm"', e.line]),
    "datadog-v1": document(lambda e: {"id": "AQ", "content": datadog_log(e)["attributes"]}, lambda logs: {"logs": logs, "nextLogId": None, "status": "done"}),
    "azure-api": document(lambda e: [e.iso, e.pod, e.line, "stderr"], azure_tables),
    "azure-api-indented": document(lambda e: [e.iso, e.pod, e.line, "stderr"], azure_tables, 2),
    "azure-cli": document(lambda e: {"ContainerGroupName_s": e.pod, "Log_s": e.line, "TimeGenerated": e.iso}, indent=2),
    "azure-csv": table(["TimeGenerated [UTC]", "PodName", "LogMessage"], lambda e: [f"3/2/2026, {e.iso[11:-1]} AM", e.pod, e.line]),
    "elasticsearch": document(filebeat_hit, search_response),
    "elasticsearch-by-host": document(lambda e: {"_source": {"@timestamp": e.iso, "message": e.line, "host": {"name": e.pod}}}, search_response),
    "elasticsearch-fields": document(hit_of_fields, search_response, 2),
    "esql": document(lambda e: [e.iso, e.pod, e.line], lambda rows: {"columns": columns("@timestamp", "kubernetes.pod.name", "message"), "values": rows}),
    "kibana-csv": table(["@timestamp", "kubernetes.pod.name", "message"], lambda e: [kibana_time(e), e.pod, e.line]),
    "victorialogs": rows(lambda e: json.dumps({"_msg": e.line, "_time": e.iso, "kubernetes.container_name": "server", "kubernetes.pod_name": e.pod})),
    "opentelemetry": otlp_request,
    "splunk-export": rows(lambda e: json.dumps({"preview": False, "offset": 0, "result": splunk_result(e, time=f"{e.spaced} UTC")})),
    "splunk-results": document(lambda e: splunk_result(e, source=f"/var/log/containers/{{}}_prod_server-{'3f' * 32}.log"), lambda results: {"preview": False, "init_offset": 0, "messages": [{"type": "INFO", "text": "Your timerange was substituted"}], "results": results}),
    "splunk-rows": document(splunk_row, lambda rows: {"preview": False, "init_offset": 0, "messages": [], "fields": SPLUNK_FIELDS, "rows": rows}),
    "splunk-csv": table(SPLUNK_FIELDS, lambda e: splunk_row(e, time=f"{e.spaced} UTC"), quoting=csv.QUOTE_ALL),
    "splunk-docker": rows(lambda e: json.dumps({"preview": False, "result": from_dockers_splunk_driver(e)})),
}  # fmt: skip
# These do not say where a line came from.
UNNAMED_STORES = {
    "cloudwatch-get-log-events": document(lambda e: {"timestamp": e.ms, "message": e.line}, lambda events: {"events": events}, 4),
    "cloudwatch-messages": document(lambda e: e.line, indent=4),
    "csv-with-semicolons": table(["timestamp", "message"], lambda e: [e.ms, e.line], delimiter=";"),
    "cloudwatch-subscription": document(lambda e: {"id": "1", "timestamp": e.ms, "message": e.line}, lambda events: {"messageType": "DATA_MESSAGE", "logEvents": events}),
    "cloudwatch-text": rows(lambda e: f"EVENTS\t{e.ms:056}\t{e.ms}\tecs/vllm/1f3a\t{e.line}\t{e.ms}"),
    "insights-markdown": rows(lambda e: f"| {e.spaced} | {e.line.replace('|', ESCAPED_BAR)} | ecs/vllm/1f3a |"),
    "loki-push": document(lambda e: [e.ns, e.line], lambda values: {"streams": [{"stream": {"job": "llm"}, "values": values}]}),
    "datadog-v1-without-pods": document(lambda e: {"id": "AQ", "content": {"timestamp": e.iso, "message": e.line}}, lambda logs: {"logs": logs}),
    "azure-csv-without-pods": table(["TimeGenerated [UTC]", "LogMessage"], lambda e: [f"3/2/2026, {e.iso[11:-1]} AM", e.line]),
    "azure-json-without-pods": document(lambda e: {"Log_s": e.line, "TimeGenerated": e.iso}, indent=2),
    "elasticsearch-without-pods": document(lambda e: {"_index": "logs", "_source": {"@timestamp": e.iso, "message": e.line}}, lambda hits: {"took": 3, "hits": {"hits": hits}}),
    "victorialogs-without-pods": rows(lambda e: json.dumps({"_time": e.iso, "_msg": e.line})),
    "opentelemetry-without-pods": document(lambda e: {"timeUnixNano": e.ns, "body": {"stringValue": e.line}}, lambda records: {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}),
    "splunk": rows(lambda e: json.dumps({"preview": False, "result": {"_raw": e.line, "_time": e.iso}})),
    "grafana-txt": rows(lambda e: f"{e.ms}\t{e.iso}\t{e.line}"),
    "grafana-txt-older": rows(lambda e: f"{e.spaced}\t{e.line}"),
}  # fmt: skip


def exported(store, order):
    return lambda text: store(entries_of(text)[::order])


EXPORTS = {
    name + suffix: exported(store, order)
    for name, store in (STORES | UNNAMED_STORES).items()
    for suffix, order in (("", 1), ("-newest-first", -1))
}


def plain(text):
    """What a terminal shows: no colour, and only the last state of each progress bar."""
    text = re.sub(r"\x1b\[[\d;]*[A-Za-z]|\0", "", text)
    return "".join(line.rstrip("\r").rpartition("\r")[2] + "\n" for line in lines_of(text))


def hard_wrapped(width):
    def wrap(text):
        return "".join(
            line[start : start + width] + "\n"
            for line in lines_of(plain(text))
            for start in range(0, len(line) or 1, width)
        )

    return wrap


def in_prose(text):
    return f"Hi, my server does not start. Any idea?\n\n```text\n{text.rstrip()}\n```\n\nThanks!\n"


def coloured(text):
    return re.sub(r"(?m)^(\(\w+ pid=\d+\))", "\x1b[1;36m\\1\x1b[0;0m", text)


PASTES = {
    "no-indentation": lambda text: re.sub(r"(?m)^ +", "", re.sub(" +", " ", plain(text))),
    "no-break-spaces": lambda text: text.replace(" ", "\xa0"),
    "underscores-eaten": lambda text: re.sub(r"__(\w+?)__|<module>", r"\1", plain(text)),
    "wrapped-80": hard_wrapped(80),
    "wrapped-132": hard_wrapped(132),
    "wrapped-211": hard_wrapped(211),
    "flattened": lambda text: plain(text).replace("\n", " "),
    "flattened-and-folded": lambda text: " ".join(plain(text).split()),
    "padded": lambda text: "".join(line.ljust(200) + "\n" for line in lines_of(plain(text))),
    "padded-and-wrapped": lambda text: "".join(f"{line:132}\n" for line in lines_of(hard_wrapped(132)(text))),
    "indented": lambda text: each_line("    {line}")(plain(text)),
    "newest-first": lambda text: "".join(line + "\n" for line in lines_of(text)[::-1]),
    "in-prose": in_prose,
    "twice": lambda text: text.rstrip("\n") + "\n" + text,
    "double-spaced": lambda text: plain(text).replace("\n", "\n\n"),
    "k9s": lambda text: each_line("│ {line:200} │")(plain(text)),
    "k9s-wrapped": lambda text: each_line("│ {line:132} │")(hard_wrapped(132)(text)).removeprefix("│ "),
    "left-pane": lambda text: each_line("{line:200}│")(plain(text)),
    "numbered": lambda text: each_line("{number:4}   │ {line}")(plain(text)),
    "as-html": lambda text: "<pre>" + re.sub(r"(?m)^(\(\w+ pid=\d+\))", r'<font color="#06989A"><b>\1</b></font>', html.escape(plain(text))) + "</pre>",
    "with-br": lambda text: plain(text).replace("\n", "<br>\n"),
    "linked": lambda text: re.sub(r'File "(/[^"]+", line \d+)', r'File "[\1](http://localhost:8888/a.py#line=1)', text),
    "colour": coloured,
    "as-syslog-spells-it": lambda text: as_syslog_spells(coloured(text)),
    "crs-as-an-editor-shows-them": lambda text: text.replace("\n", "\r\n").replace("\r", "^M"),
    "line-ends-spelled-out": lambda text: plain(text).replace("\n", "\\n\n"),
    "colour-without-escapes": lambda text: coloured(plain(text)).replace("\x1b", ""),
}  # fmt: skip

ENCODINGS = {
    "utf-8-bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16-without-bom": lambda text: text.encode("utf-16-le"),
    "cp1252": lambda text: text.encode("cp1252", "replace"),
    "invalid-bytes": lambda text: b"\xc3\x28\xa0\n" + text.encode().replace("█".encode(), b"\xdb"),
    "nuls": lambda text: b"\0" * 5000 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no-last-line-end": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode(), 1),
    "gzip-joined": lambda text: gzip.compress(text[:99].encode()) + gzip.compress(text[99:].encode(), 1),
    "bzip2": lambda text: bz2.compress(text.encode(), 1),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
    "zstd": lambda text: zstd.compress(text.encode()),
}  # fmt: skip


def verdict(report):
    """What no disguise may change."""
    run = report.runs[-1] if report.runs else None
    cause = run and run.root_cause
    return (
        report.outcome,
        run and run.environment.vllm_version,
        cause and cause.signature,
        cause and cause.category,
    )
