"""
Starts bash_kernel. By itself that types each cell into a terminal, where a tab completes, "!"
expands, and a command that reads its input takes the following lines. Here the shell reads the cell
from a file, and writes to the server's pipes.
"""

import json
import os
import re
import secrets
import shlex
from typing import Any

from bash_kernel import kernel

from .launch import launch

IDENTIFIER = re.compile("[A-Za-z_][A-Za-z0-9_]*")
SAVED = "__airlock_saved_"


def _exports(variables: dict[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())


class Shell(kernel.BashKernel):
    _lent: tuple[str, ...] = ()
    _failure: str | None = None

    def _start_bash(self) -> None:
        super()._start_bash()
        self.bashwrapper.child.delaybeforesend = None
        # With no terminal to see them, the aliases of ~/.bashrc could only surprise.
        self.bashwrapper.run_command("unalias -a; unset HISTFILE; set +H +o history")
        # The prompt marks the end of a cell, which may have set another.
        prompt = shlex.quote(f"PS1='{self.unique_prompt}\\[\\]>'")
        self.bashwrapper.run_command(f"PROMPT_COMMAND={prompt}")

    def process_output(self, output: str) -> None:
        """The terminal shows only the shell's remarks about jobs and interrupts."""

    def send_response(self, stream: Any, kind: str, content: Any = None, **more: Any) -> None:
        if kind == "error":
            self._failure = content["evalue"]
        else:
            super().send_response(stream, kind, content, **more)

    def _script(self, verb: str, given: dict[str, str]) -> str:
        """Carries out one of the server's calls, which are in languages.py."""
        variables = {name: value for name, value in given.items() if IDENTIFIER.fullmatch(name)}
        if verb == "adopt":
            os.environ.update(given)  # for the next shell
            # The shell may be a copy of the template's.
            return f"RANDOM={secrets.randbits(31)}\n" + _exports(variables)
        if verb == "lend":
            self._lent = tuple(variables)
            saves = (f"[[ ! -v {name} ]] || {SAVED}{name}=${name}\n" for name in variables)
            return "".join(saves) + _exports(variables)
        names, self._lent = self._lent, ()
        return "".join(
            f"if [[ -v {SAVED}{name} ]]; then {name}=${SAVED}{name}; else unset {name}; fi\n"
            f"unset {SAVED}{name}\n"
            for name in names
        )

    def do_execute(self, code: str, silent: bool, *_: Any, **__: Any) -> dict[str, Any]:
        script = self._script(*json.loads(code)) + ":" if silent else code
        shell, self._failure = self.bashwrapper.child, None
        files = f"/proc/{os.getpid()}/fd"
        with open(os.memfd_create("cell"), "w") as cell:
            print(script, file=cell, flush=True)
            command = f"builtin source {files}/{cell.fileno()} </dev/null >{files}/1 2>{files}/2"
            reply: dict[str, Any] = super().do_execute(command, silent)
        value = f"exit status {self._failure}"
        if shell is not self.bashwrapper.child:
            shell.close()
            self._lent = ()
            status = 128 + shell.signalstatus if shell.signalstatus else shell.exitstatus
            self._failure = str(status) if status else None
            value = f"exit status {status}; the shell has exited, and the next cell gets a new one"
        if self._failure:
            error = {"ename": "CommandFailed", "evalue": value, "traceback": []}
            super().send_response(self.iopub_socket, "error", error)
        return reply


# Its display functions work only through the terminal, and take seconds to type.
kernel.build_cmds = lambda: ":"
launch({"IPKernelApp": {"kernel_class": Shell}})
