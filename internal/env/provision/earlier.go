package provision

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/store/workspace"
)

// locateInRun returns the path of an input that an earlier run has made. It is "" while that run is awaited.
func (b *builder) locateInRun(ctx context.Context, name string, data plan.Data) (string, error) {
	if shared, isFolder := b.store.(dir.Store); isFolder {
		return findInRun(ctx, shared, b.plan, name, data)
	}

	key := run.Folder(b.plan.ID).EarlierFiles(data.Run)
	var files run.EarlierFiles
	if err := store.GetJSON(ctx, b.store, key, &files); err != nil {
		return "", err
	}
	folder, err := b.get(ctx, cache.Recipe{
		Kind:  cache.Inputs,
		Key:   cache.Key(key, data.Path),
		Name:  name,
		Quiet: true,
		Build: func(into string) error {
			b.say("downloading %s from run %s", name, data.Run)
			needed := workspace.OfInputs([]plan.Input{{Data: data}}, files.Listing)
			if err := workspace.LayOut(ctx, b.store, needed, into); err != nil {
				return err
			}
			if err := workspace.Protect(ctx, into, data); err != nil {
				return err
			}
			return input.MarkChecked(into)
		},
	})
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(workspace.SourceIn(folder, data))
}

// findInRun is locateInRun where the store is a folder.
func findInRun(ctx context.Context, s dir.Store, p *plan.Plan, name string, data plan.Data) (string, error) {
	var settled run.Settlement
	err := store.GetJSON(ctx, s, run.Folder(p.ID).Settlement(data.Run), &settled)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}

	top := s.Path(run.Folder(settled.Run).Root())
	if !settled.InPlace {
		if top, err = layOutInputs(ctx, s, p, data.Run); err != nil {
			return "", fmt.Errorf("copying the files of run %s: %w", settled.Run, err)
		}
	}
	found, err := filepath.EvalSymlinks(workspace.SourceIn(top, data))
	if err != nil {
		return "", problem.Errorf(problem.FileNotFound, "%s is not in run %s: %w", name, settled.Run, err).
			WithFix("make it again, and name the new run with --input")
	}
	if err := workspace.Protect(ctx, top, data); err != nil {
		return "", fmt.Errorf("making %s read-only: %w", name, err)
	}
	return found, nil
}

// layOutInputs returns a folder of the run's own, with the inputs from an earlier run whose folder cannot serve.
// The folder appears by a rename, so it is whole even if several build it at once.
func layOutInputs(ctx context.Context, s dir.Store, p *plan.Plan, ref string) (string, error) {
	folder := run.Folder(p.ID)
	top := s.Path(folder.EarlierTree(ref))
	isThere := func() bool {
		_, err := os.Stat(top)
		return err == nil
	}
	if isThere() {
		return top, nil
	}

	var files run.EarlierFiles
	if err := store.GetJSON(ctx, s, folder.EarlierFiles(ref), &files); err != nil {
		return "", err
	}
	temporary := safefile.TempName(top)
	defer func() { _ = dir.RemoveAll(temporary) }() // What stays only takes space.
	err := workspace.LayOut(ctx, s, workspace.OfInputs(p.InputsFrom(plan.Earlier{Run: ref}), files.Listing), temporary)
	if err == nil {
		err = os.Rename(temporary, top)
	}
	if err != nil && !isThere() {
		return "", err
	}

	// A copy for --from may have to be made again, until the job is queued.
	if p.From != ref {
		_ = s.Delete(ctx, folder.EarlierCopies(ref)) // What stays only takes space.
	}
	return top, nil
}

// AddRunInputs completes what Ensure has recorded while the run was still waiting for earlier ones.
func AddRunInputs(ctx context.Context, s dir.Store, p *plan.Plan) error {
	key := run.Folder(p.ID).Supplies(0)
	var all stored
	if err := store.GetJSON(ctx, s, key, &all); err != nil {
		return err
	}
	for _, role := range p.Roles {
		for _, in := range role.Inputs {
			if in.Run == "" {
				continue
			}
			found, err := findInRun(ctx, s, p, "the input "+in.Name, in.Data)
			if err != nil {
				return err
			}
			all.Roles[role.Name].Inputs[in.Name] = text.Raw(found)
		}
	}
	return store.PutJSON(ctx, s, key, all)
}
