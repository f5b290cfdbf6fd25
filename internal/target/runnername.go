package target

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// RunnerPrefix starts the file name of every delivered runner.
const RunnerPrefix = "runner-"

// runnerName is the name, holding its hash, under which this program is kept in a store.
var runnerName = sync.OnceValues(func() (string, error) {
	self, err := process.Self()
	if err != nil {
		return "", err
	}
	if name := filepath.Base(self); strings.HasPrefix(name, RunnerPrefix) {
		return name, nil
	}

	f, err := os.Open(self)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, f); err != nil {
		return "", err
	}
	return fmt.Sprintf("sortie-%x", hash.Sum(nil)[:8]), nil
})

func runnerKey(name string) string { return run.RunnerDir + "/" + name }

// pinned returns a copy of a plan that names this host's cache. It names this program
// too, so that an upgrade cannot alter a run that waits in a queue.
func (s *Site) pinned(p *plan.Plan) (*plan.Plan, error) {
	pinned := *p
	pinned.Target.Cache = string(s.cache)
	if s.config.Traits.IsLocal {
		return &pinned, nil
	}
	name, err := runnerName()
	if err != nil {
		return nil, err
	}
	pinned.Runner = name
	return &pinned, nil
}
