"""Deaths, stops and refusals that only the surroundings tell of, and whose they are."""

import json
import re

import pytest
import yaml

from tests.disguises import ENVELOPES
from tests.logs import ANSWERED, SERVING, cause, crash, failed_start, last_run, start
from vllm_triage import analyze_text
from vllm_triage.parse.endings import TELLINGS, read_ending
from vllm_triage.parse.signals import BY_WORD

PODS = "NAME    READY   STATUS      RESTARTS   AGE\n"
SLURM = "*** JOB 1 ON gpu-1 CANCELLED AT 2026-03-02T11:00:00"
TASK = "{} llm_api.1   vllm/vllm-openai:latest   gpu-1   {}"
FAILED_TASK = TASK.format("p9mc9ef5z678    \\_", 'Shutdown        Failed 9 seconds ago    "task: non-zero exit (137)"')  # fmt: skip
RUNNING_TASK = TASK.format("9gtu2qmysy7h  ", "Running         Running about a minute ago")
DEATHS = [
    ("run.sh: line 1:  1 Killed                  vllm serve m", "SIGKILL"),
    ("run.sh: Zeile 3:  1 Speicherzugriffsfehler  (Speicherabzug geschrieben) vllm serve m", "SIGSEGV"),
    ("run.sh : ligne 3 :  1 Processus arrêté      vllm serve m", "SIGKILL"),
    ("run.sh: 第 3 行： 1 段错误               （核心已转储）vllm serve m", "SIGSEGV"),
    ("run.sh: line 10:  1 Killed: 9  vllm serve m", "SIGKILL"),
    ("run.sh: line 2: 1: Killed", "SIGKILL"),
    ("run.sh: line 2: 1: Memory fault", "SIGSEGV"),
    ("已杀死", "SIGKILL"),
    ("Abort (core dumped)", "SIGABRT"),
    ("Aborted", "SIGABRT"),
    ("run.sh: line 5: 1 Abort trap: 6           vllm serve m", "SIGABRT"),
    ("zsh: abort      vllm serve m", "SIGABRT"),
    ("run.sh: line 1: 1 Floating point exceptionvllm serve m", "SIGFPE"),
    ("run.sh: line 1: 1 Trace/breakpoint trap   vllm serve m", "SIGTRAP"),
    ("zsh: cpu limit exceeded  vllm serve m", "SIGXCPU"),
    ("Bad system call", "SIGSYS"),
    ("srun: error: gpu-1: task 0: User defined signal 1", "SIGUSR1"),
    ("2026-03-02 10:09:00,001 WARN exited: llm (terminated by SIGUSR2; not expected)", "SIGUSR2"),
    ("Exited with exit code 140.", "SIGUSR2"),
    ("[1]+  Segmentation fault      (core dumped) vllm serve m", "SIGSEGV"),
    ("[1] + 13689 Killed               vllm serve m 1>log 2>&1", "SIGKILL"),
    ("[1]+  Exit 1                  nohup vllm serve m > log 2>&1", None),
    ("[1]+  Exit 137                docker run vllm/vllm-openai --model m", "SIGKILL"),
    ("[1]+  Exit 1                  bash start_vllm.sh", None),
    ("[1]+  Kod wyjścia 1           vllm serve m", None),
    ("[1] + 13972\t Done(1)                 vllm serve m &", None),
    ("[1]  + exit 1     vllm serve m 2>&1 |", None),
    ("zsh: IOT instruction (core dumped)  vllm serve m", "SIGABRT"),
    ("[1]    4242 bus error  vllm serve m", "SIGBUS"),
    ("fish: Job 1, 'vllm serve m' terminated by signal SIGKILL (Forced quit)", "SIGKILL"),
    ("make: *** [Makefile:4: serve] Killed", "SIGKILL"),
    ("make: *** [Makefile:4: serve] Error 137", "SIGKILL"),
    ("timeout: the monitored command dumped core", None),
    ("ERROR conda.cli.main_run:execute(125): `conda run vllm serve m` failed. (See above for error)", None),
    ("PM2 log: App [llm:0] exited with code [0] via signal [SIGKILL]", "SIGKILL"),
    ("PM2 log: App [llm:0] exited with code [1] via signal [SIGINT]", None),
    ("Process finished with exit code 137 (interrupted by signal 9: SIGKILL)", "SIGKILL"),
    ("command terminated with exit code 139", "SIGSEGV"),
    (f"slurmstepd: error: {SLURM} DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***", "node-failure"),
    ("slurmstepd: error: Detected 1 oom_kill event in StepId=1.batch.", "oom-kill"),
    ("srun: error: gpu-1: task 0: Killed", "SIGKILL"),
    ("srun: error: gpu-1: task 0: Out Of Memory", "oom-kill"),
    ("srun: error: gpu-1: task 0: Exited with exit code 1", None),
    ("slurmstepd: error: Exceeded job memory limit", "oom-kill"),
    ("State: OUT_OF_MEMORY (exit code 0)", "oom-kill"),
    ("1234_7.batch     batch    OUT_OF_ME+    0:125    15.8G", "oom-kill"),
    ("OUT_OF_ME+    0:125    15.8G", "oom-kill"),
    ("    FAILED      1:0\n CANCELLED     0:15  16331180K", None),
    ("=>> PBS: job killed: mem 59756048kb exceeded limit 20971520kb", "oom-kill"),
    ("    Exit_status = 265", "SIGKILL"),
    ("TERM_MEMLIMIT: job killed after reaching LSF memory usage limit.", "oom-kill"),
    ("Exited with exit code 139.", "SIGSEGV"),
    ("Exited with signal termination: Killed", "SIGKILL"),
    ("2026-03-02 10:09:00,001 WARN exited: llm (terminated by SIGSEGV (core dumped); not expected)", "SIGSEGV"),
    ("2026-03-02 10:09:00,001 WARN exited: vllm (exit status 3; not expected)", None),
    ("llm.service: Main process exited, code=dumped, status=6/ABRT", "SIGABRT"),
    ("llm.service: A process of this unit has been killed by the OOM killer.", "oom-kill"),
    ("     Active: failed (Result: oom-kill) since Mon 2026-03-02 11:00:00 UTC", "oom-kill"),
    ("   Main PID: 1 (code=killed, signal=KILL)", "SIGKILL"),
    ("[7.1] Out of memory: Killed process 63214 (VLLM::EngineCor) total-vm:3149468kB", "oom-kill"),
    ("[7.1] VLLM::EngineCor[70]: segfault at 0 ip 7f sp 7f error 4 in libcuda.so[7f+1000]", "SIGSEGV"),
    ("[7.1] traps: python3[70] general protection fault ip:7f sp:7f error:0 in libc.so.6", "SIGSEGV"),
    ("[7.1] traps: vllm[70] trap invalid opcode ip:7f sp:7f error:0 in libtorch_cpu.so", "SIGILL"),
    ('sending SIGTERM to process 7 uid 0 "python3": badness 900, VmRSS 9 MiB', "oom-kill"),
    ("##[error]Process completed with exit code 137.", "SIGKILL"),
    ("ERROR: Job failed: command terminated with exit code 137", "SIGKILL"),
    ("##[error]Bash exited with code '139'.", "SIGSEGV"),
    ("Status message: Job entrypoint command failed with exit code 137, last available logs", "SIGKILL"),
    ("E0302 11:00:00.620000 26 api.py:869] failed (exitcode: -9) local_rank: 5 (pid: 2630) of binary: python", "SIGKILL"),
    ("[ERROR] [launch.py:341:sigkill_handler] ['train.py'] exits with return code = -9", "SIGKILL"),
    ("mpirun noticed that process rank 3 with PID 10 on node n1 exited on signal 9 (Killed).", "SIGKILL"),
    ("Your session crashed after using all available RAM", "oom-kill"),
    ("The kernel appears to have died. It will restart automatically.", None),
    ("Kernel died while waiting for execute reply.", None),
    ("[NbConvertApp] ERROR | Kernel died while waiting for execute reply.", None),
    ("The Kernel crashed while executing code in the current cell.", None),
    ("单击<a href='https://aka.ms/vscodeJupyterKernelCrash'>此处</a>了解详细信息。", None),
    ("Program terminated with signal SIGBUS, Bus error.", "SIGBUS"),
    ("Program received signal SIGSEGV, Segmentation fault.", "SIGSEGV"),
    ('Thread 1 "python" received signal SIGSEGV, Segmentation fault.', "SIGSEGV"),
    ("vllm-1 exited with code 137", "SIGKILL"),
    ("Container called exit(1).", None),
    ('time="2026-03-02T11:00:00Z" level=error msg="error waiting for container: unexpected EOF"', None),
    ("Memory limit of 32768 MiB exceeded with 32800 MiB used.", "oom-kill"),
    ("[2026-03-02 11:00:00 +0000] [7] [CRITICAL] WORKER TIMEOUT (pid:1)", "probe"),
    ("[2026-03-02 11:00:00 +0000] [7] [ERROR] Worker (pid:1) was sent SIGKILL! Perhaps out of memory?", "SIGKILL"),
    ("INFO:     Child process [1] died", None),
    ("WARNING 2026-03-02 11:00:00,123 controller 9 -- Replica app#LLM#ab12 failed health check, stopping it.", "probe"),
    ("2026-03-02 11:00:00,123 xinference.core.worker 9 WARNING  Process 0.0.0.0:4000 is down.", None),
    ("OutOfMemoryError: Container killed due to memory usage", "oom-kill"),
    ('a1b2   vllm/vllm-openai   "vllm serve"   9 minutes ago   Exited (137) About a minute ago   llm', "SIGKILL"),
    ('a1b2   vllm/vllm-openai   "vllm serve"   9 minutes ago   Restarting (1) 5 seconds ago   llm', None),
    ('    "OOMKilled": true,', "oom-kill"),
    ('    "ExitCode": 139,', "SIGSEGV"),
    ('{"Status":"exited","Running":false,"OOMKilled":true,"ExitCode":137}', "oom-kill"),
    (PODS + "llm-1   0/1     OOMKilled   3 (57s ago)   9m   10.0.0.8   gpu-1   <none>", "oom-kill"),
    ("NAME    NODE    REASON      RESTARTS\nllm-0   gpu-1   OOMKilled   2", "oom-kill"),
    ("  Warning  BackOff  5s  kubelet  Back-off restarting failed container vllm in pod llm-0_ai(1)", None),
    ('{"Image":"vllm/vllm-openai","Names":"llm","State":"exited","Status":"Exited (137) 2 seconds ago"}', "SIGKILL"),
    ("Exited (137) 2 seconds ago", "SIGKILL"),
    (TASK.format("9gtu2qmysy7h  ", "Ready           Ready 2 seconds ago\n") + FAILED_TASK, "SIGKILL"),
    ("vllm                             FATAL     Exited too quickly (process log may have details)", None),
    ("ai   llm-1   0/1     CrashLoopBackOff   5   13m", None),
    ("llm-1   1/1     Running   0   9m\nllm-1   0/1     OOMKilled   0   9m", "oom-kill"),
    ("      reason: OOMKilled", "oom-kill"),
    ("      exitCode: 139", "SIGSEGV"),
    ("OOMKilled", "oom-kill"),
    ("Reason:   Evicted\nMessage:  The node was low on resource: memory.", "evicted"),
    ("  Normal  Killing  1m  kubelet  Container llm failed liveness probe, will be restarted", "probe"),
]  # fmt: skip
STOPS = [
    (f"[2026-03-02T11:00:00.050] error: {SLURM} DUE to SIGNAL Terminated ***", "cancelled"),
    ("1234_7     vllm    CANCELLED by 1000    0:0", "cancelled"),
    ("       1234    CANCELLED by 1000", "cancelled"),
    ("CANCELLED+      0:0\n CANCELLED     0:15  16331180K", "cancelled"),
    (
        f"SLURM_JOB_ID=8\nerror: {SLURM.replace('JOB 1', 'JOB 1_7')} DUE TO TIME LIMIT ***",
        "time-limit",
    ),
    ("=>> PBS: job killed: walltime 152 exceeded limit 120", "time-limit"),
    ("TERM_RUNLIMIT: job killed after reaching LSF run time limit.", "time-limit"),
    ("2026-03-02 10:09:00,001 WARN stopped: vllm (terminated by SIGKILL)", "SIGTERM"),
    ("ERROR: Job failed: execution took longer than 1h0m0s seconds", "time-limit"),
    ("##[error]The operation was canceled.", "cancelled"),
    ("zsh: terminated  vllm serve m", "SIGTERM"),
    ("[1]+  Hangup                  vllm serve m", "SIGHUP"),
    ("[1]+  Exit 143                vllm serve m", "SIGTERM"),
]
LAUNCHERS = [
    "E0302 11:00:00.620000 26 api.py:1002] failed (exitcode: 1) local_rank: 0 (pid: 16856) of binary: python",
    "[ERROR] [launch.py:341:sigkill_handler] ['train.py'] exits with return code = 1",
    "mpirun detected that one or more processes exited with non-zero status, thus causing",
]  # fmt: skip
DAEMON = "docker: Error response from daemon: "
UNSCHEDULED = "  Warning  FailedScheduling  2m  default-scheduler  0/3 nodes are available: 3 Insufficient nvidia.com/gpu."
SCHEDULED = "  Normal   Scheduled  1m  default-scheduler  Successfully assigned ai/llm-1 to gpu-1"
REFUSALS = [
    (DAEMON + "Bind for 0.0.0.0:8000 failed: port is already allocated.", "container-port-taken"),
    (DAEMON + 'could not select device driver "" with capabilities: [[gpu]].', "container-toolkit-missing"),
    (DAEMON + 'Conflict. The container name "/llm" is already in use by container "5f".', "container-not-started"),
    ("exec /usr/local/bin/vllm: exec format error", "container-built-for-other-cpu"),
    (PODS + "llm-1   0/1     ErrImagePull   0   9m", "container-image-not-pulled"),
    ("the input device is not a TTY", "container-has-no-terminal"),
    (TASK.format("o5ag9lz3nkto  ", 'Shutdown        Rejected 8 seconds ago    "invalid mount config for type…"'), "container-not-started"),
    (UNSCHEDULED, "pod-not-scheduled"),
    ("docker: invalid reference format: repository name must be lowercase.", "container-not-started"),
    ("docker: Cannot connect to the Docker daemon at unix:///var/run/docker.sock. Is the docker daemon running?.", "container-not-started"),
    ("docker: failed to register layer: write /usr/lib/libcublas.so.12: no space left on device.", "container-image-does-not-fit"),
    ("Error: rootlessport listen tcp 0.0.0.0:8000: bind: address already in use", "container-port-taken"),
    ("Error: setting up CDI devices: unresolvable CDI devices nvidia.com/gpu=all", "container-gpu-not-in-cdi"),
    ("FATAL:   container creation failed: mount hook function failure: mount /scratch", "container-not-started"),
    ("slurmstepd: error: pyxis: couldn't start container", "container-not-started"),
    ('  Warning  Failed  2m (x9 over 9m)  kubelet  Error: secret "hf" not found', "container-not-started"),
    ('Warning Failed 2m kubelet Error: secret "hf" not found', "container-not-started"),
    ("2m   Warning   Failed   pod/llm-1   Error: container has runAsNonRoot and image will run as root", "container-not-started"),
    ('  Warning  FailedCreatePodSandBox  2m  kubelet  Failed to create pod sandbox: no runtime for "nvidia" is configured', "container-not-started"),
    (PODS + "llm-1   0/1     ContainerCannotRun   0   9m", "container-not-started"),
]  # fmt: skip
ALIVE = ['    "Running": true,', "    State:          Running", SCHEDULED, RUNNING_TASK]


@pytest.mark.parametrize(("text", "ended_by"), DEATHS)
def test_a_death_that_the_surroundings_tell_is_a_crash(text, ended_by):
    # Enough answers that the reader skips, and must be woken.
    run = last_run(SERVING + ANSWERED * 900 + text + "\n" + "a line that nothing knows\n" * 90)
    assert (run.outcome, run.ended_by) == ("runtime_crash", ended_by)
    assert run.root_cause.signature
    assert run.fixes


@pytest.mark.parametrize(("text", "ended_by"), STOPS)
def test_a_requested_stop_is_a_failure_only_before_ready(text, ended_by):
    run = last_run(SERVING + text + "\n")
    assert (run.outcome, run.ended_by) == ("healthy", ended_by)
    assert cause(start() + text + "\n").category == "interrupted"


@pytest.mark.parametrize(("text", "signature"), REFUSALS)
def test_a_container_that_never_ran_is_said_to_be_refused(text, signature):
    report = analyze_text(text + "\n")
    assert (report.outcome, report.runs[-1].root_cause.signature) == ("startup_failure", signature)


@pytest.mark.parametrize(
    "text",
    ["docker: 27.3.1", "Warning Failed to read the card. Error: none", "Error: no such file"],
)
def test_like_words_are_no_refusal(text):
    assert last_run(f"{start()}{text}\n").outcome == "incomplete"


def test_every_row_of_the_table_has_a_line_here():
    texts = [*(text for text, _ in (*DEATHS, *STOPS, *REFUSALS)), *LAUNCHERS, *ALIVE]
    used = [
        told.telling
        for text in texts
        for line in text.split("\n")
        if (told := read_ending(line, 1))
    ]
    assert [row.pattern for row in TELLINGS if row not in used] == []


@pytest.mark.parametrize("word", BY_WORD)
def test_every_language_of_the_shell_is_read(word):
    assert read_ending(f"{word} (core dumped)", 1).ending.reason == BY_WORD[word]


@pytest.mark.parametrize(
    "text",
    [
        "[2026-03-02T11:00:00.050] error: Detected 1 oom_kill event in StepId=1.batch.",
        "     State ExitCode     MaxRSS\nOUT_OF_ME+    0:125    15.8G",
    ],
)
def test_a_kill_that_slurm_explains_gets_slurms_option(text):
    assert "`--mem`" in last_run(f"{SERVING}Killed\n{text}\n").fixes[0].text


def test_the_fault_handler_is_offered_only_for_a_signal_that_it_hears():
    def offers_it(word):
        fixes = last_run(f"{SERVING}{word}\n").fixes
        return any("PYTHONFAULTHANDLER" in fix.text for fix in fixes)

    assert offers_it("Segmentation fault")
    assert not offers_it("Trace/breakpoint trap")


def test_an_array_tasks_file_name_does_not_disown_its_end():
    log = f"{start()}error: {SLURM} DUE TO TIME LIMIT ***\n"
    assert analyze_text(log, source="slurm-88_7.out").runs[-1].ended_by == "time-limit"
    assert analyze_text(log, source="slurm-88.out").runs[-1].ended_by is None


def test_a_refusal_that_was_overcome_is_no_failure():
    assert analyze_text(f"{UNSCHEDULED}\n{SCHEDULED}\n").outcome == "unrecognized"
    assert last_run(SERVING + UNSCHEDULED + "\n").outcome == "healthy"
    assert last_run(SERVING + REFUSALS[0][0] + "\n").outcome == "healthy"


def test_a_refusal_after_a_launch_that_ended_is_the_next_launch():
    report = analyze_text(failed_start() + REFUSALS[0][0] + "\n")
    assert [run.root_cause.signature for run in report.runs] == [
        "no-memory-for-kv-cache",
        "container-port-taken",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "zsh: killed     tail -f x",
        "Aborted request cmpl-7.",
        "[2]+  Exit 1                  python client.py > vllm_serve.py.log",
        "[2]+  Exit 1                  vllm bench serve",
        "[2]+  Exit 1                  bash test_vllm.sh",
        "[1]+  Running                 timeout 100 vllm serve m &",
        *LAUNCHERS,
        "migrate-1 exited with code 1",
        "ERROR conda.cli.main_run:execute(125): `conda run vllm bench serve` failed. (See above for error)",
        "loader-1 exited with code 1\n" + ANSWERED,
        "nginx.service: Main process exited, code=exited, status=1/FAILURE",
        "Starting backup.service - Backup...\nbackup.service: Main process exited, code=killed, status=9/KILL",
        "2026-03-02 10:09:00,001 WARN exited: redis (exit status 1; not expected)",
        "SLURM_JOB_ID=77\n78     train    OUT_OF_ME+    0:125",
        "SLURM_JOB_ID=77\nslurmstepd: error: Detected 1 oom_kill event in StepId=78.batch.",
        "77     vllm    RUNNING    0:0\n78     train    OUT_OF_ME+    0:125",
        PODS + "vllm-1   1/1     Running   0   9m\nbatch-1   0/1     OOMKilled   3   9m",
        'a1   vllm/vllm-openai   "vllm"   9 minutes ago   Up 9 minutes   llm\nb2   acme/job   "go"   1 hour ago   Exited (137) 1 hour ago   job',
    ],
)  # fmt: skip
def test_another_programs_end_does_not_kill_vllm(text):
    run = last_run(SERVING + text + "\n")
    assert (run.outcome, run.ended_by) == ("healthy", None)


def pod(form, killed):
    """A pod with a sidecar, of whose two containers one was killed."""
    statuses = [
        {
            "containerID": f"containerd://{name}",
            "image": image,
            "lastState": {},
            "name": name,
            "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}} if name == killed else {"running": {"startedAt": "2026"}},
        }
        for name, image in (("agent", "acme/agent"), ("server", "vllm/vllm-openai"))
    ]  # fmt: skip
    if form == "describe":
        states = {
            True: "Terminated\n      Reason:  OOMKilled\n      Exit Code:  137",
            False: "Running",
        }
        blocks = (f"  {s['name']}:\n    Image:  {s['image']}\n    State:  {states[s['name'] == killed]}\n" for s in statuses)  # fmt: skip
        return "Containers:\n" + "".join(blocks) + "Conditions:\n"
    whole = {"kind": "Pod", "status": {"containerStatuses": statuses, "phase": "Running"}}
    forms = {"yaml": yaml.dump(whole), "json": json.dumps(whole, indent=4), "jsonpath": json.dumps(statuses)}  # fmt: skip
    return forms[form] + "\n"


@pytest.mark.parametrize("form", ["describe", "yaml", "json", "jsonpath"])
@pytest.mark.parametrize("first", [False, True])
def test_a_sidecar_neither_saves_nor_kills_vllm(form, first):
    def ending(killed):
        status = pod(form, killed)
        run = last_run(status + SERVING if first else SERVING + ANSWERED * 900 + status)
        return run.outcome, run.ended_by

    assert ending("server") == ("runtime_crash", "oom-kill")
    assert ending("agent") == ("healthy", None)


def test_a_status_before_the_log_leaves_its_messages_whole():
    inspected = json.dumps([{"Id": "5f", "State": {"ExitCode": 1}}], indent=4).removesuffix("]")
    assert cause(inspected + SERVING + crash()).category == "gpu-memory"


def under_pm2(text):
    return ENVELOPES["pm2"](text)


def pm2_killed(app):
    return f"PM2        | App [{app}:0] exited with code [0] via signal [SIGKILL]\n"


@pytest.mark.parametrize(
    ("text", "outcomes"),
    [
        (under_pm2(SERVING + ANSWERED * 3_000) + pm2_killed("vllm"), ["runtime_crash"]),
        (under_pm2(SERVING) + pm2_killed("web"), ["healthy"]),
        # `pm2 logs` begins with pm2's own last lines, however old they are.
        (pm2_killed("vllm") + under_pm2(SERVING), ["healthy"]),
        (
            under_pm2(SERVING) + pm2_killed("vllm") + under_pm2(start("12:00:00")),
            ["runtime_crash", "incomplete"],
        ),
    ],
    ids=["own", "another", "earlier", "restarted"],
)
def test_pm2s_word_goes_to_the_app_that_it_names(text, outcomes):
    assert [run.outcome for run in analyze_text(text).runs] == outcomes


def test_systemds_word_goes_to_the_unit_that_it_names():
    def unit(name):
        return re.sub(r"vllm\[", f"{name}[", ENVELOPES["journald"](SERVING))

    exited = "Mar 02 10:00:00 gpu-1 systemd[1]: llm-a.service: Main process exited, code=killed, status=9/KILL\n"
    runs = analyze_text(unit("llm-a") + unit("llm-b") + exited).runs
    assert [(run.container, run.outcome) for run in runs] == [
        ("llm-b", "healthy"),
        ("llm-a", "runtime_crash"),
    ]


@pytest.mark.parametrize(
    "status",
    [
        '{"Image":"redis","Names":"cache","Status":"Exited (137) 2 seconds ago"}\n'
        '{"Image":"vllm/vllm-openai","Names":"llm","Status":"Up 5 minutes"}',
        "llm-0   OOMKilled   Running",
        "redis-0   OOMKilled",
        f"{RUNNING_TASK}\n{FAILED_TASK}",
        "the input device is not a TTY",
        "nginx                            FATAL     Exited too quickly",
        "Containers:\n  server:\n    State:          Running\nEvents:\n"
        "  Warning  BackOff  9m  kubelet  Back-off restarting failed container server in pod llm-0",
    ],
)
def test_a_status_of_a_companion_or_of_the_past_ends_nothing(status):
    assert analyze_text(f"{SERVING}{status}\n").outcome == "healthy"
