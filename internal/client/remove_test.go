//go:build unix

package client_test

import (
	"testing"

	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

func isOnTarget(t *testing.T, fake *backendtest.Fake, r *client.Run) bool {
	t.Helper()
	exists, err := store.Exists(t.Context(), fake.Store, run.Folder(r.ID()).Plan())
	testenv.Must(t, err)
	return exists
}

func TestRemoveSparesFilesUntilAllAreCollected(t *testing.T) {
	u, fake := newFakeUser(t, nil)
	r := finishedRun(t, u, simpleJob, 0, map[string]string{"small": "1", "large": "0123456789"})

	err := r.Remove(t.Context())
	wantProblem(t, err, problem.NotCollected)
	clienttest.Contains(t, err.Error(), "has 2 files, 11 B")

	collect(t, u, r, client.Wanted{Limit: 5})
	wantProblem(t, r.Remove(t.Context()), problem.NotCollected)

	collect(t, u, r, client.Wanted{})
	testenv.Must(t, r.Remove(t.Context()))
	clienttest.Equal(t, "whether it is on its target", isOnTarget(t, fake, r), false)
	clienttest.Equal(t, "the index", indexedIDs(t, u), nil)
	clienttest.Equal(t, "what was collected", u.Read("sortie-runs", r.ID(), "outputs/large"), "0123456789")
}

func TestOnlyForceRemovesALiveRun(t *testing.T) {
	u, fake := newFakeUser(t, nil)
	r := u.Submit(simpleJob)

	wantProblem(t, r.Remove(t.Context()), problem.RunActive)
	clienttest.Equal(t, "whether its job is live", fake.Jobs(r.ID())[0].IsLive(), true)

	testenv.Must(t, r.ForceRemove(t.Context()))
	clienttest.Equal(t, "whether its job is live", fake.Jobs(r.ID())[0].IsLive(), false)
	clienttest.Equal(t, "whether it is on its target", isOnTarget(t, fake, r), false)
}

func TestForceOnlyForgetsARunThatMayStillBeRunning(t *testing.T) {
	u, fake := newFakeUser(t, nil)
	s := withStub(u)
	r := u.Submit(simpleJob)
	s.watch = func(target.Query) ([]target.Update, error) {
		return nil, problem.Errorf(problem.HostUnreachable, "no route")
	}

	wantProblem(t, r.Remove(t.Context()), problem.HostUnreachable)
	testenv.Must(t, r.ForceRemove(t.Context()))

	clienttest.Equal(t, "whether it is on its target", isOnTarget(t, fake, r), true)
	clienttest.Equal(t, "the index", indexedIDs(t, u), nil)
	clienttest.Contains(t, u.Reporter.String(), "it may still be running, as 1001: no route")
}

func TestGCFreesOnlyTheCodeOfRemovedRuns(t *testing.T) {
	u, _ := newFakeUser(t, map[string]string{"train.py": "print(1)"})
	r := finishedRun(t, u, simpleJob, 0, nil)
	where, err := u.Client.FindTarget(local)
	testenv.Must(t, err)
	freedFiles := func() int {
		freed, err := where.GC(t.Context(), 0)
		testenv.Must(t, err)
		return freed.Files
	}

	clienttest.Equal(t, "the files freed while the run is there", freedFiles(), 0)
	testenv.Must(t, r.Remove(t.Context()))
	clienttest.Equal(t, "whether any are freed after it", freedFiles() > 0, true)
}
