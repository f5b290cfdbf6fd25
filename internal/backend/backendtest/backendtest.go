// Package backendtest has the conformance suite that every backend.Backend passes,
// a fake backend for the tests of other packages, and a wrapper that injects faults.
package backendtest

import (
	"os"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

// Main lets a test binary stand in for the runner that a backend starts.
func Main(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == process.RunnerVerb {
		os.Exit(runner.Main(os.Args[2:]))
	}
	os.Exit(m.Run())
}

// Run takes a job through b, whose store is s. base gives the plan's target and runner.
func Run(t *testing.T, b backend.Backend, s store.Store, base plan.Plan) {
	base.ID = plan.NewID(time.Now())
	base.Limits = plan.DefaultLimits
	base.Roles = []plan.Role{{
		Name:         "main",
		Nodes:        1,
		ProcsPerNode: 1,
		Command:      plan.Command{Script: "echo ran; sleep 600"},
	}}
	// The key never gets a native id, as after a submit whose answer was lost.
	c := conformance{t: t, backend: b, store: s, plan: &base, key: run.Key{Run: base.ID}, folder: run.Folder(base.ID)}

	request := c.prepare()
	c.release() // There is no job yet, which is no error.

	c.stage()
	c.submit(request)
	c.submit(request)
	c.await("it runs", func() bool { return c.output() != "" && c.phase() == run.PhaseRunning })

	c.release()
	c.release()
	c.await("it has ended", func() bool { return c.phase() >= run.PhaseEnded })
	if output := c.output(); output != "ran\n" {
		t.Errorf("two submits ran %q", output)
	}
}

// conformance is one job on its way through a backend.
type conformance struct {
	t       *testing.T
	backend backend.Backend
	store   store.Store
	plan    *plan.Plan
	key     run.Key
	folder  run.Folder
}

func (c conformance) prepare() backend.Request {
	request, problems := c.backend.Prepare(c.t.Context(), c.plan, c.key)
	testenv.Must(c.t, problems.Err())
	stored, err := store.Entries(c.t.Context(), c.store, run.Dir)
	testenv.Must(c.t, err)
	if request.Text == "" || stored != nil || c.phase() != run.PhaseAbsent {
		c.t.Fatal("Prepare must give a request, and change nothing")
	}
	return request
}

// stage stores what a runner needs.
func (c conformance) stage() {
	ctx := c.t.Context()
	uploaded, err := snapshot.Upload{Store: c.store, CacheDir: c.t.TempDir()}.Run(ctx)
	testenv.Must(c.t, err)
	c.plan.Snapshot = uploaded.Snapshot
	testenv.Must(c.t, store.CreateJSON(ctx, c.store, c.folder.Plan(), c.plan))
	testenv.Must(c.t, store.CreateJSON(ctx, c.store, c.folder.Intent(), run.Intent{}))
}

func (c conformance) submit(request backend.Request) {
	receipt, err := c.backend.Submit(c.t.Context(), request)
	if err != nil || receipt.Native == "" {
		c.t.Fatalf("Submit gives %v, %v", receipt, err)
	}
}

func (c conformance) release() {
	testenv.Must(c.t, c.backend.Release(c.t.Context(), c.key))
}

// phase also asks about a run that does not exist, which must get an answer too.
func (c conformance) phase() run.Phase {
	unknown := run.Key{Run: plan.NewID(time.Now())}
	statuses, err := c.backend.Status(c.t.Context(), []run.Key{c.key, unknown})
	testenv.Must(c.t, err)
	if len(statuses) != 2 {
		c.t.Fatalf("two keys get %v", statuses)
	}
	return statuses[c.key].Phase
}

// output returns what the job has printed in its first two attempts.
func (c conformance) output() string {
	first := c.plan.Processes()[0]
	return c.tail(c.folder.Log(1, first)) + c.tail(c.folder.Log(2, first))
}

func (c conformance) tail(key string) string {
	return journal.Tail(c.t.Context(), c.store, key, 4096)
}

func (c conformance) await(what string, done func() bool) {
	if !backoff.Until(c.t.Context(), time.Minute, done) {
		c.t.Fatalf("gave up waiting until %s: %s", what, c.tail(c.folder.RunnerLog()))
	}
}
