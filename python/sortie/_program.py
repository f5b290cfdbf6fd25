"""Finds the sortie program, starts it, and reads what it prints."""

from __future__ import annotations

import contextlib
import importlib.metadata
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from ._types import Problem


class SortieError(Exception):
    """sortie has refused or failed. A job that fails raises nothing; its run has the state "failed"."""

    def __init__(self, problems: list[Problem], exit_code: int) -> None:
        super().__init__(problems, exit_code)
        self.problems = problems
        self.exit_code = exit_code

    def has(self, problem_id: str) -> bool:
        """Report whether one of the problems has this id, such as "over-limit"."""
        return any(problem["id"] == problem_id for problem in self.problems)

    def __str__(self) -> str:
        errors = [f"{p['message']}\n  fix: {p['fix']}" for p in self.problems if p["severity"] == "error"]
        return "\n".join(errors) or f"sortie exited with {self.exit_code}, and has said why on stderr"


def program() -> str:
    """Return the program's path: $SORTIE_PROGRAM, or the one installed with this module, or the one on the PATH."""
    found = os.environ.get("SORTIE_PROGRAM") or _installed_program() or shutil.which("sortie")
    if found is None:
        raise FileNotFoundError("there is no sortie program: install sortie's wheel, or set SORTIE_PROGRAM to its path")
    return found


def _installed_program() -> str | None:
    # A notebook's kernel often runs in an environment that is not on the PATH.
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("sortie") or []:
            path = os.path.normpath(str(file.locate()))
            if file.name in ("sortie", "sortie.exe") and os.path.isfile(path):
                return path
    return None


@contextlib.contextmanager
def _started(args: Sequence[str], cwd: str | os.PathLike[str] | None = None) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([program(), *args], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=cwd) as process:
        try:
            yield process
        except BaseException:
            # After an interrupt sortie takes back a submit that is half done, which a kill would not let it do.
            process.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGINT)
            process.communicate()
            raise


def _raise(output: bytes, exit_code: int) -> NoReturn:
    result = json.loads(output) if output.strip() else None
    raise SortieError(result.get("problems", []) if isinstance(result, dict) else [], exit_code)


def call(
    args: Sequence[str],
    *,
    stdin: bytes = b"",
    cwd: str | os.PathLike[str] | None = None,
    passes_job_code: bool = False,
) -> Any:
    """Run a command with --json, and return its result. If it passes on a job's code, that is no failure of its own."""
    with _started(["--json", *args], cwd) as process:
        output, _ = process.communicate(stdin)
    if process.returncode != 0 and not (passes_job_code and output and "problems" not in json.loads(output)):
        _raise(output, process.returncode)
    return json.loads(output)


def log_lines(args: Sequence[str]) -> Iterator[str]:
    """Yield the lines of `sortie logs`, which labels them only when it prints them as text."""
    with _started(["logs", *args]) as process:
        assert process.stdout is not None
        for line in process.stdout:
            yield line.decode(errors="replace")
    if process.returncode == 0:
        return

    # Text has no problems in it, so the same question is put again for those.
    with _started(["--json", "logs", "--tail=0", *(arg for arg in args if arg != "--follow")]) as again:
        output, _ = again.communicate()
    _raise(output if again.returncode != 0 else b"", process.returncode)
