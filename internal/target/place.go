package target

import (
	"context"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// Several targets may share a root: clusters or hosts with one home folder, or zones with one bucket.
// Each would find the others' jobs absent, and must not take them for lost.

// owns reports whether a plan is for this target's kind and place.
func (s *Site) owns(p *plan.Plan) bool {
	isSamePlace := s.kind.PlaceOf(p.Target.Options) == s.kind.PlaceOf(s.config.Options)
	return kinds.IsOf(p.Target, s.kind) && isSamePlace
}

// checkPlace returns a problem.WrongHost unless this is the cluster or the host that a run belongs to.
func (s *Site) checkPlace(ctx context.Context, record *run.Record) error {
	if checker, ok := s.backend.(backend.PlaceChecker); ok {
		return checker.CheckPlace(ctx, record)
	}
	return nil
}

// withholdVerdicts keeps the ends that this scheduler reports from being taken for those of another's runs.
func (s *Site) withholdVerdicts(ctx context.Context, statuses map[run.Key]run.Status) error {
	for k, status := range statuses {
		if status.Phase != run.PhaseEnded && status.Phase != run.PhaseAbsent {
			continue
		}
		record, err := s.runs.Record(ctx, k.Run)
		if err != nil && !problem.Has(err, problem.RunNotFound) {
			// It may be another's. If the error lasts, whoever reads the run next reports it.
			statuses[k] = run.Status{Phase: run.PhaseUnknown}
		}
		if err != nil || record.Result != nil {
			continue
		}

		err = s.checkPlace(ctx, record)
		if problem.Has(err, problem.WrongHost) {
			warning := problem.First(err).Message + ", so its state comes from its own records"
			statuses[k] = run.Status{Phase: run.PhaseUnknown, Warning: warning}
		} else if err != nil {
			return err
		}
	}
	return nil
}
