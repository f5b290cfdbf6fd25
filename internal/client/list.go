package client

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

// A Filter picks runs. Its zero value picks all.
type Filter struct {
	Target string
	States []run.State
	// Recent, unless it is 0, is the most finished runs to pick.
	Recent int
}

// A Listing is the runs that a Filter picked, newest first.
type Listing struct {
	Runs []run.Summary
	// Older counts those that only Recent left out, and Known all on the target.
	Older, Known int
}

// List brings the unfinished runs up to date, and then picks. What cannot be reached is shown as it was last seen.
func (c *Client) List(ctx context.Context, f Filter) (Listing, error) {
	rows, err := c.Index.Rows()
	c.warnAll(err, "")
	rows = slices.DeleteFunc(rows, func(r index.Row) bool { return f.Target != "" && r.Target != f.Target })
	views, err := c.Watch(ctx, c.Pick(rows, func(r index.Row) bool { return !r.State.Final() }), Watcher{})
	if ctx.Err() != nil {
		return Listing{}, ctx.Err()
	}
	c.warnAll(err, "; its runs are shown as they were last seen")
	seen := map[string]bool{}
	c.WarnOfStrays(ctx, c.Pick(rows, func(r index.Row) bool {
		isNewest := !seen[r.Where]
		seen[r.Where] = true
		return isNewest
	}), "")

	l, finished := Listing{Runs: []run.Summary{}, Known: len(rows)}, 0
	picked := c.Pick(rows, func(r index.Row) bool {
		if view, ok := views[r.ID]; ok {
			r.State = view.State
		}
		if f.States != nil && !slices.Contains(f.States, r.State) {
			return false
		}
		if r.State.Final() {
			finished++
		}
		return f.Recent == 0 || finished <= f.Recent || !r.State.Final()
	})
	for _, e := range picked {
		if view, ok := views[e.Run.ID]; ok {
			e.Run = view.Summary
		}
		l.Runs = append(l.Runs, e.Run)
	}
	if f.Recent > 0 {
		l.Older = max(0, finished-f.Recent)
	}
	return l, nil
}

// Pick reads the entries of some rows, and warns of those that it cannot.
func (c *Client) Pick(rows []index.Row, wanted func(index.Row) bool) []index.Entry {
	var ids []string
	for _, r := range rows {
		if wanted(r) {
			ids = append(ids, r.ID)
		}
	}
	entries, err := c.Index.Read(ids)
	c.warnAll(err, "")
	return entries
}

// Refresh rebuilds the index from the runs that the targets hold.
func (c *Client) Refresh(ctx context.Context, configs []backend.Config) {
	c.warnAll(c.Index.DropDigest(), "")
	for _, config := range configs {
		c.warnAll(c.persist(ctx, func() error { return c.refresh(ctx, config, configs) }), "; its runs are not refreshed")
	}
}

func (c *Client) refresh(ctx context.Context, config backend.Config, all []backend.Config) error {
	t, err := c.reach(config)
	if err != nil {
		return err
	}
	for update, err := range t.Watch(ctx, target.Query{All: true}) {
		switch {
		case err != nil:
			return err
		case update.View == nil:
			c.warnAll(*update.Problem, "")
		default:
			// Several targets may share a root; a run belongs to the one that it names.
			entry := index.Entry{Run: update.View.Summary, Where: config}
			if i := slices.IndexFunc(all, func(o backend.Config) bool { return o.Name == entry.Run.Target && place(o) == place(config) }); i >= 0 {
				entry.Where = all[i]
			}
			known, _ := c.Index.Get(entry.Run.ID) // it may be new here
			entry.Run.Target, entry.Workdir, entry.From = entry.Where.Name, known.Workdir, known.From
			c.remember(entry)
		}
	}
	return nil
}

// Here returns the scope of the folder that the user is in.
func Here() index.Scope {
	dir, _ := os.Getwd() // A folder that has been deleted is in no project.
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	top := dir
	for !isProjectTop(top) && filepath.Dir(top) != top {
		top = filepath.Dir(top)
	}
	return index.Scope{Dir: dir, Top: top, IsProject: jobfile.FindDefault() != ""}
}

func isProjectTop(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil || jobfile.FindIn(dir) != ""
}
