"""Sets a command up, and sees that whatever goes wrong reaches the person as words."""

import errno
import os
import traceback
from argparse import Namespace
from contextlib import AbstractContextManager, ExitStack, nullcontext
from importlib import import_module
from pathlib import Path

from loguru import logger

from .._disk import write_atomically
from .._secrets import mask_anything_like_a_key
from ..config import home_folder
from ..exceptions import ConfigError
from ..sandbox import protect_this_process
from ._streams import output_failure, tell

_COMMANDS = {
    "": ("._prompts", "converse"),
    "flow": ("._prompts", "converse"),
    "batch": ("._batch", "run_tasks"),
    "cache": ("._review", "manage_cache"),
    "doctor": ("._doctor", "run_doctor"),
    "eval": ("._eval", "run_suite"),
    "kill": ("._kill", "kill_run"),
    "learn": ("._learn", "learn_from_run"),
    "mcp": ("._mcp", "manage_sign_in"),
    "mcp-serve": ("._mcp_serve", "serve"),
    "memory": ("._memory", "manage_memory"),
    "migrate": ("._migrate", "migrate_fork"),
    "review": ("._review", "review_run"),
    "runs": ("._stored_runs", "list_runs"),
    "schedule": ("._schedule", "manage_schedules"),
    "secret": ("._secret", "manage_secrets"),
    "show": ("._stored_runs", "show_run"),
    "trust": ("._trust", "trust_paths"),
    "undo": ("._undo", "undo_run"),
    "web": ("._web", "serve_web"),
    "workflow": ("._workflows", "manage_workflows"),
    "worker": ("._batch", "serve_jobs"),
}
_EXPECTED_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.ENOTDIR)


def run_command(flags: Namespace, owns_process: bool) -> int:
    logger.remove()
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        _require_a_current_folder()
        if owns_process:
            protect_this_process()
        with exported_if_configured():
            module, function = _COMMANDS[flags.command]
            code: int = getattr(import_module(module, __package__), function)(flags)
    except ConfigError as error:
        tell(str(error))
        return 2
    except BrokenPipeError:
        return 1
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _EXPECTED_ERRNOS and error.filename:
            tell(_advice(error))
            return 2
        tell(_crash_report(error))
        return 1
    if not (failure := output_failure()):
        return code
    if not isinstance(failure, BrokenPipeError):  # a reader such as `head` leaves on purpose
        tell(f"Cannot write to standard output: {failure.strerror}.")
    return code or 1


def _require_a_current_folder() -> None:
    try:
        Path.cwd()
    except FileNotFoundError:
        raise ConfigError("The current folder has been deleted. Change to another, and start again.") from None


def _advice(error: OSError) -> str:
    path, home = Path(str(error.filename)), home_folder()
    trouble = f"Cannot use {path}: {error.strerror}."
    if path.is_relative_to(home) or path in home.parents:
        return f"{trouble} Mend that, or set SUREHAND_HOME to a folder that you can write to."
    return f"{trouble} Mend that, and start again."


def _crash_report(error: Exception) -> str:
    said = mask_anything_like_a_key(f"Surehand failed: {type(error).__name__}: {error}")
    details = mask_anything_like_a_key("".join(traceback.format_exception(error)))
    try:
        write_atomically(path := home_folder() / "last-crash.txt", details.encode(errors="replace"), 0o600)
    except OSError:
        return said
    return f"{said}\nThe details for a bug report are in {path}"


def exported_if_configured() -> AbstractContextManager[object]:
    """Sends a command's spans to the collector that OpenTelemetry's own variables name."""
    is_named = any(os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") for name in ("ENDPOINT", "TRACES_ENDPOINT"))
    if not is_named or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return nullcontext()
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        tell("Warning: an OTLP endpoint is set, but nothing is traced. Install Surehand with the otel extra.")
        return nullcontext()
    from ..tracing import traced

    resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or "surehand"})
    try:
        provider, closing = TracerProvider(resource=resource), ExitStack()
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    except (ValueError, RuntimeError) as error:
        tell(f"Warning: nothing is traced, since an OTEL_ variable is wrong: {error}")
        return nullcontext()
    closing.callback(provider.shutdown)
    closing.enter_context(traced(provider))
    return closing
