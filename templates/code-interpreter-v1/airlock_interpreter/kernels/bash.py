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
import signal
from typing import Any

import pexpect
from bash_kernel import kernel

from .launch import launch

IDENTIFIER = re.compile("[A-Za-z_][A-Za-z0-9_]*")
SAVED = "__airlock_saved_"
INTERRUPT_CHECK_SECONDS = 0.25


def _exports(variables: dict[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())


class Shell(kernel.BashKernel):
    _lent: tuple[str, ...] = ()
    _interrupted = False

    def _start_bash(self) -> None:
        super()._start_bash()
        self.bashwrapper.child.delaybeforesend = None
        # With no terminal to see them, the aliases of ~/.bashrc could only surprise.
        self.bashwrapper.run_command("unalias -a; unset HISTFILE; set +H +o history")
        # The prompt marks the end of a cell, which may have set another.
        prompt = shlex.quote(f"PS1='{self.unique_prompt}\\[\\]>'")
        self.bashwrapper.run_command(f"PROMPT_COMMAND={prompt}")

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

    def _note_interrupt(self, *_: object) -> None:
        """A KeyboardInterrupt could come anywhere, and leave the shell a prompt ahead of us."""
        self._interrupted = True

    def _run(self, command: str) -> int:
        """Returns the command's status, or 0 if it was interrupted."""
        shell, prompt = self.bashwrapper.child, self.bashwrapper.ps1_re
        was_interrupted = False
        shell.sendline(command)
        # The terminal's other lines are only the shell's remarks about jobs and interrupts.
        while shell.expect([prompt, "\n", pexpect.TIMEOUT], INTERRUPT_CHECK_SECONDS):
            if self._interrupted:
                self._interrupted, was_interrupted = False, True
                shell.sendintr()
        if was_interrupted:
            # One that came too late for the command brings a prompt, and may cost the next line.
            shell.sendline()
        mark = secrets.token_hex(8)
        shell.sendline(f"{{ builtin echo {mark}=$?; }} 2>/dev/null")
        if shell.expect([rf"(?s){mark}=(\d+).*?{prompt}", pexpect.TIMEOUT]):
            return 1
        return 0 if was_interrupted else int(shell.match[1])

    def _replace_shell(self) -> int:
        """Returns the status with which it has exited."""
        shell = self.bashwrapper.child
        shell.close()
        self._lent = ()
        self._start_bash()
        return int(128 + shell.signalstatus if shell.signalstatus else shell.exitstatus)

    def do_execute(self, code: str, silent: bool, *_: Any, **__: Any) -> dict[str, Any]:
        self._interrupted = False
        # ipykernel puts its own handler back after each request.
        signal.signal(signal.SIGINT, self._note_interrupt)
        script = self._script(*json.loads(code)) + ":" if silent else code
        files, remark = f"/proc/{os.getpid()}/fd", ""
        with open(os.memfd_create("cell"), "w") as cell:
            print(script, file=cell, flush=True)
            command = f"builtin source {files}/{cell.fileno()} </dev/null >{files}/1 2>{files}/2"
            try:
                status = self._run(command)
            except pexpect.EOF:
                status = self._replace_shell()
                remark = "; the shell has exited, and the next cell gets a new one"
        if not status:
            return {"status": "ok", "execution_count": self.execution_count}
        value = f"exit status {status}{remark}"
        error = {"ename": "CommandFailed", "evalue": value, "traceback": []}
        self.send_response(self.iopub_socket, "error", error)
        return {"status": "error", "execution_count": self.execution_count, **error}


# Its display functions work only through the terminal, and take seconds to type.
kernel.build_cmds = lambda: ":"
launch({"IPKernelApp": {"kernel_class": Shell}})
