// Package backendtest is the conformance suite that every backend.Backend passes.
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

// Run takes a job through b, whose store is s. base gives the plan's target and runner.
func Run(t *testing.T, b backend.Backend, s store.Store, base plan.Plan) {
	ctx, p := t.Context(), &base
	p.ID, p.Limits = plan.NewID(time.Now()), plan.DefaultLimits
	p.Roles = []plan.Role{{Name: "main", Nodes: 1, ProcsPerNode: 1, Command: plan.Command{Script: "echo ran; sleep 600"}}}
	key, folder := run.Key{Run: p.ID}, run.Folder(p.ID)
	phase := func() run.Phase {
		statuses, err := b.Status(ctx, []run.Key{key, {Run: plan.NewID(time.Now())}})
		if testenv.Must(t, err); len(statuses) != 2 {
			t.Fatalf("two keys get %v", statuses)
		}
		return statuses[key].Phase
	}
	await := func(what string, done func() bool) {
		if !backoff.Until(ctx, time.Minute, done) {
			t.Fatalf("gave up waiting until %s: %s", what, journal.Tail(ctx, s, folder.RunnerLog(), 4096))
		}
	}

	request, problems := b.Prepare(ctx, p, key)
	testenv.Must(t, problems.Err())
	if stored, err := store.Entries(ctx, s, run.Dir); request.Text == "" || err != nil || stored != nil || phase() != run.PhaseAbsent {
		t.Fatal("Prepare must give a request, and change nothing")
	}
	testenv.Must(t, b.Release(ctx, key))

	uploaded, err := snapshot.Upload{Store: s, CacheDir: t.TempDir()}.Run(ctx)
	testenv.Must(t, err)
	p.Snapshot = uploaded.Snapshot
	testenv.Must(t, store.CreateJSON(ctx, s, folder.Plan(), p))
	testenv.Must(t, store.CreateJSON(ctx, s, folder.Intent(), run.Intent{}))
	for range 2 {
		if receipt, err := b.Submit(ctx, request); err != nil || receipt.Native == "" {
			t.Fatalf("Submit gives %v, %v", receipt, err)
		}
	}
	// The key has no native id, as after a submit whose answer was lost.
	count := func() string {
		return journal.Tail(ctx, s, folder.Log(1, p.Processes()[0]), 100) + journal.Tail(ctx, s, folder.Log(2, p.Processes()[0]), 100)
	}
	await("it runs", func() bool { return count() != "" && phase() == run.PhaseRunning })
	for range 2 {
		testenv.Must(t, b.Release(ctx, key))
	}
	if await("it has ended", func() bool { return phase() >= run.PhaseEnded }); count() != "ran\n" {
		t.Errorf("two submits ran %q", count())
	}
}

// Main lets a test binary stand in for the runner that a backend starts.
func Main(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == process.RunnerVerb {
		os.Exit(runner.Main(os.Args[2:]))
	}
	os.Exit(m.Run())
}
