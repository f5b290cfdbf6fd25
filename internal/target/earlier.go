package target

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/workspace"
)

// A run that builds on earlier ones first settles each of them, and then takes their files.
// Its submit does both if they have all ended. Otherwise its agent does.

// settleEarlier settles some earlier runs as they end. With a query that follows, it returns once all have.
// It calls onSettled after each.
func (s *Site) settleEarlier(ctx context.Context, p *plan.Plan, awaited []plan.Earlier, q Query, onSettled func()) error {
	awaited = slices.DeleteFunc(slices.Clone(awaited), plan.Earlier.IsElsewhere)
	for _, e := range awaited {
		q.Runs = append(q.Runs, e.ID())
	}
	slices.Sort(q.Runs)

	for update, err := range s.Watch(ctx, q) {
		if err != nil {
			return err
		}
		for _, e := range awaited {
			settled, hasEnded := settlementOf(e, update)
			if !hasEnded {
				continue
			}
			if err := s.storeSettlement(ctx, p, e, settled); err != nil {
				return err
			}
			onSettled()
		}
		if update.Unreadable != "" && update.Problem.ID != problem.RunNotFound {
			return *update.Problem
		}
	}
	return nil
}

// settlementOf returns what an update means for an earlier run, and whether it tells of that run's end.
func settlementOf(e plan.Earlier, update Update) (run.Settlement, bool) {
	if view := update.View; view != nil && view.ID == e.ID() && view.State.Final() {
		return run.Settle(e, *view), true
	}
	if update.Unreadable == e.ID() && update.Problem.ID == problem.RunNotFound {
		return run.Block(e, "is no longer on the target"), true
	}
	return run.Settlement{}, false
}

// storeSettlement records the end of an earlier run on this target, with a list of the files that are taken from it.
func (s *Site) storeSettlement(ctx context.Context, p *plan.Plan, e plan.Earlier, settled run.Settlement) error {
	folder := run.Folder(p.ID)
	if settled.Blocked != nil || !p.UsesFilesOf(e) {
		return run.StoreSettlement(ctx, s.store, folder, e, settled)
	}

	record, err := s.runs.Record(ctx, settled.Run)
	if err != nil {
		return err
	}
	settled.InPlace = !p.Target.Traits.DiskDiesWithRun && !isFormatOne(record.Plan)
	if s.needsListing(p, e, settled) {
		produced, err := s.storage.files(ctx, record)
		if err != nil {
			return err
		}
		files := run.EarlierFiles{Listing: workspace.Needed(p, e, produced.Listing), IsFormatOne: isFormatOne(record.Plan)}
		if err := store.PutJSON(ctx, s.store, folder.EarlierFiles(e.Run), files); err != nil {
			return err
		}
	}
	return run.StoreSettlement(ctx, s.store, folder, e, settled)
}

// needsListing reports whether an earlier run's files must be listed. Inputs that this host can see in place need not be.
func (s *Site) needsListing(p *plan.Plan, e plan.Earlier, settled run.Settlement) bool {
	return p.From == e.Run || !settled.InPlace || s.isBucket()
}

// takeFiles gives a run the files of its earlier runs, which are all settled. It may be repeated until the job is queued.
func (s *Site) takeFiles(ctx context.Context, record *run.Record) error {
	p := record.Plan
	for _, e := range p.After {
		if !p.UsesFilesOf(e) {
			continue
		}
		settled := *record.Settled[e.Run]
		var files run.EarlierFiles
		if s.needsListing(p, e, settled) {
			if err := store.GetJSON(ctx, s.store, record.Folder().EarlierFiles(e.Run), &files); err != nil {
				return err
			}
		}

		for _, in := range p.InputsFrom(e) {
			if !s.hasInput(settled, files, in) {
				return missingInput(in, settled)
			}
		}
		if p.From != e.Run {
			continue
		}
		if err := s.copyFrom(ctx, p, files); err != nil {
			return fmt.Errorf("copying the files of %s: %w", e, err)
		}
	}
	return nil
}

// copyFrom makes copies of an earlier run's files the ones that a run starts with.
func (s *Site) copyFrom(ctx context.Context, p *plan.Plan, files run.EarlierFiles) error {
	inherited := workspace.Inherit(p, files.Listing, files.IsFormatOne)
	inherited, err := workspace.WithoutOldScripts(ctx, s.store, p, inherited)
	if err != nil || len(inherited.Entries) == 0 {
		return err
	}
	return s.storage.inherit(ctx, p, inherited)
}

// hasInput reports whether an earlier run has what an input names. Package provision gets that ready.
func (s *Site) hasInput(settled run.Settlement, files run.EarlierFiles, in plan.Input) bool {
	if !settled.InPlace || s.isBucket() {
		return workspace.HasSource(files.Listing, in.Data)
	}
	_, err := os.Stat(workspace.SourceIn(s.root.Path(run.Folder(settled.Run).Root()), in.Data))
	return !errors.Is(err, fs.ErrNotExist)
}

func missingInput(in plan.Input, settled run.Settlement) error {
	missing := "files"
	if in.Path != "" {
		missing = text.Printable(string(in.Path))
	}
	return problem.Errorf(problem.FileNotFound, "the input %s: run %s has made no %s", in.Name, settled.Run, missing).
		WithFix("name a path below its working folder, or outputs/...; `sortie files %s` lists them", settled.Run)
}

// dropCopies deletes the content that came from other targets, unless an input has yet to be made of it.
// What stays only takes space, until the run is removed.
func (s *Site) dropCopies(ctx context.Context, p *plan.Plan) {
	for _, e := range p.After {
		if e.IsElsewhere() && len(p.InputsFrom(e)) == 0 {
			_ = s.store.Delete(ctx, run.Folder(p.ID).EarlierCopies(e.Run))
		}
	}
}
