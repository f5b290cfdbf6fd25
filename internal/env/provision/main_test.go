package provision

import (
	"os"
	"testing"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
)

// TestMain stands in for the runner, which a setup calls to report its variables.
func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == process.RunnerVerb {
		if err := shell.Dump(os.Args[3]); err != nil {
			panic(err)
		}
		return
	}
	m.Run()
}
