package target

import (
	"context"
	"fmt"
	"path"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// checkPlace returns an error unless this is the cluster or the host that a run belongs to. Several
// may share one home folder, and each would find the others' jobs absent and take them for lost.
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
		if err != nil || record.Result != nil {
			continue // Whoever reads it next says why.
		}
		switch err := s.checkPlace(ctx, record); {
		case problem.Has(err, problem.WrongHost):
			statuses[k] = run.Status{Phase: run.PhaseUnknown, Warning: fmt.Sprintf("%s, so its state comes from its own records", problem.First(err).Message)}
		case err != nil:
			return err
		}
	}
	return nil
}

// submittersTime returns the time by the clock of the host that submitted a run, where its fate hangs on how long ago that was.
// The store's clock measures the interval, since the two hosts' may be far apart.
func (s *Site) submittersTime(ctx context.Context, record *run.Record, status run.Status) time.Time {
	if record.Result != nil || record.Intent == nil || status.Phase != run.PhaseAbsent || record.Key().Native != "" {
		return time.Now()
	}
	intent := record.Folder().Intent()
	entries, _ := store.Entries(ctx, s.store, path.Dir(intent))
	for _, e := range entries {
		if e.Name == path.Base(intent) {
			return record.Intent.Time.Add(s.storeTime(ctx).Sub(e.Modified))
		}
	}
	return record.Intent.Time // It is judged at the next look.
}
