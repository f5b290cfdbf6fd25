package target

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
)

// These are the agent's steps for a run that waits for earlier ones. The agent may die at any point,
// and the next one begins again at the first step. So each may be repeated until the request is sent.

// startWaitingRun waits for the earlier runs, and then queues the run or ends it.
func (a *agent) startWaitingRun(ctx context.Context) error {
	if !a.plan.Waits() {
		return nil
	}
	defer a.dropVariables(ctx)

	var watching sync.WaitGroup
	defer watching.Wait()
	defer a.stopWorking()

	if err := a.awaitLease(ctx); err != nil {
		return ignoreDone(err)
	}
	watching.Go(func() { a.stopWhenUnwanted(ctx) })
	return ignoreDone(runSteps(ctx,
		a.buildAhead,
		a.awaitEarlier,
		a.takeEarlierFiles,
		a.queuePatiently,
		a.releaseIfCancelled,
	))
}

// awaitLease returns once this agent is the one to start the run. It is done if another has started it.
func (a *agent) awaitLease(ctx context.Context) error {
	pause := backoff.Backoff{Min: time.Second, Max: leaseBeat}
	for {
		record, err := a.runs.Record(ctx, a.plan.ID)
		if problem.Has(err, problem.RunNotFound) || err == nil && !record.IsWaiting() {
			return errAgentDone
		}
		if err == nil && a.tryLease(ctx) == nil {
			a.record = record
			return nil
		}
		if pause.Wait(a.working) != nil {
			return errAgentDone
		}
	}
}

// stopWhenUnwanted ends the agent's work once the run is no longer this agent's to start.
func (a *agent) stopWhenUnwanted(ctx context.Context) {
	defer a.stopWorking()
	for backoff.Sleep(a.working, a.storage.readPace().Max) == nil {
		if isWanted, err := a.isWanted(ctx); err == nil && !isWanted {
			return
		}
	}
}

// isWanted reports whether the run is there, has not been cancelled or ended, and has no newer agent.
func (a *agent) isWanted(ctx context.Context) (bool, error) {
	hasPlan, planErr := store.Exists(ctx, a.store, a.folder.Plan())
	isCancelled, cancelErr := run.IsCancelled(ctx, a.store, a.folder)
	hasResult, resultErr := store.Exists(ctx, a.store, a.folder.Result())
	isReplaced, leaseErr := a.lease.isLost(ctx)
	if err := errors.Join(planErr, cancelErr, resultErr, leaseErr); err != nil {
		return false, err
	}
	action, _ := run.Decide(a.plan, nil, run.Facts{Occasion: run.Routine, Cancelled: isCancelled, Concluded: hasResult})
	return hasPlan && !isReplaced && action == run.Continue, nil
}

// confirmWanted comes before each step that a cancel or a newer agent must prevent. It does not go on in doubt.
func (a *agent) confirmWanted(ctx context.Context) error {
	var isWanted bool
	err := a.persist(func() (err error) {
		isWanted, err = a.isWanted(ctx)
		return err
	})
	if err != nil || !isWanted {
		return a.leave(ctx)
	}
	return nil
}

// persist repeats a call until it succeeds. It fails only if the agent's work is stopped.
func (a *agent) persist(call func() error) error {
	pause := backoff.Backoff{Min: time.Second, Max: time.Minute}
	for a.working.Err() == nil {
		if call() == nil {
			return nil
		}
		_ = pause.Wait(a.working)
	}
	return a.working.Err()
}

// leave ends a run that has been cancelled. Any other stays as it is, since a TERM may only mean that the host restarts.
func (a *agent) leave(ctx context.Context) error {
	if a.goesOn(ctx) {
		return errAgentDone
	}
	return a.end(ctx, cancelledOutcome())
}

// buildAhead builds the image and the environment at once, so that a fault in them shows long before the wait is over.
func (a *agent) buildAhead(ctx context.Context) error {
	if !a.plan.BuildsAhead() || provision.InPlace(ctx, a.root, a.plan) {
		return nil
	}
	// By this claim a build that the site kills ends the run, and is not begun again and again.
	if release, err := cache.Hold(ctx, a.root, a.folder.Builder()); err == nil {
		defer release()
	}

	const beforeFirstAttempt, noGrace = 0, 0
	err := provision.Ensure(a.working, a.root, a.host.JobEnv, a.plan, beforeFirstAttempt)
	process.StopAll(noGrace) // A build may have left processes behind.
	switch {
	case a.working.Err() != nil:
		return a.leave(ctx)
	case err != nil:
		return a.end(ctx, provision.Outcome(err))
	}
	return nil
}

// awaitEarlier returns once every earlier run is settled, and ends the run as soon as one blocks it.
func (a *agent) awaitEarlier(ctx context.Context) error {
	var settling sync.WaitGroup
	defer settling.Wait()
	waiting, stopWaiting := context.WithCancel(a.working)
	defer stopWaiting()

	news := make(chan struct{}, len(a.plan.After))
	awaited := a.record.Awaited()
	settling.Go(func() {
		onSettled := func() {
			select {
			case news <- struct{}{}:
			default:
			}
		}
		pause := backoff.Backoff{Min: time.Second, Max: time.Minute}
		for a.settleEarlier(waiting, a.plan, awaited, Query{Follow: true}, onSettled) != nil {
			if pause.Wait(waiting) != nil {
				return
			}
		}
	})

	// The folder is read even without news, since a client settles the runs on other targets.
	for {
		_ = a.record.RefreshEarlier(ctx, a.store) // What it has missed is read next time.
		if blocked := a.record.Blocked(); blocked != nil {
			return a.end(ctx, *blocked)
		}
		if len(a.record.Awaited()) == 0 {
			return nil
		}
		select {
		case <-news:
		case <-time.After(a.storage.readPace().Max):
		case <-a.working.Done():
			return a.leave(ctx)
		}
	}
}

// copyTries bounds the tries at taking the files, since a full disk does not mend itself.
const copyTries = 3

// takeEarlierFiles does nothing once the request may have been sent, since the job may then be at work on them.
func (a *agent) takeEarlierFiles(ctx context.Context) error {
	err := a.persist(func() (err error) {
		a.mayBeQueued, err = store.Exists(ctx, a.store, a.folder.Sending())
		return err
	})
	if err != nil {
		return a.leave(ctx)
	}
	if a.mayBeQueued {
		return nil
	}

	pause := backoff.Backoff{Min: 2 * time.Second, Max: time.Minute}
	for try := 1; ; try++ {
		if err := a.confirmWanted(ctx); err != nil {
			return err
		}
		err := a.takeFiles(a.working, a.record)
		if err == nil && a.plan.BuildsAhead() {
			err = provision.AddRunInputs(ctx, a.root, a.plan)
		}
		switch {
		case err == nil:
			return nil
		case a.working.Err() != nil:
			return a.leave(ctx)
		case try == copyTries || problem.Has(err, problem.FileNotFound):
			return a.end(ctx, notStarted(err))
		}
		_ = pause.Wait(a.working) // If it is cut short, the next try is not made.
	}
}

// queuePatience is how long a platform that does not answer is tried. Nobody is there to submit the run again.
const queuePatience = 6 * time.Hour

// queuePatiently sends the request. The mark comes first, so that the next agent looks for the job before it sends another.
func (a *agent) queuePatiently(ctx context.Context) error {
	if a.persist(func() error { return store.GetJSON(ctx, a.store, a.folder.Deferred(), &a.request) }) != nil {
		return a.leave(ctx)
	}
	if a.persist(func() error { return a.markSending(ctx) }) != nil {
		return a.leave(ctx)
	}
	a.dropCopies(ctx, a.plan)

	deadline := time.Now().Add(queuePatience)
	pause := backoff.Backoff{Min: 5 * time.Second, Max: 5 * time.Minute}
	for {
		if err := a.confirmWanted(ctx); err != nil {
			return err
		}
		err := a.launchAgain(ctx)
		if err == nil {
			return nil
		}
		if !mayPass(err) || time.Now().After(deadline) {
			// Should a job arrive all the same, its leader finds the result and leaves.
			return a.end(ctx, notStarted(err))
		}
		_ = pause.Wait(a.working) // If it is cut short, the next try is not made.
	}
}

func (a *agent) markSending(ctx context.Context) error {
	if err := a.store.Create(ctx, a.folder.Sending(), nil); !errors.Is(err, fs.ErrExist) {
		return err
	}
	a.mayBeQueued = true
	return nil
}

// launchAgain is a launch that may follow others. It first makes sure whether those have left
// a job, since a launch that is in doubt of that cannot tell a refusal from a lost reply.
func (a *agent) launchAgain(ctx context.Context) error {
	l := launch{Site: a.Site, request: a.request}
	if a.mayBeQueued {
		native, err := l.findJob(ctx)
		l.mayBeQueued = native != "" || err != nil
	}
	_, err := l.run(ctx)
	a.mayBeQueued = true
	return err
}

// mayPass reports whether a launch has failed only because the platform did not answer.
func mayPass(err error) bool {
	return errors.Is(err, backend.ErrUnknownOutcome) ||
		problem.Has(err, problem.SchedulerUnreachable) ||
		problem.Has(err, problem.CloudUnavailable)
}

// notStarted returns the outcome of a run that could not be queued after its wait.
func notStarted(cause error) run.Outcome {
	p := problem.First(cause)
	return run.Imposed(run.ReasonSetupFailed, "%s", strings.TrimRight(p.Message, ".")).With(p.Fix)
}

// dropVariables deletes the user's variables once no agent can need them.
func (a *agent) dropVariables(ctx context.Context) {
	if !a.plan.Target.Traits.IsLocal {
		return
	}
	if record, err := a.runs.Record(ctx, a.plan.ID); err == nil && !record.IsWaiting() {
		_ = a.store.Delete(ctx, a.folder.Variables()) // Whoever sees the run's end tries again.
	}
}
