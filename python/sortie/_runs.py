"""Turns calls into sortie's command lines."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ._program import SortieError, call, log_lines
from ._types import Diagnosis, File, Point, Status, Summary, Trial

_BEST = ".best"


@dataclass(frozen=True)
class Run:
    """A submitted job. It holds only the run's id, so another process can go on with `sortie.get(run.id)`."""

    id: str

    def __str__(self) -> str:
        return self.id

    @property
    def best(self) -> Run:
        """A sweep's best trial. A later job can build on it before the sweep has ended."""
        return Run(self.id + _BEST)

    def output(self, path: str = "") -> str:
        """Name a file or folder that the run writes, for the `inputs` of a later job."""
        return f"run:{self.id}/{path}" if path else f"run:{self.id}"

    def status(self) -> Status:
        """Return where the run stands now."""
        return cast(Status, call(["status", self.id]))

    def wait(self, timeout: float | None = None) -> Summary:
        """Wait for the run's end, whatever that is. After `timeout` seconds raise TimeoutError; the run goes on."""
        return _wait([self], timeout)

    def cancel(self) -> Summary:
        """Stop the run. Its files are kept."""
        return cast(Summary, call(["cancel", self.id]))

    def why(self) -> Diagnosis:
        """Return the cause of the run's failure, with the evidence and the fix."""
        return cast(Diagnosis, call(["why", self.id]))

    def logs(
        self,
        *,
        tail: int | None = None,
        max_bytes: int | None = None,
        role: str | None = None,
        index: int | None = None,
        attempt: int | None = None,
    ) -> str:
        """Return the output so far. With several processes, each line starts with its role/index."""
        flags = _flags(tail=tail, max_bytes=max_bytes, role=role, index=index, attempt=attempt)
        return "".join(log_lines([self.id, *flags]))

    def follow(self, *, tail: int | None = None, role: str | None = None, index: int | None = None) -> Iterator[str]:
        """Yield each line of the output as it comes, until the run has ended."""
        return log_lines([self.id, "--follow", *_flags(tail=tail, role=role, index=index)])

    def metrics(self) -> list[Point]:
        """Return every value that the run has logged. For a sweep, they are those of its best trial."""
        return cast("list[Point]", call(["metrics", self.id]))

    def trials(self) -> list[Trial]:
        """Return a sweep's trials, best first."""
        return cast("list[Trial]", call(["trials", self.id]))

    def files(self, *, include: str | Sequence[str] = (), exclude: str | Sequence[str] = ()) -> list[File]:
        """List the run's files without fetching them. The patterns are as in .gitignore."""
        return cast("list[File]", call(["files", self.id, *_flags(include=include, exclude=exclude)]))

    def collect(
        self,
        to: str | os.PathLike[str] | None = None,
        *,
        include: str | Sequence[str] = (),
        exclude: str | Sequence[str] = (),
        trials: str | None = None,
    ) -> Path:
        """Bring the files home as they are now, and return their folder. `trials` is "best", "all" or like "3,7"."""
        result = call(["collect", self.id, *_flags(to=to, include=include, exclude=exclude, trials=trials)])
        return Path(result["dir"]).absolute()


def submit(
    job: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    command: str | Sequence[str | os.PathLike[str]] = (),
    on: str | None = None,
    name: str | None = None,
    cpus: int | None = None,
    mem: str | None = None,
    gpus: int | str | None = None,
    time: str | None = None,
    num_nodes: int | None = None,
    env: Mapping[str, str | None] | None = None,
    inputs: Mapping[str, str | os.PathLike[str]] | None = None,
    after: Run | str | Sequence[Run | str] = (),
    from_run: Run | str | None = None,
    flags: Sequence[str] = (),
    cwd: str | os.PathLike[str] | None = None,
) -> Run:
    """Check a job and submit it, as `sortie run -d` does. Raise SortieError if it is refused.

    `job` is a job file's path, or a dict with the same keys. Without it, sortie.yaml is read if there is one.
    The other arguments beat the job, as the flags of the same names do. `command` is a list of words, or a line for
    the shell. A None in `env` passes on the variable's value here. `flags` are any other flags of `sortie run`.
    `cwd` is the folder to submit from.
    """
    args = ["run", "--detach"]
    stdin = b""
    if isinstance(job, Mapping):
        args.append("-")
        stdin = json.dumps(dict(job), default=os.fspath, allow_nan=False).encode()
    elif job is not None:
        args.append(os.path.join(os.curdir, job))  # A name that starts with a dash must not pass for a flag.

    args += _flags(on=on, name=name, cpus=cpus, mem=mem, gpus=gpus, time=time, num_nodes=num_nodes, after=after)
    args += _flags(env=_pairs(env), input=_pairs(inputs), **{"from": from_run})
    args += _as_list(flags)
    if command:
        args += ["--", *map(str, _as_list(command))]
    return Run(call(args, stdin=stdin, cwd=cwd)["id"])


def get(run: str = "latest") -> Run:
    """Find a run by its id, its name or "latest"."""
    return Run(call(["status", "--", run])["id"])


def runs(*, on: str | None = None, state: str | None = None) -> list[Summary]:
    """List all runs, newest first."""
    return cast("list[Summary]", call(["ls", "--all", *_flags(on=on, state=state)]))


def wait_any(runs: Iterable[Run], timeout: float | None = None) -> Run:
    """Return the first of the runs to end. After `timeout` seconds raise TimeoutError. The others go on."""
    by_id = {run.id.removesuffix(_BEST): run for run in runs}  # The best trial is known at its sweep's end.
    if not by_id:
        raise ValueError("there is no run to wait for")
    return by_id[_wait(by_id.values(), timeout)["id"]]


def as_completed(runs: Iterable[Run]) -> Iterator[Run]:
    """Yield each of the runs as it ends."""
    pending = set(runs)
    while pending:
        ended = wait_any(pending)
        pending.remove(ended)
        yield ended


def _wait(runs: Iterable[Run], timeout: float | None) -> Summary:
    limit = None if timeout is None else f"{math.ceil(timeout)}s"
    try:
        result = call(["wait", "--any", *_flags(timeout=limit), *map(str, runs)], passes_job_code=True)
    except SortieError as error:
        if error.has("timeout"):
            raise TimeoutError(str(error)) from None
        raise
    return cast(Summary, result)


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _flags(**values: object) -> list[str]:
    """Write each value as --name=value, once for each item of a list, and not at all for None."""
    return [f"--{name.replace('_', '-')}={item}" for name, value in values.items() for item in _as_list(value)]


def _pairs(values: Mapping[str, object] | None) -> list[str]:
    return [name if value is None else f"{name}={value}" for name, value in (values or {}).items()]
