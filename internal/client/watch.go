package client

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

// A Watcher is told of the runs that it watches, one call at a time. Any function may be nil.
type Watcher struct {
	View  func(run.View)
	Chunk func(target.Chunk) error
	// Skipped is told of each stretch of output that the MaxBytes of Logs leaves out.
	Skipped func(bytes int64)
	// Logs picks the output that Chunk gets. It needs a single run.
	Logs *target.LogQuery
	// Follow goes on until the runs have ended, through any number of broken connections.
	Follow bool
}

// Watch reports on runs, with one query to each of their targets, and keeps the
// index up to date. It returns the last view of each run that it could reach.
func (c *Client) Watch(ctx context.Context, runs []*Run, watcher Watcher) (map[string]run.View, error) {
	results := &watchResults{views: map[string]run.View{}, onView: watcher.View}
	if watcher.Follow {
		relayed := newRelays(ctx, runs)
		defer relayed.stop()
		results.onWait = relayed.startFor
	}

	watches := map[string]*targetWatch{}
	for _, r := range runs {
		t := r.target()
		key := t.placeKey()
		if watches[key] == nil {
			watches[key] = newTargetWatch(t, watcher, results)
		}
		watches[key].pending[r.ID()] = r.Entry
	}

	var all sync.WaitGroup
	for _, w := range watches {
		all.Go(func() {
			if err := w.run(ctx); err != nil {
				results.addError(err)
			}
		})
	}
	all.Wait()

	if ctx.Err() != nil && results.errs != nil {
		return results.views, ctx.Err()
	}
	return results.views, errors.Join(results.errs...)
}

// watchResults gathers what the watches of several targets find.
type watchResults struct {
	mu     sync.Mutex
	onView func(run.View)
	// onWait, if set, is told of each view of a run that waits for this client.
	onWait func(run.View)
	views  map[string]run.View
	errs   []error
}

func (r *watchResults) addError(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.errs = append(r.errs, err)
}

func (r *watchResults) addView(view run.View) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.views[view.ID] = view
	if r.onWait != nil && view.NeedsClient {
		r.onWait(view)
	}
	if r.onView != nil {
		r.onView(view)
	}
}

// A targetWatch watches the runs of one target.
type targetWatch struct {
	target   Target
	reporter Reporter
	watcher  Watcher
	results  *watchResults

	// pending holds the runs that have not been seen to end.
	pending map[string]index.Entry
	// cursors say how far each log has been read, for the next connection to go on from.
	cursors map[string]int64
	// hasConnected is set once the target has sent news, and isBroken while the connection is lost.
	hasConnected bool
	isBroken     bool
}

func newTargetWatch(t Target, watcher Watcher, results *watchResults) *targetWatch {
	return &targetWatch{
		target:   t,
		reporter: t.client.reporter,
		watcher:  watcher,
		results:  results,
		pending:  map[string]index.Entry{},
		cursors:  map[string]int64{},
	}
}

func (w *targetWatch) run(ctx context.Context) error {
	connection, err := w.target.connect()
	if err != nil {
		return err
	}
	if w.watcher.Follow {
		return w.follow(ctx, connection)
	}
	return retry(ctx, w.reporter, func() error { return w.read(ctx, connection) })
}

// follow reads until every run has ended.
func (w *targetWatch) follow(ctx context.Context, connection target.Target) error {
	pause := reconnectPauses()
	for try := 0; ; try++ {
		err := w.read(ctx, connection)
		// Until a target has sent news it gets the tries of any other call, and none if it cannot be reached.
		mayComeBack := w.hasConnected || problem.Has(err, problem.ConnectionLost) && try < maxReconnects
		switch {
		case err == nil && len(w.pending) == 0:
			return nil
		case err == nil:
			// A submit is still on its way to the target.
		case !isTransient(err) || !mayComeBack:
			return err
		case !w.isBroken:
			w.isBroken = true
			w.reporter.Say("lost the connection to %s; the run goes on, and sortie will reconnect", w.target.Config.Name)
			pause.Reset()
		}
		if err := pause.Wait(ctx); err != nil {
			return err
		}
	}
}

// read puts one query to the target, and takes in all of its answer.
func (w *targetWatch) read(ctx context.Context, connection target.Target) error {
	query := target.Query{Runs: slices.Sorted(maps.Keys(w.pending)), Follow: w.watcher.Follow}
	if w.watcher.Logs != nil {
		logs := *w.watcher.Logs
		logs.Cursor = maps.Clone(w.cursors)
		if w.hasConnected {
			logs.Tail = nil // The cursors say where to go on.
		}
		query.Logs = &logs
	}

	for update, err := range connection.Watch(ctx, query) {
		if err != nil {
			return err
		}
		if err := w.take(update); err != nil {
			return err
		}
	}
	return nil
}

func (w *targetWatch) take(update target.Update) error {
	if w.isBroken {
		w.isBroken = false
		w.reporter.Say("reconnected")
	}
	if update.Chunk != nil {
		return w.takeChunk(*update.Chunk)
	}

	w.hasConnected = true
	switch {
	case update.View != nil:
		w.record(*update.View)
	case update.Unreadable != "":
		w.takeUnreadable(update.Unreadable, *update.Problem)
	default:
		w.reporter.Warn(*update.Problem)
	}
	return nil
}

func (w *targetWatch) takeChunk(chunk target.Chunk) error {
	w.cursors[chunk.Source()] = chunk.End
	if chunk.Skipped > 0 && w.watcher.Skipped != nil {
		w.watcher.Skipped(chunk.Skipped)
	}
	if len(chunk.Data) == 0 {
		return nil // Empty chunks come first, and only set the cursors for a tail.
	}
	w.hasConnected = true
	if w.watcher.Chunk == nil {
		return nil
	}
	return w.watcher.Chunk(chunk)
}

// lateSubmit is how long a submit that seems lost is still looked for. It may
// be copying a large run's files, or this machine's clock may have jumped.
const lateSubmit = 24 * time.Hour

// takeUnreadable deals with a run that the target could not read.
func (w *targetWatch) takeUnreadable(id string, cause problem.Problem) {
	entry := w.pending[id]
	isMissing := cause.ID == problem.RunNotFound
	top := run.Folder(id).Top()
	isTrial := top != run.Folder(id)

	switch {
	case isMissing && isTrial:
		w.giveUp(id, problem.Errorf(problem.UnknownRun, "there is no trial %s", id).
			WithFix("`sortie trials %s` lists those that have started", top))
	case !isMissing:
		w.giveUp(id, cause)
	case w.watcher.Logs != nil && entry.Run.State.Final():
		w.giveUp(id, cause) // The index knows how it ended, but its logs are gone.
	case entry.Run.State == run.Preparing && time.Since(entry.Run.Created) < lateSubmit:
		w.show(viewOfMissing(entry, cause)) // The index must not say that it has ended, or nobody would look again.
	default:
		w.record(viewOfMissing(entry, cause))
	}
}

func (w *targetWatch) giveUp(id string, cause problem.Problem) {
	delete(w.pending, id)
	w.results.addError(cause)
}

// record puts a view into the index, and shows it.
func (w *targetWatch) record(view run.View) {
	entry := w.pending[view.ID]
	view.Target = entry.Where.Name // Another machine may have another name for the target.
	if !reflect.DeepEqual(entry.Run, view.Summary) {
		entry.Run = view.Summary
		w.pending[view.ID] = entry
		w.target.client.remember(entry)
	}
	w.show(view)
}

func (w *targetWatch) show(view run.View) {
	if view.State.Final() {
		delete(w.pending, view.ID)
	}
	w.results.addView(view)
}

// viewOfMissing returns the view of a run whose folder is not on its target.
func viewOfMissing(entry index.Entry, notFound problem.Problem) run.View {
	view := run.View{Summary: entry.Run, Timeline: []run.Step{}, Roles: []run.RoleView{}}
	state := entry.Run.State
	switch {
	case state == run.Preparing && time.Since(entry.Run.Created) < run.SubmitTimeout:
		view.Message = "its submit has not reached the target"
	case state == run.Preparing:
		outcome := run.Imposed("", "the submit was interrupted, and the job was never queued")
		view.Conclude(run.Result{Outcome: outcome, Time: time.Now()})
	case !state.Final():
		view.Conclude(run.Result{Outcome: run.Imposed("", "%s", notFound.Message), Time: time.Now()})
	default:
		view.Warnings = []string{notFound.Message + "; " + notFound.Fix}
	}
	return view
}
