//go:build unix

package slurm_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/backend/slurm"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/slurmrig"
	"github.com/sortie/sortie/test/testenv"
)

func TestMain(m *testing.M) { backendtest.Main(m) }

// The backend belongs on a login node, so this test runs itself again on the rig's.
func TestConformance(t *testing.T) {
	const root = "/home/" + slurmrig.User
	if os.Args[0] == root+"/bin/runner" {
		b := slurm.New(root, func() (shell.Environ, error) { return shell.Current(), nil }, shell.Current())
		backendtest.Run(t, b, dir.Store(root), plan.Plan{Target: plan.Target{Kind: slurm.Kind.Name, Traits: slurm.Kind.Traits}, Runner: "runner"})
		return
	}
	r, err := slurmrig.Up()
	if errors.Is(err, slurmrig.ErrUnavailable) {
		testenv.Lacks(t, err.Error())
	}
	testenv.Must(t, err)
	defer func() { testenv.Must(t, r.Down()) }()
	testenv.Must(t, exec.Command("install", "-D", os.Args[0], r.HostPath(root+"/bin/runner")).Run())
	output, err := exec.Command("ssh", "-F", r.SSHConfig(), "login", root+"/bin/runner", "-test.v", "-test.run=TestConformance").CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--- PASS: TestConformance") {
		t.Fatalf("%v\n%s", err, output)
	}
}
