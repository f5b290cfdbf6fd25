package client

import (
	"context"
	"slices"
	"sync"

	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/workspace"
	"github.com/sortie/sortie/internal/target"
)

// One target cannot see another's runs. So a client hands the end of an earlier run over to the
// later run's target, with the files that it needs: at the submit, or else while it follows the later run.

// linkOtherTargets hands over the earlier runs on other targets that have ended, and marks the rest as needed.
func (s *stager) linkOtherTargets(ctx context.Context, p *plan.Plan) error {
	for _, e := range p.After {
		if !e.IsElsewhere() {
			continue
		}
		found := s.checked.builtOn[e.ID()]
		if e.HadEnded {
			if err := found.handOver(ctx, s.connection, p, e); err != nil {
				return err
			}
			continue
		}

		source, err := found.connect()
		if err != nil {
			return err
		}
		if err := run.AddFollower(ctx, source.Store(), e, p.ID); err != nil {
			return err
		}
	}
	return nil
}

// handOver gives the run p, on another target, the settlement of this run, which has ended. It may be repeated.
func (r earlierRun) handOver(ctx context.Context, to target.Target, p *plan.Plan, e plan.Earlier) error {
	folder := run.Folder(p.ID)
	isSettled, err := store.Exists(ctx, to.Store(), folder.Settlement(e.Run))
	if err != nil || isSettled {
		return err
	}

	settled := run.Settle(e, r.view)
	if isOnTarget := len(r.view.Timeline) > 0; !isOnTarget {
		settled = run.Block(e, "is no longer on "+e.Target)
	}
	if settled.Blocked == nil && p.UsesFilesOf(e) {
		if err := r.settledAs(settled).copyNeededFiles(ctx, to, p, e); err != nil {
			return err
		}
	}
	return run.StoreSettlement(ctx, to.Store(), folder, e, settled)
}

// copyNeededFiles copies what the run p takes of this run's files, through this machine.
func (r *Run) copyNeededFiles(ctx context.Context, to target.Target, p *plan.Plan, e plan.Earlier) error {
	stored, err := r.Load(ctx)
	if err != nil {
		return err
	}
	produced, err := r.listFiles(ctx)
	if err != nil {
		return err
	}
	needed := workspace.Needed(p, e, produced.Listing)
	count, size := needed.Totals()
	r.client.reporter.Say("copying %s, %s, from %s to %s", text.Count(count, "file"), units.Size(size), e, p.Target.Name)

	folder := run.Folder(p.ID)
	copied, err := mirror.Copy(ctx, to.Store(), folder.EarlierCopies(e.Run), stored.Target.Store(), needed)
	if err != nil {
		return err
	}
	files := run.EarlierFiles{Listing: copied, IsFormatOne: stored.Plan.Workspace == ""}
	return store.PutJSON(ctx, to.Store(), folder.EarlierFiles(e.Run), files)
}

// relays follow the runs that a watch's runs wait for, where only a client can pass their ends on.
type relays struct {
	ctx    context.Context
	cancel context.CancelFunc
	runs   []*Run
	// started holds the pairs of a later and an earlier run that have a relay.
	started map[[2]string]bool
	running sync.WaitGroup
}

// newRelays returns those of a watch of some runs. None has started yet.
func newRelays(ctx context.Context, runs []*Run) *relays {
	all := &relays{runs: runs, started: map[[2]string]bool{}}
	all.ctx, all.cancel = context.WithCancel(ctx)
	return all
}

func (all *relays) stop() {
	all.cancel()
	all.running.Wait()
}

// startFor starts a relay for each run that the run of a view is waiting for. It is not safe for concurrent use.
func (all *relays) startFor(view run.View) {
	later := all.runs[slices.IndexFunc(all.runs, func(r *Run) bool { return r.ID() == view.ID })]
	for _, earlier := range view.MadeFrom {
		pair := [2]string{view.ID, earlier.ID}
		if !earlier.Awaited || all.started[pair] {
			continue
		}
		all.started[pair] = true
		all.running.Go(func() { later.relayUntilDone(all.ctx, earlier.ID) })
	}
}

// relayUntilDone tries a relay again and again, since the user counts on it. It warns once.
func (r *Run) relayUntilDone(ctx context.Context, ref string) {
	pause := reconnectPauses()
	hasWarned := false
	for {
		err := r.relay(ctx, ref)
		if err == nil || ctx.Err() != nil {
			return
		}
		if !hasWarned {
			hasWarned = true
			cause := problem.First(err)
			r.client.reporter.Warn(problem.Warnf(cause.ID, "run %s waits for run %s: %s; sortie keeps trying",
				r.ID(), ref, cause.Message).WithFix("%s", cause.Fix))
		}
		if pause.Wait(ctx) != nil {
			return
		}
	}
}

// relay follows an earlier run to its end, which relays whatever that one waits for in turn. It then hands it over.
func (r *Run) relay(ctx context.Context, ref string) error {
	connection, err := r.connect()
	if err != nil {
		return err
	}
	p, err := kinds.Runs(connection.Store()).Plan(ctx, r.ID())
	if err != nil {
		return err
	}
	at := slices.IndexFunc(p.After, func(e plan.Earlier) bool { return e.Run == ref })
	if at < 0 {
		return nil
	}
	e := p.After[at]

	earlier, err := r.client.FindRun(ctx, e.ID(), index.Scope{})
	if err != nil {
		if e.IsElsewhere() {
			return err
		}
		return nil // The target sees to it.
	}
	view, err := earlier.Watch(ctx, Watcher{Follow: true})
	if err != nil || !e.IsElsewhere() {
		return err
	}
	return earlierRun{Run: earlier, view: view}.handOver(ctx, connection, p, e)
}
