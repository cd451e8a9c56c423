"""Pieces of a vLLM 0.35 log, to be put together in the order that a test needs."""


def banner(pid=5, minute=23):
    return (
        f"(APIServer pid={pid}) INFO 12-25 04:{minute}:01 [startup.py:38]  ▄▄ ▄█ █     █     █ ▀▄▀ █  version 0.35.0\n"
        f"(APIServer pid={pid}) INFO 12-25 04:{minute}:01 [startup.py:96] non-default args: {{'model_tag': '/models/m', 'model': '/models/m'}}\n"
        f"(APIServer pid={pid}) INFO 12-25 04:{minute}:09 [model.py:788] Resolved architecture: LlamaForCausalLM\n"
    ).encode()


def _logged_traceback(prefix, notice, frame, exception):
    lines = [
        notice,
        "Traceback (most recent call last):",
        f"  File {frame}",
        "    step()",
        exception,
    ]
    return "".join(f"{prefix} {line}\n" for line in lines).encode()


LOADING = b"(EngineCore pid=16) INFO 12-25 04:23:20 [gpu_model_runner.py:4777] Starting to load model /models/m...\n"
READY = b"INFO:     Started server process [5]\nINFO:     Application startup complete.\n"
REQUEST = b'INFO:     127.0.0.1:59320 - "POST /v1/completions HTTP/1.1" 200 OK\n'
ENGINE_FAILS = _logged_traceback(
    "(EngineCore pid=16) ERROR 12-25 04:23:25 [core.py:1808]",
    "EngineCore failed to start.",
    '"/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/core.py", line 1779, in run_engine_core',
    "ValueError: the planted fault",
)
SERVER_FOLLOWS = (
    b"Traceback (most recent call last):\n"
    b'  File "/opt/venv/bin/vllm", line 10, in <module>\n'
    b"    sys.exit(main())\n"
    b'  File "/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/utils.py", line 1057, in wait_for_engine_startup\n'
    b"    raise RuntimeError(\n"
    b"RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}\n"
)
ENGINE_DIES = _logged_traceback(
    "(APIServer pid=5) ERROR 12-25 04:23:35 [async_llm.py:975]",
    "AsyncLLM output_handler failed.",
    '"/opt/venv/lib/python3.11/site-packages/vllm/v1/engine/async_llm.py", line 907, in output_handler',
    "vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue. See stack trace (above) for the root cause.",
)
SIGNALLED = b"(APIServer pid=5) INFO 12-25 04:23:35 [launcher.py:264] [shutdown] API server: shutdown triggered\n"
SHUTDOWN = b"INFO:     Shutting down\nINFO:     Application shutdown complete.\nINFO:     Finished server process [5]\n"

HEALTHY = banner() + LOADING + READY + REQUEST
FAILED_START = banner() + LOADING + ENGINE_FAILS + SERVER_FOLLOWS
CRASH = (
    HEALTHY
    + b"(APIServer pid=5) WARNING 12-25 04:23:35 [core_client.py:879] [shutdown] MPClient: engine core exited unexpectedly; starting cleanup\n"
    + ENGINE_DIES
    + SHUTDOWN
)
OPTIONAL_STEP_FAILS = _logged_traceback(
    "(EngineCore pid=16) ERROR 12-25 04:23:15 [probe.py:10]",
    "A plugin could not probe.",
    '"/opt/venv/lib/python3.11/site-packages/plugin/probe.py", line 9, in probe',
    "LookupError: nothing to probe",
)
