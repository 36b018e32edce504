"""A Jupyter kernel that runs each cell in one lasting bash, as a sourced file.

The usual bash kernel types cells at a terminal, where ! and tabs mean something else and an
unclosed quote waits for ever.
"""

from __future__ import annotations

import codecs
import os
import queue
import select
import shlex
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel

# A little over what the driver passes on, so that it can say that there was more.
MOST_TEXT = 5 << 20
# An interrupt returns from each function in turn, and last from the cell's file.
LEAVE = "return 130 2>/dev/null || :"
BEFORE_CELL = f"""trap 'set -T; trap "{LEAVE}" DEBUG; {LEAVE}' INT"""
AFTER_CELL = "trap - DEBUG; set +T; trap : INT"


class Shell:
    def __init__(self) -> None:
        self.statuses, self.status_number = os.pipe()
        self.process = subprocess.Popen(
            ["bash"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[self.status_number],
            bufsize=0,
            # bash cannot trap a signal that was ignored when it started.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        os.close(self.status_number)
        assert self.process.stdout and self.process.stderr
        self.names = {
            self.process.stdout.fileno(): "stdout",
            self.process.stderr.fileno(): "stderr",
        }
        self.events: queue.Queue[tuple[str, bytes]] = queue.Queue(maxsize=16)
        self.is_in_cell = False
        threading.Thread(target=self.read, daemon=True).start()

    def type(self, line: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{line}\n".encode())

    def read(self) -> None:
        """Reads between cells too, so that a process in the background never waits for room."""
        while True:
            ready = select.select([*self.names, self.statuses], [], [])[0]
            for pipe in set(ready) - {self.statuses}:
                chunk = os.read(pipe, 1 << 16)
                if not chunk:
                    del self.names[pipe]
                elif self.is_in_cell:
                    self.events.put((self.names[pipe], chunk))
            if self.statuses in ready:
                status = os.read(self.statuses, 64)
                self.is_in_cell = False
                self.events.put(("status", status))
                if not status:
                    return

    def run(self, code: str) -> Iterator[tuple[str, bytes]]:
        """Gives the output, and last the status, which is empty if bash has exited."""
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="cell-", dir="/tmp") as file:
            file.write(code + "\n")
            file.flush()
            self.is_in_cell = True
            number = self.status_number
            cell = f". {shlex.quote(file.name)} </dev/null {number}>&-"
            self.type(f"{BEFORE_CELL}; {cell}; echo $? >&{number}; {AFTER_CELL}")
            while (event := self.events.get())[0] != "status":
                yield event
        yield event


class BashKernel(Kernel):
    implementation = "carrel-bash"
    implementation_version = "1"
    banner = ""
    language_info = {"name": "bash"}
    bash: Shell | None = None

    def pre_handler_hook(self) -> None:
        """An interrupt goes to the whole process group, and is for bash alone."""

    def post_handler_hook(self) -> None:
        """There is no signal handler to put back."""

    async def do_execute(self, code: str, silent: bool, *_: Any, **__: Any) -> dict[str, Any]:
        if self.bash is not None and self.bash.process.poll() is not None:
            return self.fail_with_exit(self.bash, "before this cell, which was not run")
        bash = self.bash = self.bash or Shell()
        new_decoder = codecs.getincrementaldecoder("utf-8")
        decoders = {name: new_decoder("replace") for name in ("stdout", "stderr")}
        sent = 0
        for name, chunk in bash.run(code):
            if name in decoders and sent < MOST_TEXT:
                sent += len(chunk)
                content = {"name": name, "text": decoders[name].decode(chunk)}
                self.send_response(self.iopub_socket, "stream", content)  # type: ignore[no-untyped-call]
        if not chunk:
            return self.fail_with_exit(bash, "in this cell")
        if int(chunk) != 0:
            return self.fail("ExitStatus", str(int(chunk)))
        return {"status": "ok", "execution_count": self.execution_count}

    def fail_with_exit(self, bash: Shell, when: str) -> dict[str, Any]:
        self.bash = None
        ending = f"bash exited with status {bash.process.wait()} {when}"
        return self.fail("ShellExited", f"{ending}; its variables and its directory are gone")

    def fail(self, name: str, value: str) -> dict[str, Any]:
        error = {"ename": name, "evalue": value, "traceback": []}
        return {"status": "error", "execution_count": self.execution_count, **error}


IPKernelApp.launch_instance(kernel_class=BashKernel)
