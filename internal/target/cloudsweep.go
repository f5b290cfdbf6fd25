package target

import (
	"context"
	"errors"
	"path"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/input"
)

// Strays warns of each machine that has outlived its run: of one run, or of any for "".
func (s *Site) Strays(ctx context.Context, id string) (problems problem.List, err error) {
	fleet, ok := s.backend.(backend.Fleet)
	if !ok {
		return nil, nil
	}
	strays, err := fleet.Strays(ctx)
	for _, m := range strays {
		if id == "" || m.Run == id {
			problems.Add(problem.Warnf(problem.MachineLeft, "run %s has ended, and %s is still there and may be billed", m.Run, m.Description).WithFix("`sortie gc --on %s` deletes it", s.config.Name))
		}
	}
	return problems, err
}

// keep watches over a run's machines until it has ended and they are gone.
// First it shows the submit, which is waiting for that, whether they could delete themselves.
func (s *Site) keep(ctx context.Context, id string) error {
	if fleet, ok := s.backend.(backend.Fleet); ok {
		p, err := s.runs.Plan(ctx, id)
		if err != nil {
			return err
		}
		proven, err := fleet.Prove(ctx, p, run.Key{Run: id})
		if ctx.Err() != nil { // its own machine is being deleted
			return nil
		}
		if err != nil || !proven {
			return err
		}
	}
	for pause := (backoff.Backoff{Min: time.Second, Max: 30 * time.Second}); ; {
		for update, err := range s.Watch(ctx, Query{Runs: []string{id}, Follow: true}) {
			over := err == nil && (update.View != nil && update.View.State.Final() || update.Problem != nil && update.Problem.ID == problem.RunNotFound)
			if over && s.Release(ctx, id) == nil {
				return nil
			}
		}
		if pause.Wait(ctx) != nil { // its own machine is being deleted
			return nil
		}
	}
}

// sweepLeftovers frees what the backend keeps for runs that have since been removed.
func (s *Site) sweepLeftovers(ctx context.Context, w *sweep) error {
	hoarder, ok := s.backend.(backend.Hoarder)
	if !ok {
		return nil
	}
	var plans []*plan.Plan
	for _, r := range w.runs {
		if r.plan != nil {
			plans = append(plans, r.plan)
		}
	}
	leftovers, err := hoarder.Leftovers(ctx, plans)
	if err != nil {
		return err
	}
	for _, leftover := range leftovers {
		if w.now.Sub(leftover.Modified) < w.olderThan {
			w.TooNew += leftover.Size
			continue
		}
		if err := leftover.Delete(ctx); err != nil {
			return err
		}
		w.Files++
		w.Bytes += leftover.Size
	}
	return nil
}

// sweepBucket frees the environments and inputs that no run names, and the parts of uploads that were cut off.
func (s *Site) sweepBucket(ctx context.Context, w *sweep) error {
	var trees []string
	for _, r := range w.runs {
		if r.plan != nil {
			trees = append(trees, r.plan.Trees()...)
		}
	}
	needed, err := blobsOf(ctx, s.store, trees)
	if err != nil {
		return err
	}
	isSending := w.isSending(ctx, s.store)
	for folder, age := range map[string]time.Duration{
		cache.Environments: w.olderThan, input.BlobDir: w.olderThan, input.ManifestDir: w.olderThan, store.PartDir: max(w.olderThan, abandonedAfter),
	} {
		// An entry is a value, or a folder of them.
		entries := map[string]store.Entry{}
		for e, err := range s.store.(store.Bucket).Walk(ctx, folder, "") {
			if err != nil {
				return err
			}
			name, _, _ := strings.Cut(e.Name, "/")
			needed[name] = needed[name] || path.Dir(e.Name) == name+"/users" && w.runs[path.Base(e.Name)].IsDir
			if e.Size += entries[name].Size; entries[name].Modified.After(e.Modified) {
				e.Modified = entries[name].Modified
			}
			entries[name] = e
		}
		for name, e := range entries {
			switch {
			case needed[name] || !hashName().MatchString(name) && !randomName().MatchString(name):
			case w.now.Sub(e.Modified) < age, isSending && (folder == input.BlobDir || folder == input.ManifestDir):
				w.TooNew += e.Size
			default:
				w.Files, w.Bytes = w.Files+1, w.Bytes+e.Size
				err = errors.Join(err, s.store.Delete(ctx, folder+"/"+name))
			}
		}
	}
	return err
}
