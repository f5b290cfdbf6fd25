//go:build unix

package target_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

func TestMain(m *testing.M) { backendtest.Main(m) }

// The kinds that the fake stands in for.
const (
	onHost  = "local"
	onCloud = "vertex"
	onFleet = "gce"
)

var (
	allKinds   = []string{onHost, onCloud, onFleet}
	cloudKinds = []string{onCloud, onFleet}
)

const (
	id      = "1t6qtcwern5m"
	otherID = "1t6qtcwern5n"
	folder  = run.Folder(id)

	runnerName = "runner-0123456789abcdef"
	runnerKey  = run.RunnerDir + "/" + runnerName
)

var (
	pack    = hash("a")
	packKey = snapshot.PackDir + "/" + pack

	errRefused = errors.New("the platform refuses")
)

// hash makes a name that passes for a hash.
func hash(digit string) string { return strings.Repeat(digit, 40) }

// A world is a target with a fake backend, and a test's ways to look at it.
type world struct {
	t      *testing.T
	ctx    context.Context
	config backend.Config
	fake   *backendtest.Fake
	site   *target.Site
}

func newWorld(t *testing.T, kind string) *world {
	w := &world{t: t, ctx: t.Context(), fake: &backendtest.Fake{Store: &mem.Store{}}}
	if kind == onHost {
		w.fake.Store = dir.Store(quickFolder(t))
	}
	w.config.Name = "there"
	w.config.Kind = kind
	w.config.Traits = kinds.TraitsOf(w.config.Target)
	w.site = w.open(&storetest.Injector{})
	w.put(runnerKey, "a runner")
	return w
}

// quickFolder returns a temporary folder, in memory if the system has such a place.
// A store syncs each write, and the injected faults make many thousands.
func quickFolder(t *testing.T) string {
	inMemory, err := os.MkdirTemp("/dev/shm", "sortie-test-")
	if err != nil {
		return testenv.Dir(t, nil)
	}
	t.Cleanup(func() { testenv.Must(t, dir.RemoveAll(inMemory)) })
	return inMemory
}

// inBubble runs a test under a fake clock. A folder's files still get the real
// time, so its store's clock is decades ahead of the host's.
func inBubble(t *testing.T, kind string, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Minute) // The writer of a closed journal may still be asleep.
		test(newWorld(t, kind))
	})
}

// onEach runs a test in a bubble for each of some kinds.
func onEach(t *testing.T, names []string, test func(w *world)) {
	for _, kind := range names {
		t.Run(kind, func(t *testing.T) { inBubble(t, kind, test) })
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	testenv.Must(w.t, err)
}

func (w *world) equal(what string, got, want any) {
	w.t.Helper()
	if !reflect.DeepEqual(got, want) {
		w.t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

func (w *world) contains(what, got, want string) {
	w.t.Helper()
	if !strings.Contains(got, want) {
		w.t.Fatalf("%s: got %q, which lacks %q", what, got, want)
	}
}

func (w *world) wantError(err, want error) {
	w.t.Helper()
	if !errors.Is(err, want) {
		w.t.Fatalf("got the error %v, want %v", err, want)
	}
}

func (w *world) wantProblem(err error, want string) {
	w.t.Helper()
	if !problem.Has(err, want) {
		w.t.Fatalf("got the error %v, want the problem %s", err, want)
	}
}

// open returns another site on the same store and backend.
func (w *world) open(in *storetest.Injector) *target.Site {
	site, err := w.fake.OpenFaulty(w.config, in)
	w.must(err)
	return site
}

// openWith returns a site with a store and a backend that the test has wrapped.
func (w *world) openWith(s store.Store, b backend.Backend) *target.Site {
	kind, err := kinds.Get(w.config.Kind)
	w.must(err)
	kind.Open = func(backend.Config, store.Store, *backend.Host) backend.Backend { return b }
	return target.New(kind, w.config, s, &backend.Host{})
}

// submission returns that of a run with one process, one pack and one secret.
func (w *world) submission(id string) target.Submission {
	p := &plan.Plan{
		ID:        id,
		Created:   time.Now(),
		Target:    w.config.Target,
		Runner:    runnerName,
		Workspace: plan.Shared,
		Snapshot:  plan.Snapshot{Packs: []string{pack}},
		Roles: []plan.Role{{
			Name:         "main",
			Nodes:        1,
			ProcsPerNode: 1,
			Command:      plan.Command{Script: "true"},
			Needs:        plan.Needs{Secrets: []string{"TOKEN"}},
		}},
	}
	return target.Submission{
		Plan:    p,
		Request: backend.Request{Key: run.Key{Run: id}},
		Secrets: secret.Values{"TOKEN": "hush"},
		Packs:   map[string][]byte{pack: []byte("code")},
	}
}

func (w *world) submit(sub target.Submission) {
	w.t.Helper()
	_, err := w.site.Submit(w.ctx, sub)
	w.must(err)
}

func (w *world) queue() { w.submit(w.submission(id)) }

func (w *world) start() {
	w.queue()
	w.fake.Start(w.t, id)
}

// stage stores a run as a submit does, and stops short of queueing it.
func (w *world) stage(sub target.Submission) {
	staged := run.Folder(sub.Plan.ID)
	w.must(store.PutJSON(w.ctx, w.fake.Store, staged.Intent(), run.Intent{Time: time.Now()}))
	w.must(store.PutJSON(w.ctx, w.fake.Store, staged.Plan(), sub.Plan))
	w.must(snapshot.Put(w.ctx, w.fake.Store, sub.Packs))
	w.must(sub.Secrets.Write(w.ctx, w.fake.Store, staged.Secrets()))
}

// loseNode makes the platform end the run's job, with no word from the runner.
func (w *world) loseNode() {
	w.fake.SetStatus(id, run.Status{Phase: run.PhaseEnded, Reason: run.ReasonNodeLost, Detail: "the node failed"})
}

func collect(ctx context.Context, site *target.Site, q target.Query) ([]target.Update, error) {
	var updates []target.Update
	for update, err := range site.Watch(ctx, q) {
		if err != nil {
			return updates, err
		}
		updates = append(updates, update)
	}
	return updates, nil
}

func (w *world) watch(q target.Query) []target.Update {
	w.t.Helper()
	updates, err := collect(w.ctx, w.site, q)
	w.must(err)
	return updates
}

// look is `sortie status`.
func (w *world) look() run.View {
	w.t.Helper()
	for _, update := range w.watch(target.Query{Runs: []string{id}}) {
		if update.View != nil {
			return *update.View
		}
	}
	w.t.Fatal("the run has no view")
	return run.View{}
}

// listed is `sortie ls --refresh`.
func (w *world) listed() map[string]run.State {
	states := map[string]run.State{}
	for _, update := range w.watch(target.Query{All: true}) {
		if update.View != nil {
			states[update.View.ID] = update.View.State
		}
	}
	return states
}

func (w *world) gc(olderThan time.Duration) target.Freed {
	w.t.Helper()
	freed, err := w.site.GC(w.ctx, olderThan)
	w.must(err)
	return freed
}

func (w *world) put(key, value string) {
	w.must(w.fake.Store.Put(w.ctx, key, store.Bytes([]byte(value))))
}

func (w *world) has(key string) bool {
	exists, err := store.Exists(w.ctx, w.fake.Store, key)
	w.must(err)
	return exists
}

func (w *world) wantStored(keys ...string) {
	w.t.Helper()
	for _, key := range keys {
		if !w.has(key) {
			w.t.Fatalf("%s is not in the store", key)
		}
	}
}

func (w *world) wantGone(keys ...string) {
	w.t.Helper()
	for _, key := range keys {
		if w.has(key) {
			w.t.Fatalf("%s is in the store", key)
		}
	}
}

func (w *world) wantNoRuns() {
	w.t.Helper()
	entries, err := store.Entries(w.ctx, w.fake.Store, run.Dir)
	w.must(err)
	w.equal("the folders of runs", entries, []store.Entry(nil))
}

func (w *world) wantJobs(want int) {
	w.t.Helper()
	w.equal("the number of jobs", len(w.fake.Jobs(id)), want)
}

func (w *world) isReleased() bool { return w.fake.Jobs(id)[0].IsReleased }

func (w *world) countCalls(method string) int {
	others := func(call string) bool { return call != method }
	return len(slices.DeleteFunc(w.fake.Calls(), others))
}

// pass lets time go by, on the host's clock and on the store's.
func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	root, isFolder := w.fake.Store.(dir.Store)
	if !isFolder {
		return
	}
	w.must(filepath.Walk(string(root), func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		return os.Chtimes(name, time.Time{}, info.ModTime().Add(-d))
	}))
}

// later does some things in the background, with a pause before each. The test must wait for them.
func (w *world) later(pause time.Duration, actions ...func()) (wait func()) {
	var done sync.WaitGroup
	done.Go(func() {
		for _, action := range actions {
			time.Sleep(pause)
			action()
		}
	})
	return done.Wait
}
