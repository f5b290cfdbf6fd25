"""The shapes of sortie's JSON. A later release may add keys, and never removes one."""

from typing import Any, Literal, Optional, TypedDict, Union

State = Literal["preparing", "queued", "running", "succeeded", "failed", "cancelled", "lost"]


class Problem(TypedDict):
    """Something that is wrong, and what to do about it. Its id keeps its meaning across releases."""

    severity: Literal["error", "warning"]
    id: str
    message: str
    fix: str


class Summary(TypedDict):
    """Where a run stands. Times are in the form of RFC 3339."""

    id: str
    name: str
    target: str
    state: State
    reason: Optional[str]
    exit_code: Optional[int]
    attempt: int
    snapshot: str
    native_id: str
    created: str
    started: Optional[str]
    ended: Optional[str]
    message: str


class Status(Summary):
    """A summary, with the run's steps and processes."""

    command: str
    timeline: list[dict[str, Any]]
    roles: list[dict[str, Any]]


class Point(TypedDict):
    """One value of a metric."""

    name: str
    step: int
    value: float


class Trial(TypedDict):
    """One trial of a sweep. Its value is that of the sweep's metric."""

    trial: int
    id: str
    state: str
    params: dict[str, Union[str, float]]
    value: Optional[float]


class File(TypedDict):
    """A file of a run, by the path that it has after a collect."""

    path: str
    size: int
    modified: str


class Evidence(TypedDict):
    """A line that shows the cause of a failure."""

    source: str
    line: int
    text: str


class Diagnosis(TypedDict):
    """Why a run has failed, and how to fix it."""

    cause: str
    summary: str
    evidence: list[Evidence]
    fix: str
