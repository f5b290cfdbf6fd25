package client

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// Stacks returns where the run's processes are. For a run that has ended, it returns those that were last taken.
func (r *Run) Stacks(ctx context.Context, view run.View) (run.Stacks, error) {
	if view.Sweep != nil {
		return run.Stacks{}, problem.Errorf(problem.BadValue, "run %s is a sweep", view.ID).
			WithFix("name one of its trials, as in `sortie stacks %s.1`", view.ID)
	}
	connection, err := r.connect()
	if err != nil {
		return run.Stacks{}, err
	}
	s := connection.Store()
	folder := run.Folder(view.ID)

	if view.State.Final() {
		return lastStacks(ctx, s, view)
	}
	if view.State != run.Running || !view.HasReached(run.StepRun) {
		return run.Stacks{}, problem.Errorf(problem.BadValue, "the processes of run %s have not started", view.ID).
			WithFix("`sortie status %s` shows what it is doing", view.ID)
	}
	if err := askForStacks(ctx, s, folder.StacksWanted(view.Attempt)); err != nil {
		return run.Stacks{}, err
	}
	var stacks run.Stacks
	err = store.GetJSON(ctx, s, folder.Stacks(view.Attempt), &stacks)
	return stacks, err
}

// askForStacks creates the key, and waits until the leader has deleted it.
func askForStacks(ctx context.Context, s store.Store, key string) error {
	if err := s.Create(ctx, key, nil); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	const patience = 30 * time.Second
	var err error
	isAnswered := backoff.Until(ctx, patience, func() bool {
		var entries []store.Entry
		entries, err = store.Entries(ctx, s, path.Dir(key)) // NFS may answer for one file from its cache.
		return err == nil && !slices.ContainsFunc(entries, func(e store.Entry) bool { return e.Name == path.Base(key) })
	})
	if isAnswered {
		return nil
	}
	if err := errors.Join(ctx.Err(), err); err != nil {
		return err
	}
	return problem.Errorf(problem.BadValue, "the run gave no stacks within %s", patience).
		WithFix("it may just have ended, or have been submitted by a sortie that takes none; see `sortie status`")
}

func lastStacks(ctx context.Context, s store.Store, view run.View) (stacks run.Stacks, err error) {
	for attempt := view.Attempt; attempt > 0; attempt-- {
		err = store.GetJSON(ctx, s, run.Folder(view.ID).Stacks(attempt), &stacks)
		if !errors.Is(err, fs.ErrNotExist) {
			return stacks, err
		}
	}
	return stacks, problem.Errorf(problem.BadValue, "run %s has ended, and no stacks were taken while it ran", view.ID).
		WithFix("`sortie why %s` says how it ended", view.ID)
}
