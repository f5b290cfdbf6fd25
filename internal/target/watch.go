package target

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// A Query says what to watch.
type Query struct {
	Runs []string `json:"runs"`
	// All adds every run that the target holds.
	All bool `json:"all,omitempty"`
	// Follow goes on until all the runs have ended.
	Follow bool `json:"follow,omitempty"`
	// Logs, if set, asks for the output of the one run.
	Logs *LogQuery `json:"logs,omitempty"`
}

// An Update is one piece of news. A run's final view comes after all of its log.
type Update struct {
	View  *run.View `json:"view,omitempty"`
	Chunk *Chunk    `json:"chunk,omitempty"`
	// Unreadable is a run that could not be read, for the reason in Problem.
	// A Problem alone is a scheduler that could not be asked.
	Unreadable string           `json:"unreadable,omitempty"`
	Problem    *problem.Problem `json:"problem,omitempty"`
}

// A watch is one call of Watch. It observes its runs, reconciles them, and reports what is new.
type watch struct {
	*Site
	query Query
	yield func(Update) error
	// live holds the runs that have not been seen to end.
	live []*watched
	// logs is nil unless the query asks for them.
	logs *logReader
	poll poll
	// agents counts those that the watch itself runs.
	agents sync.WaitGroup
}

// watched is one run of a watch.
type watched struct {
	record *run.Record
	// status is the backend's latest answer.
	status run.Status
	// shown is the view that the caller has.
	shown run.View
	signs signs
	// nextAttended is when to ask again whether its agent lives, and agentWarning is what the last answer gave.
	nextAttended time.Time
	agentWarning string
}

// signs show that a job has just reached the scheduler, or is about to leave it. A new one is worth a prompt question.
type signs struct {
	queued       bool
	cancelled    bool
	endedAttempt int
}

var errStopped = errors.New("the caller has stopped watching")

// Watch implements Target.
func (s *Site) Watch(ctx context.Context, q Query) iter.Seq2[Update, error] {
	return func(yield func(Update, error) bool) {
		w := &watch{Site: s, query: q, poll: poll{pace: s.kind.Polling}}
		defer w.agents.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()

		w.yield = func(u Update) error {
			if !yield(u, nil) {
				return errStopped
			}
			return nil
		}
		if err := w.run(ctx); err != nil && !errors.Is(err, errStopped) {
			yield(Update{}, err)
		}
	}
}

func (w *watch) run(ctx context.Context) error {
	if err := w.openRuns(ctx); err != nil {
		return err
	}
	if err := w.openLogs(ctx); err != nil {
		return err
	}
	if w.query.Follow {
		return w.follow(ctx)
	}

	// Logs need no word from the scheduler.
	if w.query.Logs == nil {
		if err := w.askAndWait(ctx); err != nil {
			return err
		}
	}
	_, err := w.look(ctx)
	return err
}

// promptPause is the longest pause between two looks at a run that the user can type to.
const promptPause = 150 * time.Millisecond

// follow looks at the runs again and again, until all have ended.
func (w *watch) follow(ctx context.Context) error {
	pace := w.storage.readPace()
	idle := backoff.Backoff{Min: pace.Min, Max: 5 * pace.Min}
	if w.logs != nil && w.logs.record.Plan.TakesInput { // Someone at a debugger's prompt waits for each answer.
		pace.Max = min(pace.Max, promptPause)
	}
	lastNews := time.Now()
	for {
		began := time.Now()
		hasNews, err := w.look(ctx)
		if err != nil || len(w.live) == 0 {
			return err
		}
		if hasNews {
			lastNews = time.Now()
			idle.Reset()
		}

		// The longer nothing has happened, the less often the store is asked.
		pause := max(idle.Next(), time.Since(lastNews)/10)
		pause = min(pause, pace.Max)
		if !hasNews {
			// A slow store is left alone for most of the time.
			rest := min(4*time.Since(began), 10*time.Second)
			pause = max(pause, rest)
		}
		if err := w.askAndPause(ctx, pause); err != nil {
			return err
		}
	}
}

// openRuns reads the records of the query's runs, and reports those that cannot be read.
func (w *watch) openRuns(ctx context.Context) error {
	ids, err := w.listRuns(ctx)
	if err != nil {
		return err
	}
	for _, id := range ids {
		record, err := w.runs.Record(ctx, id)
		if err != nil {
			if err := w.reportUnreadable(id, err); err != nil {
				return err
			}
			continue
		}
		isElsewhere := w.query.All && problem.Has(w.checkPlace(ctx, record), problem.WrongHost)
		if w.owns(record.Plan) && !isElsewhere {
			w.live = append(w.live, &watched{record: record, signs: signs{queued: record.Receipt != nil}})
		}
	}
	return nil
}

func (w *watch) listRuns(ctx context.Context) ([]string, error) {
	ids := slices.Clone(w.query.Runs)
	if w.query.All {
		entries, err := store.Entries(ctx, w.store, run.Dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if plan.IsID(entry.Name) {
				ids = append(ids, entry.Name)
			}
		}
		slices.Sort(ids)
	}
	return slices.Compact(ids), nil
}

// reportUnreadable passes over a folder that has no plan, unless the query names its run.
func (w *watch) reportUnreadable(id string, cause error) error {
	if problem.Has(cause, problem.ConnectionLost) || problem.Has(cause, problem.HostUnreachable) {
		return cause // That says nothing of the run, and the caller may connect again.
	}
	if problem.Has(cause, problem.RunNotFound) && !slices.Contains(w.query.Runs, id) {
		return nil
	}
	return w.yield(Update{Unreadable: id, Problem: new(problem.First(cause))})
}

func (w *watch) openLogs(ctx context.Context) error {
	if w.query.Logs == nil || len(w.live) != 1 {
		return nil
	}
	w.logs = &logReader{
		store:   w.store,
		record:  w.live[0].record,
		query:   *w.query.Logs,
		follows: w.query.Follow,
		yield:   w.yield,
	}
	return w.logs.start(ctx)
}

// look observes and reconciles each run once, and reports whether anything was new.
func (w *watch) look(ctx context.Context) (hasNews bool, err error) {
	var unfinished []*watched
	for _, r := range w.live {
		seen, err := w.observe(ctx, r.record, r.status)
		if err != nil {
			return false, err
		}
		r.status = seen.status
		if r.updateSigns() {
			w.poll.hurry()
		}

		view, err := w.reconcile(ctx, seen)
		if err != nil {
			return false, err
		}
		view.Warnings = append(view.Warnings, w.attend(ctx, r, view.State)...)
		if !view.State.Final() {
			unfinished = append(unfinished, r)
		}

		reported, err := w.report(ctx, r, view)
		if err != nil {
			return false, err
		}
		hasNews = hasNews || reported
	}
	w.live = unfinished
	return hasNews, nil
}

// updateSigns reports whether the record has a new one.
func (r *watched) updateSigns() bool {
	before := r.signs
	r.signs.queued = r.record.Receipt != nil
	r.signs.cancelled = r.record.Cancelled
	if r.record.Current().Last(run.Ended) != nil {
		r.signs.endedAttempt = len(r.record.Attempts)
	}
	return r.signs != before
}

// report yields a run's view if it has changed, and any new output.
// News of a start comes before the output, and news of an end after it.
func (w *watch) report(ctx context.Context, r *watched, view run.View) (hasNews bool, err error) {
	hasChanged := !reflect.DeepEqual(view, r.shown)
	r.shown = view
	isStarting := !view.State.Final() && view.Attempt == 1 && r.signs.endedAttempt == 0

	if hasChanged && isStarting {
		if err := w.yield(Update{View: &view}); err != nil {
			return false, err
		}
	}
	hasOutput := false
	if w.logs != nil {
		if hasOutput, err = w.logs.readNew(ctx, view.State); err != nil {
			return false, err
		}
	}
	if hasChanged && !isStarting {
		if err := w.yield(Update{View: &view}); err != nil {
			return false, err
		}
	}
	return hasChanged || hasOutput, nil
}
