"""Runs one Jupyter kernel for Carrel's daemon, which speaks to it in lines of JSON.

The daemon sends {"begin": ...} once, and then {"code": ...} for each cell. Each gets its outputs,
and last {"type": "done"}. {"interrupt": true} may come during a cell. This program ends with its
kernel. The arguments are the language, the interpreter bundle's folder or "", and perhaps "warm".
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import zmq
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import KernelManager

Message = dict[str, Any]
Variables = dict[str, str]

MOST_TEXT = 4 << 20
MOST_OUTPUT = 16 << 20
MOST_VALUES = 400_000
LONGEST_ERROR = 1 << 16
STARTUP = os.environ.pop("CARREL_KERNEL_STARTUP")
BASH_KERNEL = os.environ.pop("CARREL_KERNEL_BASH")
GIVE_REQUIRE = """globalThis.require ??=
    (await import("node:module")).createRequire(process.cwd() + "/"); undefined"""
OF_DENO = ("javascript", "typescript")
PRELOADED = ("numpy", "pandas", "matplotlib", "matplotlib.pyplot")
# A kernel or one of the preloaded libraries reads these only as it starts.
READ_AT_START = re.compile(
    r"(PYTHON|IPYTHON|JUPYTER|MPL|MATPLOTLIB|NPY_|NUMEXPR|PANDAS|OMP_|OPENBLAS|MKL_|LD_|LC_|XDG_).*"
    r"|PATH|HOME|LANG|TZ|TMPDIR"
)
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def encoded(message: Message) -> bytes:
    return json.dumps(message, ensure_ascii=False, allow_nan=False).encode(errors="replace") + b"\n"


def send(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def refuse(reason: str) -> NoReturn:
    send(encoded({"type": "refused", "text": reason}))
    sys.exit(1)


class OneSpec(KernelSpecManager):
    chosen: KernelSpec

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        return self.chosen


def own_python(bundle: str, variables: Variables) -> str | None:
    """The python3 that the sandbox's commands run, if it has ipykernel and is not the bundle's."""
    python = shutil.which("python3", path=variables.get("PATH"))
    if python is None or (bundle and python.startswith(bundle)):
        return None
    test = "import importlib.util as u; raise SystemExit(not u.find_spec('ipykernel'))"
    return python if subprocess.call([python, "-c", test], env=variables) == 0 else None


def choose_kernel(language: str, bundle: str, variables: Variables) -> tuple[KernelSpec, bool]:
    """Returns the kernel for a language, and whether it is the bundle's."""
    connection = ["-f", "{connection_file}"]
    if language == "python":
        own = own_python(bundle, variables)
        # IPython's history would keep every cell's text in the home folder.
        launch = ["-m", "ipykernel_launcher", *connection, "--HistoryManager.enabled=False"]
        return KernelSpec(argv=[own or sys.executable, *launch], language=language), own is None
    if language == "bash" and shutil.which("bash", path=variables.get("PATH")):
        options = ["-I"] if bundle else []
        argv = [sys.executable, *options, "-c", "import os; exec(os.environ.pop('CARREL_BASH'))"]
        return KernelSpec(argv=[*argv, *connection]), False
    specs = KernelSpecManager(ensure_native_kernel=False)
    installed = {
        name: specs.get_kernel_spec(name)
        for name, folder in sorted(specs.find_kernel_specs().items())
        if not (bundle and folder.startswith(bundle))
    }
    for name, spec in installed.items():
        if language in (name, spec.language.lower()):
            return spec, False
    if bundle and language in OF_DENO:
        deno = [f"{bundle}/env/bin/deno", "jupyter", "--kernel", "--conn", "{connection_file}"]
        return KernelSpec(argv=deno, interrupt_mode="message"), True
    known = sorted({"python", "bash", *installed, *(OF_DENO if bundle else ())} - {language})
    more = "" if bundle else "; `carrel interpreter install` adds javascript and typescript"
    refuse(f"there is no kernel for '{language}'; there is {', '.join(known)}{more}")


def temporary_variables(language: str, variables: Variables) -> tuple[str, str] | None:
    """Code that sets these variables, and code that gives them their earlier values again."""
    if not variables:
        return "", ""
    if language == "python":
        saved, environ = "__import__('sys').carrel_saved", "__import__('os').environ"
        setting = f"{saved} = {{n: {environ}.get(n) for n in {list(variables)!r}}}"
        return f"{setting}; {environ}.update({variables!r})", python_assignments(saved)
    if language == "bash":
        names = shlex.join(variables)
        words = shlex.join(f"{name}={value}" for name, value in variables.items())
        setting = f"carrel_saved=$(declare -p {names} 2>/dev/null); export {words}"
        return setting, f'unset {names}; eval "$carrel_saved"; unset carrel_saved'
    if language in OF_DENO:
        saved, given = "globalThis.carrelSaved", json.dumps(variables)
        setting = f"{saved} = Object.keys({given}).map((n) => [n, process.env[n]])"
        undoing = (
            "([n, v]) => { if (v === undefined) delete process.env[n]; else process.env[n] = v }"
        )
        return f"{setting}; void Object.assign(process.env, {given})", f"{saved}.forEach({undoing})"
    return None


def python_assignments(variables: str) -> str:
    """Code that sets the variables of that dictionary, and removes those that are None."""
    change = "e.pop(n, None) if v is None else e.update({n: v})"
    return f"[{change} for e in [__import__('os').environ] for n, v in {variables}.items()];"


def count_values(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(count_values, inner))


class Outputs:
    """Sends a cell's outputs to the daemon, within the limits."""

    def __init__(self) -> None:
        self.text_left = MOST_TEXT
        self.left = MOST_OUTPUT
        self.values_left = MOST_VALUES
        self.remarks: set[str] = set()
        self.has_error = False

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.add(text)
            send(encoded({"type": "remark", "text": text}))

    def stream(self, name: str, text: str) -> None:
        kept = text[: max(0, min(self.text_left, self.left))]
        while kept and len(encoded({"type": name, "text": kept})) > min(self.text_left, self.left):
            kept = kept[: len(kept) * 3 // 4]
        if kept:
            line = encoded({"type": name, "text": kept})
            # Many short pieces cost the daemon more than their bytes.
            self.text_left -= max(len(line), 160)
            self.left -= len(line)
            send(line)
        if kept != text:
            self.text_left = 0
            self.remark(f"the cell printed over {MOST_TEXT >> 20} MiB, and the rest is left out")

    def result(self, data: Message, is_main: bool) -> None:
        try:
            line = encoded({"type": "result", "main": is_main, "data": data})
        except ValueError:
            return self.remark("a result is left out, since it has a number that JSON cannot hold")
        values = count_values(data) + 3
        if len(line) > self.left or values > self.values_left:
            return self.remark(
                f"a result is left out, since a cell can give at most {MOST_OUTPUT >> 20} MiB "
                f"and {MOST_VALUES:,} values: write it to a file"
            )
        self.left -= len(line)
        self.values_left -= values
        send(line)

    def error(self, content: Message) -> None:
        if self.has_error:
            return
        self.has_error = True
        parts = {
            "name": content.get("ename") or "Error",
            "value": content.get("evalue", ""),
            "traceback": "\n".join(content.get("traceback") or []),
        }
        shown = {key: COLOUR.sub("", str(text))[-LONGEST_ERROR:] for key, text in parts.items()}
        send(encoded({"type": "error", **shown}))

    def take(self, kind: str, content: Message) -> None:
        if kind == "stream":
            self.stream("stderr" if content["name"] == "stderr" else "stdout", content["text"])
        elif kind in ("execute_result", "display_data", "update_display_data") and content["data"]:
            self.result(content["data"], kind == "execute_result")
        elif kind == "error" or (kind == "execute_reply" and content["status"] == "error"):
            self.error(content)


class Requests:
    """The daemon's lines."""

    def __init__(self) -> None:
        self.unread = bytearray()

    def read(self) -> None:
        more = os.read(0, 1 << 20)
        if not more:
            sys.exit(0)
        self.unread += more

    def take(self) -> Message | None:
        end = self.unread.find(b"\n")
        if end < 0:
            return None
        request: Message = json.loads(self.unread[:end])
        del self.unread[: end + 1]
        return request


class Kernel:
    def __init__(self, language: str, bundle: str, directory: str, variables: Variables) -> None:
        self.language = language
        self.bundle = bundle
        self.variables = variables
        spec, is_bundled = choose_kernel(language, bundle, variables)
        inside = {"NO_COLOR": "1", "DENO_NO_UPDATE_CHECK": "1", **variables}
        if is_bundled and bundle:
            inside["PATH"] = f"{bundle}/bin:{variables.get('PATH', '')}"
        if language == "bash":
            inside["CARREL_BASH"] = BASH_KERNEL
        specs = OneSpec()
        specs.chosen = spec
        context = zmq.Context()
        # At its usual limit, ZeroMQ would drop outputs in silence.
        context.setsockopt(zmq.RCVHWM, 0)
        self.folder = tempfile.mkdtemp(prefix="carrel-kernel-", dir="/tmp")
        # Not every kernel can listen on a Unix socket.
        on_socket = language in ("python", "bash")
        self.manager = KernelManager(
            kernel_spec_manager=specs,
            context=context,
            connection_file=f"{self.folder}/connection.json",
            transport="ipc" if on_socket else "tcp",
            ip=f"{self.folder}/socket" if on_socket else "127.0.0.1",
        )
        self.wakeups, written = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(written, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.manager.start_kernel(cwd=directory, env=inside, stdout=sys.stderr)
        self.shell = self.manager.connect_shell()
        self.iopub = self.manager.connect_iopub()
        self.poller = zmq.Poller()
        for source in (self.shell, self.iopub, self.wakeups, 0):
            self.poller.register(source, zmq.POLLIN)
        self.await_start()
        if language == "python":
            self.run_quietly(f"exec(compile({STARTUP!r}, 'carrel', 'exec'), {{}})")
        elif is_bundled:
            self.run_quietly(GIVE_REQUIRE)

    def check_alive(self) -> None:
        assert self.manager.provisioner is not None
        status = self.manager.provisioner.process.poll()  # type: ignore[attr-defined]
        if status is not None:
            shutil.rmtree(self.folder, ignore_errors=True)
            # The daemon reads the kernel's ending from this status, as from a shell's.
            os._exit(128 - status if status < 0 else status)

    def receive(self, seconds: float | None) -> Iterator[Message]:
        """Waits for the kernel or the daemon, and gives the kernel's messages."""
        ready = dict(self.poller.poll(None if seconds is None else int(seconds * 1000)))
        for socket in (self.iopub, self.shell):
            if socket in ready:
                _, message = self.manager.session.recv(socket)
                if message is not None:
                    yield message
        if 0 in ready:
            REQUESTS.read()
        # What the kernel sent before it ended comes first.
        if self.wakeups in ready and self.iopub not in ready:
            os.read(self.wakeups, 4096)
            self.check_alive()

    def await_start(self) -> None:
        """A subscriber misses what is published before it has joined, so this keeps asking."""
        while True:
            self.manager.session.send(self.shell, "kernel_info_request", {})
            until = time.monotonic() + 0.2
            while (left := until - time.monotonic()) > 0:
                if any(each["msg_type"] == "status" for each in self.receive(left)):
                    return

    def run(self, code: str, take: Callable[[str, Message], None], is_silent: bool) -> int | None:
        """Returns the cell's number."""
        content = {
            "code": code,
            "silent": is_silent,
            "store_history": not is_silent,
            "user_expressions": {},
            "allow_stdin": False,
            "stop_on_error": False,
        }
        request = self.manager.session.send(self.shell, "execute_request", content)
        assert request is not None
        reply = None
        is_idle = False
        interrupt_at = None
        while reply is None or not is_idle:
            if not is_silent and REQUESTS.take() is not None:
                interrupt_at = time.monotonic()
            # A kernel ignores an interrupt that comes before it has begun the cell.
            if interrupt_at is not None and time.monotonic() >= interrupt_at:
                self.manager.interrupt_kernel()
                interrupt_at = time.monotonic() + 1
            for message in self.receive(None if interrupt_at is None else 0.1):
                if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
                    continue
                kind = message["msg_type"]
                if kind == "execute_reply":
                    reply = message["content"]
                elif kind == "status":
                    is_idle = message["content"]["execution_state"] == "idle"
                else:
                    take(kind, message["content"])
        take("execute_reply", reply)
        count = reply.get("execution_count")
        return count if isinstance(count, int) else None

    def run_quietly(self, code: str) -> None:
        if code:
            self.run(code, lambda *_: None, is_silent=True)

    def run_cell(self, code: str, variables: Variables, outputs: Outputs) -> int | None:
        around = temporary_variables(self.language, variables)
        if around is None:
            value = f"a cell in {self.language} cannot have variables of its own, and was not run"
            outputs.error({"ename": "UnsupportedVariables", "evalue": value})
            return None
        self.run_quietly(around[0])
        count = self.run(code, outputs.take, is_silent=False)
        self.run_quietly(around[1])
        return count

    def move_to(self, directory: str, variables: Variables) -> bool:
        """Gives a warm kernel its caller's settings, unless a new kernel would then differ."""
        changed = {
            name: variables.get(name)
            for name in {*variables, *self.variables}
            if variables.get(name) != self.variables.get(name)
        }
        home = Path.home()
        settings = [
            Path(site.getusersitepackages()),
            home / ".config/matplotlib/matplotlibrc",
            home / ".ipython/profile_default/ipython_config.py",
            *home.glob(".ipython/profile_default/startup/*py"),
            *(Path(directory, name) for name in ("matplotlibrc", *PRELOADED)),
            *(Path(directory, f"{name}.py") for name in PRELOADED),
        ]
        if any(map(READ_AT_START.fullmatch, changed)) or any(map(Path.exists, settings)):
            return False
        if own_python(self.bundle, variables) is not None:
            return False
        self.run_quietly(
            f"__import__('os').chdir({directory!r})\n{python_assignments(repr(changed))}"
        )
        return True

    def stop(self) -> None:
        self.manager.shutdown_kernel(now=True)
        shutil.rmtree(self.folder, ignore_errors=True)


def next_request(kernel: Kernel | None) -> Message:
    while (request := REQUESTS.take()) is None or "interrupt" in request:
        if request is not None:
            continue
        if kernel is None:
            REQUESTS.read()
        else:
            # Between cells, what a thread prints belongs to no result.
            list(kernel.receive(None))
    return request


def had_variables(marker: Path) -> bool:
    """Whether an earlier kernel of this context ran a cell. The marker outlasts a sleep."""
    try:
        marker.parent.mkdir(exist_ok=True)
        marker.touch(exist_ok=False)
    except OSError as error:
        return isinstance(error, FileExistsError)
    return False


def main(language: str, bundle: str, mode: str = "") -> None:
    kernel = None
    if mode == "warm":
        kernel = Kernel(language, bundle, "/", dict(os.environ))
        kernel.run_quietly("\n".join(f"__import__({name!r})" for name in PRELOADED))
    begin = next_request(kernel)["begin"]
    directory, variables = begin["directory"], begin["variables"]
    if not os.path.isdir(directory):
        refuse(f"there is no folder '{directory}'")
    if kernel is not None and not kernel.move_to(directory, variables):
        kernel.stop()
        kernel = None
    kernel = kernel or Kernel(language, bundle, directory, variables)
    marker = Path(begin["marker"]) if begin["marker"] else None
    if marker is not None and begin["is_restart"]:
        marker.unlink(missing_ok=True)
    send(encoded({"type": "done"}))
    while True:
        cell = next_request(kernel)
        outputs = Outputs()
        if marker is not None and had_variables(marker):
            outputs.remark("this is a new kernel: the variables of earlier cells are gone")
        marker = None
        count = kernel.run_cell(cell["code"], cell["variables"], outputs)
        send(encoded({"type": "done", "count": count}))


REQUESTS = Requests()
main(*sys.argv[1:])
