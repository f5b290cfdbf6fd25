package experiments

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
)

const (
	// batchSize is how many finished runs a target is asked about in one round, and parallelReads how many at once.
	batchSize     = 200
	parallelReads = 8
	// A target is asked about unfinished runs for at most one part in restFactor of the time, or every longestRest.
	restFactor  = 50
	longestRest = 30 * time.Second
	// retryDelay is how long a finished run whose details could not be read is left alone.
	retryDelay = 5 * time.Minute
)

// A targetState says when one target is next asked.
type targetState struct {
	name   string
	isBusy bool
	// liveAt is when its unfinished runs are due.
	liveAt time.Time
	// err is why it gave no answer in the last round. It is then left alone until downUntil.
	err       error
	downUntil time.Time
	pauses    backoff.Backoff
}

func (s *targetState) warnings() problem.List {
	if s.err == nil {
		return nil
	}
	warning := problem.First(s.err).AsWarning()
	warning.Message = "the runs on " + s.name + " are shown as they were last seen: " + strings.TrimRight(warning.Message, ".")
	return problem.List{warning}
}

func (t *Table) target(name string) *targetState {
	if t.targets[name] == nil {
		t.targets[name] = &targetState{name: name, pauses: backoff.Backoff{Min: 5 * time.Second, Max: 5 * time.Minute}}
	}
	return t.targets[name]
}

func (t *Table) wakeUp() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// Hurry makes a target's unfinished runs due at once, since one of them is about to change.
func (t *Table) Hurry(target string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.target(target).liveAt = time.Time{}
}

// Run asks the targets for what Since lacks, until ctx ends. While nobody calls Since, it leaves them alone.
func (t *Table) Run(ctx context.Context) {
	t.restore()
	var rounds sync.WaitGroup
	for {
		select {
		case <-ctx.Done():
			rounds.Wait()
			_ = t.saveCache() // It only saves work.
			return
		case <-t.wake:
		}
		for _, r := range t.dueRounds() {
			rounds.Go(func() { t.runRound(ctx, r) })
		}
	}
}

// A round is one query to a target, and the reading of the details of the runs in it.
type round struct {
	target         *targetState
	live, finished []string
}

// dueRounds returns a round for each idle target that has work, and marks those targets as busy.
func (t *Table) dueRounds() []*round {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	byTarget := map[string]*round{}
	hasWork := map[string]bool{}
	for id, r := range t.records {
		if r.isComplete {
			continue
		}
		state := t.target(r.row.Target)
		hasWork[state.name] = true
		if byTarget[state.name] == nil {
			byTarget[state.name] = &round{target: state}
		}
		next := byTarget[state.name]
		switch {
		case r.isUnread():
			next.finished = append(next.finished, id)
		case !r.row.State.Final() && now.After(state.liveAt):
			next.live = append(next.live, id)
		}
	}
	for name, state := range t.targets {
		if !hasWork[name] {
			state.err = nil // Its runs have been removed.
		}
	}

	var due []*round
	for _, next := range byTarget {
		if next.target.isBusy || now.Before(next.target.downUntil) || len(next.live)+len(next.finished) == 0 {
			continue
		}
		// The newest runs, whose ids are the highest, are at the top of the table.
		slices.Sort(next.finished)
		slices.Reverse(next.finished)
		next.finished = next.finished[:min(len(next.finished), batchSize)]
		next.target.isBusy = true
		due = append(due, next)
	}
	return due
}

func (t *Table) runRound(ctx context.Context, r *round) {
	entries, _ := t.client.Index.Read(slices.Concat(r.live, r.finished)) // Since reports a damaged entry.
	runs := make([]*client.Run, len(entries))
	for i, entry := range entries {
		runs[i] = t.client.Run(entry)
	}
	began := time.Now()
	views, err := t.client.Watch(ctx, runs, client.Watcher{})
	if len(views) == 0 && err != nil {
		t.markDown(r.target, err)
		return
	}

	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for _, handle := range runs {
		reads.Go(func() error {
			t.completeRow(ctx, handle, views[handle.ID()])
			return nil
		})
	}
	_ = reads.Wait() // A run whose details cannot be read keeps its row.
	rest := min(restFactor*time.Since(began), longestRest)
	// Saving after each batch of a long backlog would write the first rows again and again.
	if len(r.finished) < batchSize {
		_ = t.saveCache() // It only saves work.
	}
	t.markUp(r, rest)
}

func (t *Table) markDown(state *targetState, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	state.isBusy = false
	state.err = err
	state.downUntil = time.Now().Add(state.pauses.Next())
}

func (t *Table) markUp(r *round, rest time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r.target.isBusy = false
	r.target.err = nil
	r.target.pauses.Reset()
	if len(r.live) > 0 {
		r.target.liveAt = time.Now().Add(rest)
	}
	if len(r.finished) == batchSize {
		t.wakeUp()
	}
}

// completeRow reads a run's details into its row. Its view is empty if the target could not read the run.
func (t *Table) completeRow(ctx context.Context, handle *client.Run, view run.View) {
	var details Details
	isRead := false
	if view.ID != "" {
		var err error
		details, err = readDetails(ctx, handle, view)
		isRead = err == nil
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.records[handle.ID()]
	switch {
	case r == nil: // It has been removed meanwhile.
	case isRead:
		entry := handle.Entry
		entry.Run = view.Summary
		t.setRow(r, rowOf(entry, details))
		r.isComplete = view.State.Final()
		if r.isComplete {
			t.isCacheStale.Store(true)
		}
	case r.row.State.Final():
		r.retryAt = time.Now().Add(retryDelay)
	}
}
