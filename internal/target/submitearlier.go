package target

import (
	"context"
	"errors"
	"io/fs"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/secret"
)

// These are the steps of a submit for a run that builds on earlier ones.

// followEarlier leaves the marks by which `rm` knows that the earlier runs are needed.
func (s *submit) followEarlier(ctx context.Context) error {
	for _, e := range s.Plan.After {
		if e.IsElsewhere() { // The client has seen to it.
			continue
		}
		if _, err := s.runs.Plan(ctx, e.ID()); err != nil {
			return err
		}
		if err := run.AddFollower(ctx, s.store, e, s.Plan.ID); err != nil {
			return err
		}
	}
	return nil
}

// takeFromEnded does at once what an agent would, if no earlier run is left to wait for.
// It comes before the plan, so that such a run with a plan has all of its files.
func (s *submit) takeFromEnded(ctx context.Context) error {
	p := s.Plan
	if len(p.After) == 0 || p.Waits() {
		return nil
	}
	if err := s.settleEarlier(ctx, p, p.After, Query{}, func() {}); err != nil {
		return err
	}

	record := &run.Record{Plan: p}
	if err := record.RefreshEarlier(ctx, s.store); err != nil || record.Blocked() != nil {
		return err
	}
	if awaited := record.Awaited(); len(awaited) > 0 {
		return problem.Errorf(problem.RunActive, "%s had ended, and the target does not say so now", awaited[0]).
			WithFix("see `sortie status %s`, and submit again", awaited[0].ID())
	}
	if err := s.takeFiles(ctx, record); err != nil {
		return err
	}
	s.dropCopies(ctx, p)
	return nil
}

// endIfBlocked ends the run if an earlier one has not succeeded, and reports whether it has.
// The run stays, so that the runs which are submitted next cannot take an older one of its name for it.
func (s *submit) endIfBlocked(ctx context.Context) (bool, error) {
	record := &run.Record{Plan: s.Plan}
	if err := record.RefreshEarlier(ctx, s.store); err != nil {
		return false, err
	}
	blocked := record.Blocked()
	if blocked == nil {
		return false, nil
	}
	if err := s.concludeAndNotify(ctx, s.Plan, *blocked); !errors.Is(err, fs.ErrExist) {
		return true, err
	}
	return true, nil
}

// deferStart leaves a run that must wait to its agent. Where it can have none, that is a client which follows it.
func (s *submit) deferStart(ctx context.Context) error {
	request := s.Request
	if s.service != nil {
		var err error
		if request, err = s.finalRequest(); err != nil {
			return err
		}
	}
	if err := s.keepVariables(ctx); err != nil {
		return err
	}
	if err := store.PutJSON(ctx, s.store, s.folder.Deferred(), request); err != nil {
		return err
	}

	var err error
	if s.config.Traits.HasHost() {
		err = s.detachAgent(ctx, *s.host, s.folder, leaseKey(s.folder, 1))
	} else if s.StartsAgent(s.Plan) {
		err = s.backend.(backend.AgentStarter).StartAgent(ctx, request)
	}
	return err
}

// keepVariables stores the variables that a local job starts from. An agent that another
// command starts after a restart would otherwise give the job that command's.
func (s *submit) keepVariables(ctx context.Context) error {
	if !s.config.Traits.IsLocal {
		return nil
	}
	values := secret.Values{}
	for name, value := range s.host.Env {
		values[name] = text.Raw(value)
	}
	return values.Write(ctx, s.store, s.folder.Variables())
}
