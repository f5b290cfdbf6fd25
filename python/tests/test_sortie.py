"""Drives the real program on the local target. test/e2e runs this, with SORTIE_PROGRAM set."""

import os
import tempfile
import typing
import unittest
from collections.abc import Mapping
from pathlib import Path
from unittest import mock

import sortie


class SortieTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.project = Path(folder.name, "my project").resolve()
        self.project.mkdir()
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.project)
        variables = mock.patch.dict(os.environ, SORTIE_HOME=os.path.join(folder.name, "home"))
        variables.start()
        self.addCleanup(variables.stop)

    def assert_has_shape(self, value: Mapping[str, object], shape: type) -> None:
        self.assertLessEqual(set(typing.get_type_hints(shape)), set(value))

    def test_a_dict_runs_and_its_results_come_home(self) -> None:
        script = 'echo "$WORD"; echo 7 > result.txt; echo \'{"step": 1, "loss": 0.5}\' > "$SORTIE_METRICS"'
        run = sortie.submit({"run": script, "envs": {"WORD": "é 😀"}, "workdir": self.project}, name="first")
        self.assertEqual(list(run.follow()), ["é 😀\n"])

        ended = run.wait()
        self.assert_has_shape(ended, sortie.Summary)
        self.assertEqual((ended["state"], ended["exit_code"]), ("succeeded", 0))
        self.assert_has_shape(run.status(), sortie.Status)
        self.assertEqual(run.logs(max_bytes=5), "😀\n")
        self.assertEqual(run.metrics(), [{"name": "loss", "step": 1, "value": 0.5}])
        (file,) = run.files(include="*.txt")
        self.assert_has_shape(file, sortie.File)
        self.assertEqual((run.collect() / file["path"]).read_text(), "7\n")
        self.assertEqual(sortie.get("first"), run)
        self.assertEqual([listed["id"] for listed in sortie.runs(state="succeeded")], [run.id])

    def test_a_path_runs_and_words_arrive_unchanged(self) -> None:
        (self.project / "-job.yaml").write_text("run: 'false'\nenvs: {A: from the file}\n")
        os.chdir(self.project.parent)
        command = ["sh", "-c", 'echo "$A|$B|$0|$1"', "--json", "$HOME *"]
        run = sortie.submit("-job.yaml", command=command, env={"B": "x=y, z"}, cwd=self.project)
        run.wait()
        self.assertEqual(run.logs(), "from the file|x=y, z|--json|$HOME *\n")

    def test_a_failed_job_is_no_exception(self) -> None:
        run = sortie.submit(command="echo \"ModuleNotFoundError: No module named 'torch'\"; exit 124")
        self.assertEqual(run.wait(timeout=600)["exit_code"], 124)
        diagnosis = run.why()
        self.assert_has_shape(diagnosis, sortie.Diagnosis)
        self.assert_has_shape(diagnosis["evidence"][0], sortie.Evidence)
        self.assertIn("torch", diagnosis["summary"])

        with self.assertRaises(sortie.SortieError) as refusal:
            run.logs(role="actor")
        self.assertTrue(refusal.exception.has("no-such-log"))

    def test_a_refusal_has_its_problems_and_fixes(self) -> None:
        with self.assertRaises(sortie.SortieError) as refusal:
            sortie.submit({"run": "true", "resources": {"memroy": "1GB"}})
        (problem,) = refusal.exception.problems
        self.assert_has_shape(problem, sortie.Problem)
        self.assertEqual(problem["id"], "unknown-key")
        self.assertIn('fix: did you mean "memory"', str(refusal.exception))
        with self.assertRaises(sortie.SortieError):
            sortie.Run("nothing").wait()

    def test_a_chain_from_a_sweep(self) -> None:
        script = 'echo $SORTIE_PARAM_X > x; echo "{\\"loss\\": $SORTIE_PARAM_X}" > $SORTIE_METRICS'
        sweep = sortie.submit({"run": script, "sweep": {"metric": "loss", "params": {"x": [2, 1e-05]}}})
        later = sortie.submit(command="cat $SORTIE_INPUT_BEST", inputs={"best": sweep.best.output("x")})
        last = sortie.submit(command=["true"], after=[later], from_run=later)
        self.assertEqual(set(sortie.as_completed([last, later, sweep.best])), {last, later, sweep.best})
        self.assertEqual(last.status()["state"], "succeeded")
        self.assertEqual(later.logs(), "1e-05\n")
        trials = sweep.trials()
        self.assert_has_shape(trials[0], sortie.Trial)
        self.assertEqual([trial["params"] for trial in trials], [{"x": 1e-05}, {"x": 2}])

    def test_waiting_for_the_first_of_many(self) -> None:
        slow = sortie.submit(command="echo begun; exec sleep 600")
        self.addCleanup(slow.cancel)
        quick = sortie.submit(command=["false"])
        self.assertEqual(sortie.wait_any([slow, quick]), quick)
        with self.assertRaises(TimeoutError):
            slow.wait(timeout=0.1)
        for line in slow.follow():  # Leaving the loop ends the follow, and not the run.
            self.assertEqual(line, "begun\n")
            break
        self.assertEqual(slow.cancel()["state"], "cancelled")
        with self.assertRaises(ValueError):
            sortie.wait_any([])
