package target

import (
	"context"
	"fmt"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/secret"
)

// A run that waits, or that owes a notice, needs an agent. Whoever watches it sees to it that it has one.
// On a host any look starts a new agent in place of a dead one. Elsewhere, a watch that follows the run is its agent.

// attendInterval is how often a watch asks whether a run's agent lives.
const attendInterval = 30 * time.Second

// StartsAgent reports whether a run with this plan has an agent that goes on with no client.
func (s *Site) StartsAgent(p *plan.Plan) bool {
	if starter, ok := s.backend.(backend.AgentStarter); ok {
		return starter.StartsAgent(p)
	}
	return s.config.Traits.HasHost()
}

// attend gives a run an agent if it needs one. It returns what the user should know of that, and of its notice.
func (w *watch) attend(ctx context.Context, r *watched, state run.State) (warnings []string) {
	p := r.record.Plan
	if !p.Waits() && !p.Notifies() {
		return nil
	}
	if state.Final() || time.Now().After(r.nextAttended) {
		r.nextAttended = time.Now().Add(attendInterval)
		r.agentWarning = w.ensureAgent(ctx, r.record, state)
	}
	if r.agentWarning != "" {
		warnings = append(warnings, r.agentWarning)
	}
	if !state.Final() {
		return warnings
	}

	if p.Waits() && p.Target.Traits.IsLocal {
		_ = w.store.Delete(ctx, r.record.Folder().Variables()) // The next look tries again.
	}
	if said, err := store.Read(ctx, w.store, r.record.Folder().NoticeError()); err == nil {
		warnings = append(warnings, "its notice was not sent: "+string(said))
	}
	return warnings
}

// ensureAgent returns a warning if the run needs an agent, and is left without one.
func (w *watch) ensureAgent(ctx context.Context, record *run.Record, state run.State) string {
	isWaiting := record.IsWaiting() && !state.Final()
	if !isWaiting && !w.owesNotice(ctx, record, state) {
		return ""
	}
	latest, err := w.readLease(ctx, record.Folder())
	if err != nil || latest.isHeld {
		return "" // After an error it is asked again later.
	}

	switch {
	case w.config.Traits.HasHost():
		if err := w.restartAgent(ctx, record, latest); err != nil {
			return fmt.Sprintf("its agent has stopped, and no other was started: %v", err)
		}
	case w.query.Follow:
		w.actAsAgent(ctx, record.Plan)
	case latest.number > 0 && !record.Plan.NeedsClient:
		return "its agent has stopped, so it starts only while `sortie wait` runs"
	}
	return ""
}

// owesNotice reports whether a run on a host is past its submit, and its end is yet to be told.
func (w *watch) owesNotice(ctx context.Context, record *run.Record, state run.State) bool {
	isPastSubmit := record.Key().Native != "" || state.Final()
	if !record.Plan.Notifies() || !w.config.Traits.HasHost() || !isPastSubmit {
		return false
	}
	isOwed, _ := store.Exists(ctx, w.store, record.Folder().Webhook()) // After an error it is asked again later.
	return isOwed
}

// restartAgent starts an agent on this host, unless the run belongs to another that shares its files.
func (s *Site) restartAgent(ctx context.Context, record *run.Record, latest leaseState) error {
	if err := s.checkPlace(ctx, record); err != nil {
		return err
	}
	jobRunsOnAgentsHost := record.IsWaiting() && !s.config.Traits.HasLoginNode
	if was := latest.holder.Host; jobRunsOnAgentsHost && was != "" && was != thisHost() {
		return problem.Errorf(problem.WrongHost, "it was submitted on %s, and this is %s; look at it from there", was, thisHost())
	}

	host := *s.host
	host.Stdin = nil
	variables, err := secret.Read(ctx, s.store, record.Folder().Variables())
	if err != nil {
		return err
	}
	if variables != nil {
		host.Env = shell.Environ{}
		for name, value := range variables {
			host.Env[name] = string(value)
		}
	}
	return s.detachAgent(ctx, host, record.Folder(), leaseKey(record.Folder(), latest.number+1))
}

// actAsAgent starts a waiting run from this process, for as long as the watch lasts.
func (w *watch) actAsAgent(ctx context.Context, p *plan.Plan) {
	if _, isAttended := w.attended.LoadOrStore(p.ID, nil); isAttended {
		return
	}
	w.agents.Go(func() {
		defer w.attended.Delete(p.ID)
		a := w.newAgent(ctx, p)
		_ = a.run(a.startWaitingRun) // What ends the run is in its result. After any other error, the watch tries again.
	})
}
