//go:build e2e && prerelease && linux

package e2e

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
)

func TestLimitsHoldWhenSubmitsComeAtOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.addTarget("there", "--limits", "runs=2,time=20m")
		submit := func() *session {
			s := u.command("run", "-d", "--json", "-")
			s.cmd.Stdin = strings.NewReader(`{"run": "sleep 1000"}`)
			return s.start()
		}
		var submits []*session
		for range 6 {
			submits = append(submits, submit())
		}

		var admitted []string
		for _, s := range submits {
			if s.wait().code == 0 {
				admitted = append(admitted, decode[run.Summary](s).ID)
			} else if refusal := decode[struct{ Problems problem.List }](s.exits(125)); !problem.Has(refusal.Problems, problem.OverLimit) {
				t.Error(s)
			}
		}
		if len(admitted) != 2 {
			t.Fatalf("these were admitted: %v", admitted)
		}
		equal(t, "the runs on the target", len(u.list("--refresh")), 2)

		u.ok("cancel", admitted[1])
		u.try("wait", "--any", admitted[0], admitted[1]).exits(130).prints(admitted[1] + "\n")
		submit().wait().exits(0)
		submit().wait().exits(125).says("over-limit")
	})
}

func TestSlurmsOwnOptionsDoNotGetAroundALimit(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm", "--limits", "gpus=1,time=20m")
	u.try("run", "--sbatch-option=--gres=gpu:2", "--", "true").exits(125).says("cannot be counted")
	u.try("run", "--sbatch-option=--time=40", "--", "true").exits(125).says("--time=40")

	// A sweep runs no more trials at once than the limit has GPUs for.
	u.job("run: 'true'\nresources: {accelerators: 1}\nsweep: {params: {a: [1, 2, 3]}}")
	u.ok("check").says("--array=0-2%1", "--time=")
}

func TestAMachinesOwnGPUsDoNotGetAroundALimit(t *testing.T) {
	everywhere(t, func(_ *testing.T, u *user) {
		u.addTarget("there", "--limits", "gpus=0")
		u.job("run: 'true'\nresources: {instance_type: a2-highgpu-1g}")
		u.try("run").exits(125).says("cannot be counted")
	}, cloudKinds...)
}
