"""The agent's Python, seen from inside. This file is run as a script, and imports nothing of ours."""

import _thread
import ast
import builtins
import functools
import hashlib
import importlib.util
import inspect
import io
import linecache
import os
import signal
import sys
import threading
import time
import traceback
import types
from contextlib import suppress
from typing import Any

WORKSPACE = os.getcwd()  # noqa: PTH109
STANDARD_LIBRARY = os.path.dirname(os.__file__)  # noqa: PTH120


class EditedModules:
    """Forgets the workspace's modules once one is edited, so that the next import sees the change."""

    def __init__(self) -> None:
        self.seen: dict[str, tuple[str, object]] = {}
        self.forgotten: list[object] = []
        """Kept alive, since one may own a temporary folder, or hold a file's only copy."""

    def remember(self) -> None:
        for name, module in list(sys.modules.items()):
            path = vars(module).get("__file__") if type(module) is types.ModuleType else None
            ours = isinstance(path, str) and path.startswith(WORKSPACE + os.sep) and path.endswith(".py")
            if ours and path != __file__ and "site-packages" not in str(path) and name not in self.seen:
                self.seen[name] = (str(path), self.state_of(str(path)))

    def forget(self) -> None:
        if any(self.state_of(path) != state for path, state in self.seen.values()):
            self.forgotten += [sys.modules.pop(name, None) for name in self.seen]
            self.seen.clear()
        importlib.invalidate_caches()

    @staticmethod
    def state_of(path: str) -> object:
        with suppress(OSError):
            state = os.stat(path)  # noqa: PTH116
            return state.st_mtime_ns, state.st_size
        return None


class Leftovers:
    """Tells whether code may run on after its call has ended."""

    def __init__(self) -> None:
        self.own_threads, self.system_threads = _thread._count(), self.count_system_threads()

    def may_go_on(self) -> bool:
        earlier, self.system_threads = self.system_threads, self.count_system_threads()
        if self.system_threads > earlier:
            time.sleep(0.01)  # a new one shows only once it has begun to run
        has_a_timer = hasattr(signal, "getitimer") and signal.getitimer(signal.ITIMER_REAL)[0] > 0
        return has_a_timer or max(_thread._count(), len(sys._current_frames()) - 1) > self.own_threads

    @staticmethod
    def count_system_threads() -> int:
        with suppress(OSError):
            return len(os.listdir("/proc/self/task"))  # noqa: PTH208
        return 0


def evaluate(tree: ast.Module | ast.Expression, name: str, namespace: dict[str, Any]) -> object:
    mode = "exec" if isinstance(tree, ast.Module) else "eval"
    code = compile(tree, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    value = eval(code, namespace)
    if code.co_flags & inspect.CO_COROUTINE:
        import asyncio

        return asyncio.run(value)
    return value


def execute(source: str, namespace: dict[str, Any]) -> None:
    # Named by content, so that the same failure reads the same and repetition can be seen.
    name = f"<code-{hashlib.sha256(source.encode(errors='replace')).hexdigest()[:4]}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    tree = ast.parse(source, name)
    last = tree.body[-1] if tree.body else None
    if isinstance(last, ast.Expr):
        tree.body.pop()
    evaluate(tree, name, namespace)
    if isinstance(last, ast.Expr) and (value := evaluate(ast.Expression(last.value), name, namespace)) is not None:
        sys.stdout.write(f"{value!r}\n")


def fresh_stream(descriptor: int) -> io.TextIOWrapper:
    """Code may have closed the one before, as wrapping `sys.stdout.buffer` does once the wrapper is dropped."""
    raw = io.FileIO(descriptor, "w", closefd=False)
    return io.TextIOWrapper(raw, encoding="utf-8", errors="backslashreplace", write_through=True)


def print_briefly(error: BaseException, namespace: dict[str, Any]) -> None:
    """Only the frames of the agent's own code and files, and then what would have been right."""
    report = traceback.TracebackException.from_exception(error)
    part: traceback.TracebackException | None = report
    while part:
        part.stack[:] = [frame for frame in part.stack if is_own(frame.filename)]
        earlier = part.__cause__ or part.__context__
        if earlier and str(earlier) in str(part) and not any(is_own(frame.filename) for frame in earlier.stack):
            part.__cause__ = part.__context__ = earlier = None  # a library raised it again, and it says nothing new
        part = earlier
    stream = fresh_stream(2)
    report.print(file=stream)
    with suppress(Exception):
        stream.write(sibling("_error_hints").hint_for(error, namespace))


def is_own(file: str) -> bool:
    is_installed = "site-packages" in file or file.startswith((STANDARD_LIBRARY, "<frozen", os.path.dirname(__file__)))  # noqa: PTH120
    return file.startswith("<code-") or (os.path.isabs(file) and not is_installed)  # noqa: PTH117


def attempt(source: str, namespace: dict[str, Any]) -> str:
    """What the code raised, or nothing."""
    threads = set(threading.enumerate())
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            execute(source, namespace)
        finally:
            signal.signal(signal.SIGINT, lambda number, frame: None)
    except SystemExit as stop:
        return f"SystemExit: {stop.code}" if stop.code else ""
    except BaseException as error:
        print_briefly(error, namespace)
        # Threads cannot be stopped: if interrupted code left some, only a new process ends its work.
        busy = isinstance(error, KeyboardInterrupt) and set(threading.enumerate()) - threads
        return type(error).__name__ + ("\0threads" if busy else "")
    return ""


class Environments:
    """Each os.environ that a job has left, by a key, for an undo to return to. The first has the empty key."""

    def __init__(self) -> None:
        self.kept, self.latest = {"": dict(os.environ)}, ""

    def note(self) -> str:
        if self.kept[self.latest] != (present := dict(os.environ)):
            self.latest = os.urandom(6).hex()
            self.kept[self.latest] = present
        return self.latest

    def return_to(self, key: str) -> None:
        if key in self.kept:  # or it is from an earlier process
            os.environ.clear()
            os.environ.update(self.kept[key])
            self.latest = key


def start_over(mains: list[types.ModuleType], environments: Environments) -> None:
    """After an undo, code gets a new `__main__`, and the earlier one stays whole.

    It may hold an only copy, and closing a database would write to its files. And a function of it that lacked its
    globals could fail halfway, with a file emptied and not yet written.
    """
    os.chdir(WORKSPACE)
    earlier, main = mains[-1], types.ModuleType("__main__")
    vars(earlier).update({"os.environ": dict(os.environ), "__builtins__": builtins})  # a module prints short
    vars(main)["before_undo"] = vars(earlier)
    vars(main)["__getattr__"] = functools.partial(getattr, earlier)  # pickle looks here for an earlier class
    sys.modules["__main__"] = main
    mains.append(main)
    environments.return_to("")


def sibling(name: str) -> Any:
    """Loaded by path, since our folder must not be where the agent's imports look."""
    path = os.path.join(os.path.dirname(__file__), f"{name}.py")  # noqa: PTH118, PTH120
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def serve() -> None:
    pipes = sibling("_worker_channel")
    channel = pipes.Channel()
    describe_tool = functools.cache(lambda name: channel.call("describe_tool", name=name))
    names = sibling("_worker_api").names(channel.call, describe_tool, pipes.ToolError)
    vars(builtins).update(names)  # so code may shadow them
    vars(builtins)["llm"] = sibling("_worker_llm").Llm(channel.call, pipes.ToolError, pipes.as_json)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    mains = [types.ModuleType("__main__")]
    sys.modules["__main__"] = mains[0]
    vars(builtins)["__environments__"] = environments = Environments()
    vars(builtins)["__start_over__"] = functools.partial(start_over, mains, environments)
    sys.argv, sys.dont_write_bytecode = [""], True
    modules, fonts = EditedModules(), sibling("_chart_fonts").ChartFonts()
    sys.meta_path.insert(0, fonts)
    sys.path.insert(0, "")
    leftovers, current_folder = Leftovers(), os.getcwdb  # code may patch it
    while True:
        code = channel.next_job()
        modules.forget()
        describe_tool.cache_clear()  # the next step may have other tools
        fonts.has_warned = False
        raised = attempt(code, vars(mains[-1]))
        if channel.is_in_a_fork:
            os._exit(0)
        modules.remember()
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        sys.stdout, sys.stderr = fresh_stream(1), fresh_stream(2)
        with suppress(Exception):  # code may patch these too
            raised += f"\0environment {environments.note()}"
        with suppress(OSError):  # it may have been deleted
            raised += f"\0folder {current_folder().hex()}"
        channel.report(raised + ("\0has threads" if leftovers.may_go_on() else ""))


if __name__ == "__main__":
    serve()
