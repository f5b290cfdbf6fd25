package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

func TestFlagsArePassedOnWithoutOperands(t *testing.T) {
	a, err := parse([]string{"machine", "--root", "/r", "--attempt", "2", "c1:0"})
	testenv.Must(t, err)
	got := fmt.Sprintln(a.verb, a.attempt, a.flags, a.operands)
	if got != "machine 2 [--root /r --attempt 2] [c1:0]\n" {
		t.Error(got)
	}
}

func TestCommandLinesThatAreNotSortiesOwnFail(t *testing.T) {
	for _, args := range [][]string{nil, {"dance"}, {"env"}} {
		if code := Main(args); code != run.ExitSortie {
			t.Errorf("%q exits with %d", args, code)
		}
	}
}

func TestTheDebugLog(t *testing.T) {
	for name, c := range map[string]struct {
		variable string
		args     []string
		enabled  bool
		// left is what the runner's children, and so the job, get of the variable.
		left string
	}{
		"is off":                {"", []string{"probe"}, false, ""},
		"is off at 0":           {"0", []string{"probe"}, false, "0"},
		"follows the variable":  {"1", []string{"probe"}, true, ""},
		"leaves a job's own be": {"1", []string{"env", filepath.Join(t.TempDir(), "env")}, false, "1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(trace.Variable, c.variable)
			t.Cleanup(trace.Disable)
			code := Main(c.args)
			if left := os.Getenv(trace.Variable); code != 0 || trace.IsEnabled() != c.enabled || left != c.left {
				t.Errorf("it exits with %d, the log is %v, and the variable is %q", code, trace.IsEnabled(), left)
			}
		})
	}
}

func TestRootWithADollarSignLeadsToOneFolder(t *testing.T) {
	root := filepath.Join(t.TempDir(), "costs $HOME")
	j := job{args: arguments{root: root}, plan: &plan.Plan{Target: plan.Target{Kind: "local"}}}

	ownStore, err := j.args.openStore()
	testenv.Must(t, err)
	site, err := j.openSite()
	testenv.Must(t, err)

	if ownStore != dir.Store(root) || site.Store() != dir.Store(root) {
		t.Errorf("the runner opens %v, and its site %v", ownStore, site.Store())
	}
}
