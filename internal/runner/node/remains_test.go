//go:build unix

package node

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/testenv"
)

func TestNextAttemptSparesOnlyFinishedWork(t *testing.T) {
	for mark, kept := range map[string]int{finishedMark: 1, "unfinished": 0} {
		t.Setenv("TMPDIR", t.TempDir())
		c := Config{Plan: &plan.Plan{ID: "run"}, Attempt: 1}
		first, err := c.makePrivateDir()
		testenv.Must(t, err)
		testenv.Write(t, first, map[string]string{mark: "", "work/model": "weights"})
		c.Attempt++
		second, err := c.makePrivateDir()
		testenv.Must(t, err)
		inside, _ := os.ReadDir(second)
		if models, _ := filepath.Glob(first + "*/work/model"); second != first || len(inside) > 0 || len(models) != kept {
			t.Errorf("after %s, the next attempt gets %s with %v, and %q is left", mark, second, inside, models)
		}
	}
}
