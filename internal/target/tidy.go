package target

import (
	"context"
	"errors"
	"os"
	"strconv"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/workspace"
)

// tidyRuns removes the unchanged code of the runs that have ended, where their leaders did not live to.
func (s *Site) tidyRuns(ctx context.Context, w *sweep) error {
	var errs []error
	for id, r := range w.runs {
		if r.plan == nil || !r.ended {
			continue
		}
		// A run that was only just found lost may have processes that have yet to stop.
		result, err := os.Stat(s.root.Path(run.Folder(id).Result()))
		if err != nil || w.now.Sub(result.ModTime()) < w.olderThan {
			continue
		}
		folders, err := s.jobsOf(ctx, r.plan)
		errs = append(errs, err)
		for _, folder := range folders {
			removed, err := workspace.InPlace{Store: s.root, Root: folder.Root(), Plan: r.plan}.Tidy(ctx)
			files, bytes := removed.Totals()
			w.Files, w.Bytes = w.Files+files, w.Bytes+bytes
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// jobsOf returns the folders in which a run's job has worked: its own, or those of its trials.
func (s *Site) jobsOf(ctx context.Context, p *plan.Plan) ([]run.Folder, error) {
	if p.Sweep == nil {
		return []run.Folder{run.Folder(p.ID)}, nil
	}
	entries, err := store.Entries(ctx, s.store, run.Folder(p.ID).Trials())
	var folders []run.Folder
	for _, e := range entries {
		if n, _ := strconv.Atoi(e.Name); n > 0 {
			folders = append(folders, run.Folder(plan.TrialID(p.ID, n)))
		}
	}
	return folders, err
}
