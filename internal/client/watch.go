package client

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

// A Watcher is told of the runs that it watches, one call at a time. Either function may be nil.
type Watcher struct {
	View  func(run.View)
	Chunk func(target.Chunk) error
	// Logs picks the output that Chunk gets. It needs a single run.
	Logs *target.LogQuery
	// Follow goes on until the runs have ended, through any number of broken connections.
	Follow bool
}

// Watch reports on runs, with one query to each of their targets, and keeps the
// index up to date. It returns the last view of each run that it could reach.
func (c *Client) Watch(ctx context.Context, entries []index.Entry, w Watcher) (map[string]run.View, error) {
	groups := map[string]*watchGroup{}
	shared := &watchResults{views: map[string]run.View{}}
	for _, e := range entries {
		config := c.whereIs(e)
		if groups[place(config)] == nil {
			groups[place(config)] = &watchGroup{Client: c, Watcher: w, watchResults: shared, config: config, pending: map[string]index.Entry{}}
		}
		groups[place(config)].pending[e.Run.ID] = e
	}
	var all sync.WaitGroup
	for _, g := range groups {
		all.Go(func() { shared.fail(g.run(ctx)) })
	}
	all.Wait()
	if ctx.Err() != nil && shared.errs != nil {
		return shared.views, ctx.Err()
	}
	return shared.views, errors.Join(shared.errs...)
}

// Status returns where one run stands.
func (c *Client) Status(ctx context.Context, e index.Entry) (run.View, error) {
	views, err := c.Watch(ctx, []index.Entry{e}, Watcher{})
	return views[e.Run.ID], err
}

type watchResults struct {
	lock  sync.Mutex
	views map[string]run.View
	errs  []error
}

func (r *watchResults) fail(err error) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if err != nil {
		r.errs = append(r.errs, err)
	}
}

// A watchGroup is the watched runs of one target.
type watchGroup struct {
	*Client
	Watcher
	*watchResults
	config  backend.Config
	pending map[string]index.Entry
	// cursor is how far each log has been read, for the next connection to go on from.
	cursor    map[string]int64
	connected bool
	broken    bool
}

func (g *watchGroup) run(ctx context.Context) error {
	t, err := g.reach(g.config)
	if err != nil {
		return err
	}
	g.cursor = map[string]int64{}
	if !g.Follow {
		return g.persist(ctx, func() error { return g.read(ctx, t) })
	}
	for pause := reconnecting(); ; {
		switch err := g.read(ctx, t); {
		case len(g.pending) == 0 && err == nil:
			return nil
		case err == nil: // a submit is still on its way
		case !isTransient(err) || !g.connected:
			return err
		case !g.broken:
			g.broken = true
			g.report.Say("lost the connection to %s; the run goes on, and sortie will reconnect", g.config.Name)
			pause.Reset()
		}
		if err := pause.Wait(ctx); err != nil {
			return err
		}
	}
}

func (g *watchGroup) read(ctx context.Context, t target.Target) error {
	query := target.Query{Runs: slices.Sorted(maps.Keys(g.pending)), Follow: g.Follow}
	if g.Logs != nil {
		query.Logs = new(*g.Logs)
		if query.Logs.Cursor = maps.Clone(g.cursor); g.connected {
			query.Logs.Tail = nil
		}
	}
	for update, err := range t.Watch(ctx, query) {
		if err == nil {
			err = g.take(update)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *watchGroup) take(u target.Update) error {
	if g.broken {
		g.broken = false
		g.report.Say("reconnected")
	}
	// Empty chunks come first, and only set the cursors for a tail.
	g.connected = g.connected || u.Chunk == nil || len(u.Chunk.Data) > 0
	switch {
	case u.Chunk != nil:
		g.cursor[u.Chunk.Source()] = u.Chunk.End
		if len(u.Chunk.Data) > 0 {
			return g.Chunk(*u.Chunk)
		}
	case u.View != nil:
		g.see(*u.View)
	case u.Unreadable == "":
		g.report.Warn(*u.Problem)
	case u.Problem.ID == problem.RunNotFound && run.Folder(u.Unreadable).Top() != run.Folder(u.Unreadable):
		delete(g.pending, u.Unreadable)
		g.fail(problem.Errorf(problem.UnknownRun, "there is no trial %s", u.Unreadable).WithFix("`sortie trials %s` lists those that have started", run.Folder(u.Unreadable).Top()))
	case u.Problem.ID != problem.RunNotFound || g.Logs != nil && g.pending[u.Unreadable].Run.State.Final():
		delete(g.pending, u.Unreadable)
		g.fail(*u.Problem)
	default:
		g.miss(g.pending[u.Unreadable], *u.Problem)
	}
	return nil
}

func (g *watchGroup) see(view run.View) {
	entry := g.pending[view.ID]
	view.Target = entry.Where.Name // this machine's name for it
	if !reflect.DeepEqual(entry.Run, view.Summary) {
		entry.Run = view.Summary
		g.pending[view.ID] = entry
		g.remember(entry)
	}
	g.show(view)
}

// lateSubmit is how long a submit that seems lost is still looked for. It may
// be copying a large run's files, or this machine's clock may have jumped.
const lateSubmit = 24 * time.Hour

// miss reports a run whose folder is not on its target.
func (g *watchGroup) miss(e index.Entry, notFound problem.Problem) {
	if view := vanished(e, notFound); e.Run.State == run.Preparing && time.Since(e.Run.Created) < lateSubmit {
		g.show(view)
	} else {
		g.see(view)
	}
}

func (g *watchGroup) show(view run.View) {
	if view.State.Final() {
		delete(g.pending, view.ID)
	}
	g.lock.Lock()
	defer g.lock.Unlock()
	if g.views[view.ID] = view; g.View != nil {
		g.View(view)
	}
}

// vanished is the view of a run whose folder is not on its target.
func vanished(e index.Entry, notFound problem.Problem) run.View {
	view := run.View{Summary: e.Run, Timeline: []run.Step{}, Roles: []run.RoleView{}}
	switch state := e.Run.State; {
	case state == run.Preparing && time.Since(e.Run.Created) < run.SubmitPatience:
		view.Message = "its submit has not reached the target"
	case state == run.Preparing:
		view.Conclude(run.Result{Outcome: run.Imposed("", "the submit was interrupted, and the job was never queued"), Time: time.Now()})
	case !state.Final():
		view.Conclude(run.Result{Outcome: run.Imposed("", "%s", notFound.Message), Time: time.Now()})
	default:
		view.Warnings = []string{notFound.Message + "; " + notFound.Fix}
	}
	return view
}
