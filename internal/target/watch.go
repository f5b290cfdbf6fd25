package target

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/backend"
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

// askPatience is how long a single look waits for the scheduler before it goes by the run folder.
const askPatience = 20 * time.Second

type watched struct {
	record *run.Record
	status run.Status
	shown  run.View
	signs  signs
}

// signs show that a job has just reached the scheduler, or is about to leave it. A new one is worth a prompt question.
type signs struct {
	cancelled    bool
	endedAttempt int
	queued       bool
}

type watch struct {
	*Site
	query Query
	yield func(Update) error
	live  []*watched
	logs  *logReader

	asking  backoff.Backoff
	nextAsk time.Time
	answers chan answer // not nil while a question is out
	warned  bool
}

type answer struct {
	asked    map[*watched]run.Key
	statuses map[run.Key]run.Status
	// mendErr is that of replacing lost machines.
	err, mendErr error
}

var errStopped = errors.New("the caller has stopped watching")

// Watch implements Target.
func (s *Site) Watch(ctx context.Context, q Query) iter.Seq2[Update, error] {
	return func(yield func(Update, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		w := &watch{Site: s, query: q, asking: s.kind.Polling, yield: func(u Update) error {
			if !yield(u, nil) {
				return errStopped
			}
			return nil
		}}
		if err := w.run(ctx); err != nil && !errors.Is(err, errStopped) {
			yield(Update{}, err)
		}
	}
}

func (w *watch) run(ctx context.Context) error {
	if err := w.open(ctx); err != nil {
		return err
	}
	if !w.query.Follow && w.query.Logs == nil {
		w.ask(ctx)
		if err := w.await(ctx, askPatience); err != nil {
			return err
		}
	}
	idle := backoff.Backoff{Min: w.looking.Min, Max: 5 * w.looking.Min}
	for lastNews := time.Now(); ; {
		began := time.Now()
		news, err := w.look(ctx)
		if err != nil || !w.query.Follow || len(w.live) == 0 {
			return err
		}
		if news {
			lastNews = time.Now()
			idle.Reset()
		}
		// The longer nothing has happened, the less often the store is asked.
		pause := min(max(idle.Next(), time.Since(lastNews)/10), w.looking.Max)
		if !news {
			pause = max(pause, min(4*time.Since(began), 10*time.Second))
		}
		w.ask(ctx)
		if err := w.await(ctx, pause); err != nil {
			return err
		}
	}
}

func (w *watch) open(ctx context.Context) error {
	ids := slices.Clone(w.query.Runs)
	if w.query.All {
		entries, err := store.Entries(ctx, w.store, run.Dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if plan.IsID(entry.Name) {
				ids = append(ids, entry.Name)
			}
		}
		slices.Sort(ids)
	}
	for _, id := range slices.Compact(ids) {
		record, err := w.runs.Record(ctx, id)
		if err == nil && w.query.All && problem.Has(w.checkPlace(ctx, record), problem.WrongHost) {
			continue
		}
		if err == nil && w.owns(record.Plan) {
			w.live = append(w.live, &watched{record: record, signs: signs{queued: record.Receipt != nil}})
		} else if err != nil && (slices.Contains(w.query.Runs, id) || !problem.Has(err, problem.RunNotFound)) {
			if err := w.yield(Update{Unreadable: id, Problem: new(problem.First(err))}); err != nil {
				return err
			}
		}
	}
	if w.query.Logs != nil && len(w.live) == 1 {
		w.logs = &logReader{store: w.store, record: w.live[0].record, query: *w.query.Logs, yield: w.yield}
		return w.logs.start(ctx, w.query.Follow)
	}
	return nil
}

// ask puts one question to the scheduler about all unfinished runs, if one is due.
// The answer comes in the background, so that a slow scheduler does not hold up the log.
func (w *watch) ask(ctx context.Context) {
	if w.answers != nil || time.Now().Before(w.nextAsk) {
		return
	}
	a := answer{asked: map[*watched]run.Key{}}
	var keys []run.Key
	for _, r := range w.live {
		if r.record.Result == nil {
			a.asked[r], keys = r.record.Key(), append(keys, r.record.Key())
		}
	}
	if keys == nil {
		return
	}
	answers := make(chan answer, 1)
	w.answers = answers
	go func() {
		a.statuses, a.err = w.status(ctx, keys)
		if fleet, ok := w.backend.(backend.Fleet); ok && w.query.Follow && slices.ContainsFunc(keys, func(k run.Key) bool { return a.statuses[k].Requeues > 0 }) {
			a.mendErr = fleet.Mend(ctx, keys)
		}
		answers <- a
	}()
}

// await waits for the scheduler's answer, or else for a while.
func (w *watch) await(ctx context.Context, patience time.Duration) error {
	if w.answers == nil && !w.query.Follow {
		return nil
	}
	var a answer
	select {
	case a = <-w.answers:
		w.answers, w.nextAsk = nil, time.Now().Add(w.asking.Next())
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(patience):
		if w.query.Follow {
			return nil
		}
		a.err = problem.Errorf(problem.SchedulerUnreachable, "the scheduler does not answer")
	}
	for r, key := range a.asked {
		// If a submit has finished meanwhile, "absent" was the answer to another question.
		if a.err == nil && r.record.Key() == key {
			r.status = a.statuses[key]
		}
	}
	if a.mendErr != nil && !w.warned {
		w.warned = true
		p := problem.First(a.mendErr)
		p.Severity = problem.Warning
		return w.yield(Update{Problem: &p})
	}
	if a.err != nil && !w.warned {
		w.warned = true
		p := problem.First(a.err)
		p.Severity, p.Fix = problem.Warning, "the run itself is not affected; its state here comes from its own records"
		return w.yield(Update{Problem: &p})
	}
	return nil
}

// look reads each run's folder once, and reports whether anything was new.
func (w *watch) look(ctx context.Context) (news bool, err error) {
	var unfinished []*watched
	for _, r := range w.live {
		view, err := w.update(ctx, r)
		if err != nil {
			return false, err
		}
		show := func() error {
			if reflect.DeepEqual(view, r.shown) {
				return nil
			}
			news, r.shown = true, view
			return w.yield(Update{View: &view})
		}
		if !view.State.Final() {
			unfinished = append(unfinished, r)
		}
		// News of a start comes before the output, and news of an end after it.
		if !view.State.Final() && view.Attempt == 1 && r.signs.endedAttempt == 0 {
			err = show()
		}
		if w.logs != nil && err == nil {
			var read bool
			read, err = w.logs.pump(ctx, !w.query.Follow || view.State.Final())
			news = news || read
		}
		if err == nil {
			err = show()
		}
		if err != nil {
			return false, err
		}
	}
	w.live = unfinished
	return news, nil
}

// update reads what is new of a run, and returns where it stands.
func (w *watch) update(ctx context.Context, r *watched) (run.View, error) {
	record, asked, wasLive := r.record, r.record.Key(), r.record.Result == nil
	if record.Result == nil {
		if err := record.Refresh(ctx, w.store); err != nil {
			return run.View{}, err
		}
	}
	if record.Key() != asked && r.status.Phase >= run.PhaseEnded {
		r.status = run.Status{} // it was about a job that had yet to arrive, or about a duplicate
	}
	now := signs{record.Cancelled, r.signs.endedAttempt, record.Receipt != nil}
	if record.Current().Last(run.Ended) != nil {
		now.endedAttempt = len(record.Attempts)
	}
	if now != r.signs {
		r.signs, w.nextAsk = now, time.Time{}
		w.asking.Reset()
	}

	return w.settle(ctx, record, r.status, wasLive)
}
