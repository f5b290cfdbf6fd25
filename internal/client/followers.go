package client

import (
	"context"
	"time"

	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// refuseNeeded returns a problem.RunNeeded if a run that is waiting or running builds on this one.
func (r *Run) refuseNeeded(ctx context.Context) error {
	connection, err := r.connect()
	if err != nil {
		return err
	}
	ids, err := retryFor(ctx, r.client.reporter, func() ([]string, error) {
		return run.Followers(ctx, connection.Store(), run.Folder(r.ID()))
	})
	if err != nil {
		return err
	}

	var needing []string
	for _, id := range ids {
		needs, err := r.follower(id).needs(ctx, run.Folder(r.ID()))
		if err != nil {
			cause := problem.First(err)
			return problem.Errorf(problem.RunNeeded, "run %s may be needed by run %s: %s", r.ID(), id, cause.Message).
				WithFix("try again, or `sortie rm --force %s` first", id)
		}
		if needs {
			needing = append(needing, id)
		}
	}
	if needing == nil {
		return nil
	}
	return problem.Errorf(problem.RunNeeded, "run %s is still needed by %s", r.ID(), text.Some(needing, 5)).
		WithFix("`sortie wait %s` or `sortie cancel %[1]s` first", needing[0])
}

// follower returns a run that builds on this one. One that was submitted from another machine is looked for beside it.
func (r *Run) follower(id string) *Run {
	entry, err := r.client.Index.Get(id)
	if err != nil {
		entry = index.Entry{Run: run.Summary{ID: id, State: run.Queued}, Where: r.Entry.Where}
	}
	return r.client.Run(entry)
}

// needs reports whether the run still depends on the folder of another.
func (r *Run) needs(ctx context.Context, other run.Folder) (bool, error) {
	if r.Entry.Run.State.Final() {
		return false, nil
	}
	connection, err := r.connect()
	if err != nil {
		return false, err
	}
	record, err := kinds.Runs(connection.Store()).Record(ctx, r.ID())
	if problem.Has(err, problem.RunNotFound) {
		return false, nil
	}
	if err != nil || !record.Needs(other) {
		return false, err
	}

	// Its job may have died unseen.
	view, err := r.Status(ctx)
	return !view.State.Final(), err
}

// noticeDelay is how long an agent may take to see the end of its run, and to send the notice.
const noticeDelay = 10 * time.Second

// awaitNotice gives the agent of a run that has just ended a moment to tell of that, before the run is removed.
func (r *Run) awaitNotice(ctx context.Context, s store.Store) {
	if !r.Entry.Where.Traits.HasHost() {
		return
	}
	backoff.Until(ctx, noticeDelay, func() bool {
		isOwed, _ := store.Exists(ctx, s, run.Folder(r.ID()).Webhook()) // After an error the removal says more.
		return !isOwed
	})
}
