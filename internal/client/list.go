package client

import (
	"context"
	"path"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

// A Filter picks runs. Its zero value picks all.
type Filter struct {
	Target string
	States []run.State
	// Name is a pattern, as path.Match takes it.
	Name string
	// Since and Until bound when a run was submitted, and EndedBefore when it ended.
	Since, Until, EndedBefore time.Time

	// Scope is where the user is. Its project's runs come first, and with OnlyOwn no others do.
	Scope   index.Scope
	OnlyOwn bool
	// Project is the name or the absolute path of a project's folder.
	Project string

	// Recent, unless it is 0, is the most finished runs to pick.
	Recent int
}

// A Listing is the runs that a Filter picked: those of its scope and then the others, each newest first.
type Listing struct {
	Runs []run.Summary
	// Handles has the same runs.
	Handles []*Run
	// Older counts those that only Recent left out, and Foreign those that only OnlyOwn did.
	Older, Foreign int
	// Known counts all that are on the filter's target.
	Known int
}

// List brings the unfinished runs up to date, and then picks. What cannot be reached is shown as it was last seen.
func (c *Client) List(ctx context.Context, filter Filter) (Listing, error) {
	rows, err := c.Index.Rows()
	warnAll(c.reporter, err)
	if filter.Target != "" {
		rows = slices.DeleteFunc(rows, func(row index.Row) bool { return row.Target != filter.Target })
	}

	views, err := c.Watch(ctx, c.readRuns(unfinishedIDs(rows)), Watcher{})
	if ctx.Err() != nil {
		return Listing{}, ctx.Err()
	}
	warnAllWith(c.reporter, err, "; its runs are shown as they were last seen")
	warnOfStrays(ctx, c.readRuns(newestOfEachTarget(rows)))

	for i, row := range rows {
		if view, isSeen := views[row.ID]; isSeen {
			rows[i].State = view.State
		}
	}
	listing := Listing{Runs: []run.Summary{}, Known: len(rows)}
	rows = slices.DeleteFunc(rows, func(row index.Row) bool { return !filter.passes(row) })
	rows = c.withinDates(rows, filter)

	own := slices.DeleteFunc(slices.Clone(rows), func(row index.Row) bool { return !filter.Scope.Holds(row) })
	others := slices.DeleteFunc(rows, filter.Scope.Holds)
	if filter.OnlyOwn {
		listing.Foreign = len(others)
		others = nil
	}
	var ids []string
	ids, listing.Older = filter.takeRecent(slices.Concat(own, others))

	listing.Handles = c.readRuns(ids)
	for _, r := range listing.Handles {
		summary := r.Entry.Run
		if view, isSeen := views[r.ID()]; isSeen {
			summary = view.Summary
		}
		listing.Runs = append(listing.Runs, summary)
	}
	return listing, nil
}

// passes tests all that a row can tell.
func (f Filter) passes(row index.Row) bool {
	hasName, _ := path.Match(f.Name, row.Name) // A pattern that makes no sense may be the name itself.
	return (f.Name == "" || f.Name == row.Name || hasName) &&
		(len(f.States) == 0 || slices.Contains(f.States, row.State)) &&
		(f.Project == "" || row.IsOfProject(f.Project))
}

// withinDates returns the rows whose times pass. Those are only in the entries, which it reads if it must.
func (c *Client) withinDates(rows []index.Row, f Filter) []index.Row {
	if f.Since.IsZero() && f.Until.IsZero() && f.EndedBefore.IsZero() {
		return rows
	}
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}

	isWithin := map[string]bool{}
	for _, r := range c.readRuns(ids) {
		summary := r.Entry.Run
		isWithin[r.ID()] = !summary.Created.Before(f.Since) &&
			(f.Until.IsZero() || summary.Created.Before(f.Until)) &&
			(f.EndedBefore.IsZero() || summary.Ended != nil && summary.Ended.Before(f.EndedBefore))
	}
	return slices.DeleteFunc(rows, func(row index.Row) bool { return !isWithin[row.ID] })
}

// takeRecent returns the ids of the rows that Recent lets through, and counts the rest.
func (f Filter) takeRecent(rows []index.Row) (ids []string, older int) {
	finished := 0
	for _, row := range rows {
		if row.State.Final() {
			finished++
			if f.Recent > 0 && finished > f.Recent {
				older++
				continue
			}
		}
		ids = append(ids, row.ID)
	}
	return ids, older
}

func unfinishedIDs(rows []index.Row) []string {
	var ids []string
	for _, row := range rows {
		if !row.State.Final() {
			ids = append(ids, row.ID)
		}
	}
	return ids
}

// newestOfEachTarget returns the id of the newest run for each way in which runs are reached.
func newestOfEachTarget(rows []index.Row) []string {
	var ids []string
	seen := map[string]bool{}
	for _, row := range rows {
		if !seen[row.Where] {
			seen[row.Where] = true
			ids = append(ids, row.ID)
		}
	}
	return ids
}

// readRuns reads runs from the index, and warns of those that it cannot.
func (c *Client) readRuns(ids []string) []*Run {
	entries, err := c.Index.Read(ids)
	warnAll(c.reporter, err)
	runs := make([]*Run, len(entries))
	for i, entry := range entries {
		runs[i] = c.Run(entry)
	}
	return runs
}

// WarnOfStrays reports all machines that have outlived their runs.
func (c *Client) WarnOfStrays(ctx context.Context) {
	rows, _ := c.Index.Rows() // A damaged entry is reported where runs are listed.
	warnOfStrays(ctx, c.readRuns(newestOfEachTarget(rows)))
}

// strayWindow is how long after its last run a target is still asked for machines that have outlived theirs.
// By then every machine has met its lifetime, unless `gc` has long been needed.
const strayWindow = 150 * 24 * time.Hour

// warnOfStrays reports all machines that have outlived their runs, on the targets of these runs.
func warnOfStrays(ctx context.Context, runs []*Run) {
	asked := map[string]bool{}
	for _, r := range runs {
		t := r.target()
		if !asked[t.placeKey()] && time.Since(r.Entry.Run.Created) < strayWindow {
			asked[t.placeKey()] = true
			t.warnOfStrays(ctx, allRuns)
		}
	}
}

// Refresh rebuilds the index from the runs that the targets hold.
func (c *Client) Refresh(ctx context.Context, targets []Target) {
	warnAll(c.reporter, c.Index.DropDigest())
	for _, t := range targets {
		err := retry(ctx, c.reporter, func() error { return t.refresh(ctx, targets) })
		warnAllWith(c.reporter, err, "; its runs are not refreshed")
	}
}

// refresh puts the runs that the target holds into the index. all is the targets that they may belong to.
func (t Target) refresh(ctx context.Context, all []Target) error {
	connection, err := t.connect()
	if err != nil {
		return err
	}
	for update, err := range connection.Watch(ctx, target.Query{All: true}) {
		if err != nil {
			return err
		}
		if update.View == nil {
			warnAll(t.client.reporter, *update.Problem)
			continue
		}

		summary := update.View.Summary
		owner := t.ownerOf(summary, all)
		summary.Target = owner.Config.Name
		known, _ := t.client.Index.Get(summary.ID) // The run may be new here.
		t.client.remember(index.Entry{Run: summary, Where: owner.Config, Workdir: known.Workdir, From: known.From})
	}
	return nil
}

// ownerOf returns the target that a run in t's root belongs to. Several may share a root, and the run names its own.
func (t Target) ownerOf(summary run.Summary, all []Target) Target {
	for _, other := range all {
		if other.Config.Name == summary.Target && other.placeKey() == t.placeKey() {
			return other
		}
	}
	return t
}
