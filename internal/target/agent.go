package target

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
)

// An agent is a process that looks after a run while no client does. The run's plan picks its steps.
//
// On a host it builds. Compute nodes often have no internet, and a GPU should not wait for pip,
// so the agent gets the run's supplies first and only then queues the job. Users know it as the builder.
//
// In the cloud it keeps the run's machines: it replaces those that are lost, and
// deletes them all at the end. Users know it as the keeper.
//
// In either place it starts a run that waits for earlier ones, which is in agentwait.go. On a host it
// then stays to send the run's notice, which is in notify.go.
type agent struct {
	*Site
	plan   *plan.Plan
	key    run.Key
	folder run.Folder

	// stopped ends when the agent is told to stop. working, which is for all that leads up to the queue, also ends
	// when the run is cancelled. What must be recorded even then uses the context that each step is given.
	stopped     context.Context
	working     context.Context
	stopWorking context.CancelFunc

	request backend.Request
	// releaseClaim is set while the agent holds the builder's claim, and lease while it holds the run's lease.
	releaseClaim func()
	lease        *lease

	// record is that of a run that waits. mayBeQueued is set once any agent may have sent its request.
	record      *run.Record
	mayBeQueued bool
}

// errAgentDone is how a step says that nothing is left for the agent to do.
var errAgentDone = errors.New("the agent is done")

// ignoreDone lets the steps go on that follow a group of them.
func ignoreDone(err error) error {
	if errors.Is(err, errAgentDone) {
		return nil
	}
	return err
}

// startAgent returns once the run has an agent, which will send the request.
func (s *Site) startAgent(ctx context.Context, request backend.Request) error {
	folder := run.Folder(request.Key.Run)
	if err := store.PutJSON(ctx, s.store, folder.Request(), request); err != nil {
		return err
	}
	return s.detachAgent(ctx, *s.host, folder, folder.Builder())
}

// detachProcess starts a run's agent on this host, and returns once there is a claim at a key.
func (s *Site) detachProcess(ctx context.Context, host backend.Host, folder run.Folder, claim string) error {
	args := []string{
		"agent",
		"--root", string(s.root),
		"--run", string(folder),
		"--over-ssh=" + strconv.FormatBool(s.overSSH),
	}
	return host.Detach(ctx, s.root, run.Key{Run: string(folder)}, "agent", args, func() error {
		_, err := store.Read(ctx, s.store, claim)
		return err
	})
}

// RunAgent looks after a run until its steps are done, or stopped ends.
func (s *Site) RunAgent(stopped context.Context, p *plan.Plan) error {
	a := s.newAgent(stopped, p)
	if p.Target.Traits.HasHost() || p.BuildsAhead() {
		return a.run(a.requireLease, a.buildAndQueue, a.startWaitingRun, a.notifyAtEnd)
	}
	return a.run(a.preferLease, a.checkRights, a.startWaitingRun, a.releaseLease, a.keepMachines)
}

func (s *Site) newAgent(stopped context.Context, p *plan.Plan) *agent {
	a := &agent{Site: s, plan: p, key: run.Key{Run: p.ID}, folder: run.Folder(p.ID), stopped: stopped}
	a.working, a.stopWorking = context.WithCancel(stopped)
	return a
}

func (a *agent) run(steps ...func(context.Context) error) error {
	ctx := context.WithoutCancel(a.stopped)
	defer a.stopWorking()
	err := runSteps(ctx, steps...)
	return errors.Join(ignoreDone(err), a.releaseLease(ctx))
}

// tryLease returns fs.ErrExist if another agent has the run's lease.
func (a *agent) tryLease(ctx context.Context) (err error) {
	if a.lease == nil {
		a.lease, err = a.takeLease(ctx, a.folder)
	}
	return err
}

// requireLease makes this the only agent of a run that waits or notifies. Any other exits.
func (a *agent) requireLease(ctx context.Context) error {
	if !a.plan.Waits() && !a.plan.Notifies() {
		return nil
	}
	err := a.tryLease(ctx)
	if errors.Is(err, fs.ErrExist) {
		return errAgentDone
	}
	return err
}

// preferLease takes a waiting run's lease before its submit returns, so that a client which then follows the run does not.
func (a *agent) preferLease(ctx context.Context) error {
	if a.plan.Waits() {
		_ = a.tryLease(ctx) // startWaitingRun tries again.
	}
	return nil
}

func (a *agent) releaseLease(ctx context.Context) error {
	if a.lease != nil {
		a.lease.release(ctx)
		a.lease = nil
	}
	return nil
}

// buildAndQueue starts a run that needs supplies, and waits for nothing.
func (a *agent) buildAndQueue(ctx context.Context) error {
	if !a.plan.BuildsAhead() || a.plan.Waits() {
		return nil
	}
	err := runSteps(ctx, a.claim, a.stopOnCancel, a.provision, a.queue, a.releaseIfCancelled)
	a.stopWorking()
	if a.releaseClaim != nil {
		a.releaseClaim()
	}
	if a.plan.Notifies() && errors.Is(err, backend.ErrUnknownOutcome) {
		return nil // The notice is owed either way.
	}
	return ignoreDone(err)
}

// claim makes this the run's only builder. One that a repeated submit has started loses.
func (a *agent) claim(ctx context.Context) error {
	// The submit may have ended the run, which then needs an agent only for its notice.
	if hasEnded, _ := store.Exists(ctx, a.store, a.folder.Result()); hasEnded {
		return errAgentDone
	}
	release, err := cache.Hold(ctx, a.root, a.folder.Builder())
	if errors.Is(err, fs.ErrExist) {
		return errAgentDone
	}
	a.releaseClaim = release
	return err
}

// stopOnCancel looks for a cancel in the background. It may come
// through another login node, from which no signal reaches here.
func (a *agent) stopOnCancel(ctx context.Context) error {
	go func() {
		defer a.stopWorking()
		for a.goesOn(ctx) {
			if backoff.Sleep(a.working, time.Second) != nil {
				return
			}
		}
	}()
	return nil
}

// goesOn reports whether the run is still wanted. If the store cannot say, it is, and the leader will ask again.
func (a *agent) goesOn(ctx context.Context) bool {
	cancelled, _ := run.IsCancelled(ctx, a.store, a.folder)
	action, _ := run.Decide(a.plan, nil, run.Facts{Occasion: run.Routine, Cancelled: cancelled})
	return action == run.Continue
}

// provision gets the run's image, environment and inputs ready.
func (a *agent) provision(ctx context.Context) error {
	if err := store.GetJSON(ctx, a.store, a.folder.Request(), &a.request); err != nil {
		return a.fail(ctx, err)
	}
	const beforeFirstAttempt, noGrace = 0, 0
	err := provision.Ensure(a.working, a.root, a.host.JobEnv, a.plan, beforeFirstAttempt)
	process.StopAll(noGrace) // A build may have left processes behind.
	if err != nil {
		return a.fail(ctx, err)
	}
	return nil
}

func (a *agent) queue(ctx context.Context) error {
	if a.working.Err() != nil || !a.goesOn(ctx) {
		return a.end(ctx, cancelledOutcome())
	}
	_, err := launch{Site: a.Site, request: a.request}.run(ctx)
	if err != nil && !errors.Is(err, backend.ErrUnknownOutcome) {
		return a.fail(ctx, err)
	}
	// After an unknown outcome, whoever looks at the run next finds out.
	return err
}

// releaseIfCancelled catches a cancel that came while the job was being queued, and so found no job to stop.
func (a *agent) releaseIfCancelled(ctx context.Context) error {
	if a.goesOn(ctx) {
		return nil
	}
	return a.backend.Release(ctx, a.key)
}

// fail ends a run that was never queued. If the work was stopped, the error is only a consequence of that.
func (a *agent) fail(ctx context.Context, cause error) error {
	if a.working.Err() != nil {
		return a.end(ctx, cancelledOutcome())
	}
	return a.end(ctx, provision.Outcome(cause))
}

func (a *agent) end(ctx context.Context, outcome run.Outcome) error {
	if err := a.concludeAndNotify(ctx, a.plan, outcome); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return errAgentDone
}

// checkRights shows the submit, which is waiting for that, whether the run's machines could delete themselves.
func (a *agent) checkRights(context.Context) error {
	if a.fleet == nil {
		return nil
	}
	isProven, err := a.fleet.CheckRights(a.stopped, a.plan, a.key)
	switch {
	case a.stopped.Err() != nil: // Its own machine is being deleted.
		return errAgentDone
	case err != nil:
		return err
	case !isProven:
		return errAgentDone
	}
	return nil
}

// keepMachines watches the run, which replaces lost machines, and releases them once it has ended.
// Nobody else may be there to do so, so it gives up only when its own machine is being deleted.
func (a *agent) keepMachines(context.Context) error {
	pause := backoff.Backoff{Min: time.Second, Max: 30 * time.Second}
	for {
		if a.watchToEnd(a.stopped) && a.backend.Release(a.stopped, a.key) == nil {
			return nil
		}
		if pause.Wait(a.stopped) != nil {
			return errAgentDone
		}
	}
}

// watchToEnd reports whether the run has ended or been removed. Otherwise the watch has failed.
func (a *agent) watchToEnd(ctx context.Context) bool {
	for update, err := range a.Watch(ctx, Query{Runs: []string{a.plan.ID}, Follow: true}) {
		if err != nil {
			return false
		}
		if update.View != nil {
			a.notifyOfStall(ctx, a.plan, *update.View)
		}
		isFinal := update.View != nil && update.View.State.Final()
		isRemoved := update.Problem != nil && update.Problem.ID == problem.RunNotFound
		action, _ := run.Decide(a.plan, nil, run.Facts{Occasion: run.Routine, Concluded: isFinal || isRemoved})
		if action == run.AlreadyEnded {
			return true
		}
	}
	return false
}
