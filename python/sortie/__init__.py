"""Run training jobs on an SSH host, Slurm, Kubernetes or Google Cloud, and bring the results back.

    import sortie

    run = sortie.submit(command=["python", "train.py"], on="cedar", gpus=1, time="2h")
    if run.wait()["state"] == "succeeded":
        print(run.collect())

Each call starts the sortie program and reads its JSON. The program's progress and warnings go to stderr.
"""

from ._program import SortieError, program
from ._runs import Run, as_completed, get, runs, submit, wait_any
from ._types import Diagnosis, Evidence, File, Point, Problem, State, Status, Summary, Trial

__all__ = [
    "Diagnosis",
    "Evidence",
    "File",
    "Point",
    "Problem",
    "Run",
    "SortieError",
    "State",
    "Status",
    "Summary",
    "Trial",
    "as_completed",
    "get",
    "program",
    "runs",
    "submit",
    "wait_any",
]
