//go:build unix

package client_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

// listedRun puts a run into the index that its target has never heard of.
func listedRun(t *testing.T, u *clienttest.User, state run.State, age time.Duration) *client.Run {
	t.Helper()
	where, err := u.Client.FindTarget("")
	testenv.Must(t, err)
	created := time.Now().Add(-age)
	summary := run.Summary{ID: plan.NewID(created), Name: "job", Target: local, State: state, Created: created}
	entry := index.Entry{Run: summary, Where: where.Config}
	testenv.Must(t, u.Client.Index.Put(entry))
	return u.Client.Run(entry)
}

func indexedState(t *testing.T, u *clienttest.User, r *client.Run) run.State {
	t.Helper()
	entry, err := u.Client.Index.Get(r.ID())
	testenv.Must(t, err)
	return entry.Run.State
}

func TestFollowGoesOnFromWhereTheConnectionBroke(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	r := listedRun(t, u, run.Running, 0)
	first := target.Chunk{Attempt: 1, Data: []byte("one\n"), End: 4}
	second := target.Chunk{Attempt: 1, Data: []byte("two\n"), End: 8}
	ended := run.View{Summary: run.Summary{ID: r.ID(), State: run.Succeeded}}
	var queries []target.LogQuery
	withStub(u).watch = func(query target.Query) ([]target.Update, error) {
		queries = append(queries, *query.Logs)
		switch len(queries) {
		case 1:
			return []target.Update{{Chunk: &first}}, errLost
		case 2:
			return nil, problem.Errorf(problem.HostUnreachable, "no route")
		}
		return []target.Update{{Chunk: &second}, {View: &ended}}, nil
	}

	var log []byte
	watcher := client.Watcher{Follow: true, Logs: &target.LogQuery{Tail: new(5)}}
	watcher.Chunk = func(chunk target.Chunk) error {
		log = append(log, chunk.Data...)
		return nil
	}
	synctest.Test(t, func(t *testing.T) {
		_, err := r.Watch(t.Context(), watcher)
		testenv.Must(t, err)
	})

	clienttest.Equal(t, "the log", string(log), "one\ntwo\n")
	clienttest.Equal(t, "the last query", queries[2], target.LogQuery{Cursor: map[string]int64{first.Source(): 4}})
	clienttest.Equal(t, "the state in the index", indexedState(t, u, r), run.Succeeded)
	clienttest.Equal(t, "what was said", u.Reporter.String(),
		"lost the connection to local; the run goes on, and sortie will reconnect\nreconnected")
}

func TestFollowOutlastsAFewBreaksBeforeItsFirstNews(t *testing.T) {
	for breaks, isOutlasted := range map[int]bool{2: true, 100: false} {
		u, _ := newFakeUser(t, nil)
		r := listedRun(t, u, run.Running, 0)
		left := breaks
		withStub(u).watch = func(target.Query) ([]target.Update, error) {
			left--
			if left >= 0 {
				return nil, errLost
			}
			return []target.Update{{View: &run.View{Summary: run.Summary{ID: r.ID(), State: run.Succeeded}}}}, nil
		}
		synctest.Test(t, func(t *testing.T) {
			_, err := r.Watch(t.Context(), client.Watcher{Follow: true})
			clienttest.Equal(t, "it has followed to the end", err == nil, isOutlasted)
		})
	}
}

func TestFollowGivesUpOnAHostThatItNeverReached(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	withStub(u).watch = func(target.Query) ([]target.Update, error) {
		return nil, problem.Errorf(problem.HostUnreachable, "no route.")
	}
	r := listedRun(t, u, run.Running, 0)

	_, err := r.Watch(t.Context(), client.Watcher{Follow: true})
	wantProblem(t, err, problem.HostUnreachable)

	listing, err := u.Client.List(t.Context(), client.Filter{})
	testenv.Must(t, err)
	clienttest.Equal(t, "the listed state", listing.Runs[0].State, run.Running)
	clienttest.Contains(t, u.Reporter.String(), "no route; its runs are shown as they were last seen")
}

func TestRunThatIsNotOnItsTarget(t *testing.T) {
	for name, c := range map[string]struct {
		was     run.State
		age     time.Duration
		shown   run.State
		indexed run.State
	}{
		"its submit is on its way":     {run.Preparing, 0, run.Preparing, run.Preparing},
		"its submit may still arrive":  {run.Preparing, 12 * time.Hour, run.Lost, run.Preparing},
		"its submit is long overdue":   {run.Preparing, 48 * time.Hour, run.Lost, run.Lost},
		"it was purged while it ran":   {run.Running, 0, run.Lost, run.Lost},
		"it was purged after it ended": {run.Succeeded, 0, run.Succeeded, run.Succeeded},
	} {
		t.Run(name, func(t *testing.T) {
			u, _ := newFakeUser(t, nil)
			r := listedRun(t, u, c.was, c.age)
			clienttest.Equal(t, "the state", u.Status(r).State, c.shown)
			clienttest.Equal(t, "the state in the index", indexedState(t, u, r), c.indexed)
		})
	}
}

func TestListPicksAfterItHasLooked(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	old := listedRun(t, u, run.Succeeded, time.Hour).ID()
	queued := u.Submit(simpleJob).ID()
	failed := finishedRun(t, u, simpleJob, 3, nil).ID() // The index still has it as queued.

	for _, c := range []struct {
		filter client.Filter
		want   []string
		older  int
	}{
		{filter: client.Filter{States: []run.State{run.Failed}}, want: []string{failed}},
		{filter: client.Filter{}, want: []string{failed, queued, old}},
		{filter: client.Filter{Recent: 1}, want: []string{failed, queued}, older: 1},
		{filter: client.Filter{Target: "other"}},
	} {
		listing, err := u.Client.List(t.Context(), c.filter)
		testenv.Must(t, err)
		var ids []string
		for _, summary := range listing.Runs {
			ids = append(ids, summary.ID)
		}
		clienttest.Equal(t, fmt.Sprintf("the runs for %+v", c.filter), ids, c.want)
		clienttest.Equal(t, "the older runs", listing.Older, c.older)
	}
}

func TestRefreshFindsRunsThatTheIndexLacks(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	r := finishedRun(t, u, simpleJob, 0, nil)
	testenv.Must(t, u.Client.Index.Remove(r.ID()))
	where, err := u.Client.FindTarget(local)
	testenv.Must(t, err)

	u.Client.Refresh(t.Context(), []client.Target{where})

	clienttest.Equal(t, "the state", indexedState(t, u, r), run.Succeeded)
}

func TestCancel(t *testing.T) {
	u, fake := newFakeUser(t, nil)
	queued := u.Submit(simpleJob)
	unheardOf := listedRun(t, u, run.Preparing, time.Second)

	views, err := u.Client.Cancel(t.Context(), []*client.Run{queued, unheardOf})
	testenv.Must(t, err)

	clienttest.Equal(t, "the queued run", views[queued.ID()].State, run.Cancelled)
	clienttest.Equal(t, "whether its job is released", fake.Jobs(queued.ID())[0].IsReleased, true)
	clienttest.Equal(t, "the run whose submit has not arrived", views[unheardOf.ID()].State, run.Cancelled)
	isMarked, err := store.Exists(t.Context(), fake.Store, run.Folder(unheardOf.ID()).Cancel())
	testenv.Must(t, err)
	clienttest.Equal(t, "whether a late submit would find the mark", isMarked, true)
}
