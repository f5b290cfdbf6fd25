package sweep

import (
	"testing"
	"testing/synctest"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func TestAWorkerExitsAsItsOwnTrialDid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSweep(t, "3", "0")
		exitWithX := func(trial testTrial) { trial.end(run.Outcome{Reason: run.ReasonExited, ExitCode: int(trial.x)}) }
		for number, want := range []int{3, 0} {
			w := s.worker(number, exitWithX)
			w.Tasks = 2
			testenv.Must(t, w.Run(t.Context()))
			testenv.Equal(t, "the exit code", w.ExitCode(t.Context()), want)
		}
	})
}
