package sweep

import (
	"context"

	"github.com/sortie/sortie/internal/run"
)

// ExitCode returns that of the first of this worker's trials that has failed, or 0. It is called after Run.
// A scheduler then counts the worker's job as failed, and tells whoever has asked to be told.
func (w *Worker) ExitCode(ctx context.Context) int {
	if w.record == nil { // The job was a duplicate, and has run nothing.
		return 0
	}
	for _, t := range w.record.Trials {
		if t.Worker != w.Worker || t.State != run.Failed && t.State != run.Lost {
			continue
		}
		record, err := run.Read(ctx, w.Store, w.Plan.Trial(t.Number, t.Values).ID)
		if err != nil || record.Result == nil || record.Result.ExitCode == 0 {
			return run.ExitSortie
		}
		return record.Result.ExitCode
	}
	return 0
}
