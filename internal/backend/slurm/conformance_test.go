//go:build e2e && unix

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

// These are the store and the test's own program, as the rig sees them.
const (
	root   = "/home/" + slurmrig.User
	runner = root + "/bin/runner"
)

// The backend belongs on a login node, so this test runs itself again on the rig's.
func TestConformance(t *testing.T) {
	if os.Args[0] == runner {
		runOnLoginNode(t)
		return
	}

	rig, err := slurmrig.Up()
	if errors.Is(err, slurmrig.ErrUnavailable) {
		testenv.Lacks(t, err.Error())
	}
	testenv.Must(t, err)
	defer func() { testenv.Must(t, rig.Down()) }()

	testenv.Must(t, exec.Command("install", "-D", os.Args[0], rig.HostPath(runner)).Run())
	again := exec.Command("ssh", "-F", rig.SSHConfig(), "login", runner, "-test.v", "-test.run=TestConformance")
	output, err := again.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--- PASS: TestConformance") {
		t.Fatalf("%v\n%s", err, output)
	}
}

func runOnLoginNode(t *testing.T) {
	toolEnv := func() (shell.Environ, error) { return shell.Current(), nil }
	b := slurm.New(root, toolEnv, shell.Current())
	target := plan.Target{Kind: slurm.Kind.Name, Traits: slurm.Kind.Traits}
	backendtest.Run(t, b, dir.Store(root), plan.Plan{Target: target, Runner: "runner"})
}
