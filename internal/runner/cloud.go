package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/leader"
	"github.com/sortie/sortie/internal/runner/node"
	"github.com/sortie/sortie/internal/runner/sweep"
	"github.com/sortie/sortie/internal/store"
)

// runInCloud runs on each machine that a platform has started. Node 0's leads, and the others follow.
func runInCloud(evicted context.Context, j job) (int, error) {
	ctx := context.WithoutCancel(evicted)
	position, err := j.join(ctx)
	if position.Allocation == nil {
		return 0, err
	}
	native, _ := position.Allocation.Job()
	config := j.leaderConfig(position, position.StopGrace)
	sendNotice := func() {}
	if position.Node == 0 {
		sendNotice = j.prepareNotice(ctx)
	}

	switch {
	case err != nil: // The machine is not what the run was planned for.
		err = failSetup(ctx, j, err)
	case position.Node > 0:
		follower := node.Follower{
			Launcher: node.Launcher{Plan: j.plan, Env: position.Env},
			Store:    j.store,
			Worker:   position.Worker,
			Number:   position.Node,
			Native:   native,
		}
		return 0, follower.Run(evicted)
	case j.plan.Sweep == nil:
		_, err = leader.Run(evicted, config)
	default:
		endsJob, err := workOnSweep(evicted, config)
		if !endsJob {
			return 0, err
		}
	}
	sendNotice()
	return endJob(ctx, j, position, err)
}

// prepareNotice starts to watch for a stall, and returns what tells of the run's end. No host is there to do either.
func (j job) prepareNotice(ctx context.Context) (send func()) {
	if !j.plan.Notifies() {
		return func() {}
	}
	site, err := j.openSite()
	if err != nil {
		return func() { fmt.Fprintf(os.Stderr, "sortie: the notice was not sent: %v\n", err) }
	}
	go site.NotifyOfStalls(ctx, j.plan)
	return site.PrepareNotice(ctx, j.plan)
}

// failSetup ends the run with an error as its result.
func failSetup(ctx context.Context, j job, err error) error {
	p := problem.First(err)
	outcome := run.Imposed(run.ReasonSetupFailed, "%s; %s", p.Message, p.Fix)
	return run.EnsureConcluded(ctx, j.store, run.Folder(j.plan.ID), run.Result{Outcome: outcome, Time: time.Now()})
}

// workOnSweep runs trials while there are any, and reports whether this machine is then the one to end the job.
func workOnSweep(evicted context.Context, c leader.Config) (endsJob bool, err error) {
	ctx := context.WithoutCancel(evicted)
	w := &sweep.Worker{Config: c}
	if err := w.Run(evicted); err != nil {
		return false, err
	}
	if evicted.Err() != nil {
		return false, evicted.Err()
	}
	w.Dismiss(ctx)

	if c.Plan.Target.Traits.MachinesLinger { // Whichever worker finds the sweep over deletes the machines.
		ended, _ := store.Exists(ctx, c.Store, run.Folder(c.Plan.ID).Result())
		return ended, nil
	}
	if c.Worker != 0 {
		return false, nil
	}
	w.AwaitEnd(evicted) // The first worker's exit would end the job.
	return true, nil
}

// endJob frees the machines of a run that is over, or returns the code that makes the platform do so.
// leadErr is the error of leading it, which matters only if the run has not ended.
func endJob(ctx context.Context, j job, position backend.Position, leadErr error) (int, error) {
	record, err := run.Read(ctx, j.store, j.plan.ID)
	if problem.Has(err, problem.RunNotFound) { // Whoever removed it has freed its machines.
		return 0, nil
	}
	if err != nil {
		return 1, errors.Join(leadErr, err)
	}
	native, _ := position.Allocation.Job()
	isOwner := record.Key().Native == native
	if isOwner && record.Result == nil {
		return cmp.Or(position.UnfinishedCode, 1), leadErr
	}

	if j.plan.Target.Traits.MachinesLinger {
		site, err := j.openSite()
		if err != nil {
			return 0, err
		}
		return 0, site.Release(ctx, j.plan.ID)
	}
	if !isOwner || record.Result.ExitCode == 0 || record.Result.Reason == run.ReasonCancelled {
		return 0, nil
	}
	// Vertex takes some codes for its own faults, and runs the whole job again. After 1 it
	// restarts only this container, which finds the result and says the same.
	fmt.Fprintf(os.Stderr, "sortie: run %s failed: %s\n", j.plan.ID, record.Result.Message)
	return 1, nil
}
