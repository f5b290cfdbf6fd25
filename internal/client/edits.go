package client

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/project/preflight"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// checkEdits warns of the files that a rerun's command names, and that are no longer as they were frozen.
func (checked *Checked) checkEdits(ctx context.Context, source store.Store) problem.List {
	project, id := string(checked.earlier.Workdir), checked.earlier.Run.ID
	if project == "" {
		return nil
	}
	entries, _ := snapshot.Manifest(ctx, source, checked.Plan.Snapshot) // If the code is gone, the submit says so.
	if entries == nil {
		return nil
	}
	var edited, added []string
	for _, name := range preflight.NamedFiles(checked.Plan) {
		file := filepath.Join(project, filepath.FromSlash(name))
		info, err := os.Lstat(file)
		at := slices.IndexFunc(entries, func(e snapshot.Entry) bool { return string(e.Path) == name })
		switch {
		case err != nil || !info.Mode().IsRegular():
		case at >= 0 && differs(entries[at], file):
			edited = append(edited, name)
		case at < 0 && preflight.IsScriptName(name):
			added = append(added, name)
		}
	}
	var problems problem.List
	const fix = "`sortie run` sends today's code; to start that from this run's files, collect them and name them under `inputs`"
	if edited != nil {
		problems.Add(problem.Warnf(problem.CodeChanged, "changed since run %s, whose frozen version is used: %s", id, text.Some(edited, 5)).WithFix(fix))
	}
	if added != nil {
		problems.Add(problem.Warnf(problem.CodeChanged, "not in the frozen code of run %s, which is what runs: %s", id, text.Some(added, 5)).WithFix(fix))
	}
	return problems
}

func differs(frozen snapshot.Entry, path string) bool {
	hash := snapshot.HashFile(path)
	return hash != "" && hash != frozen.ContentHash()
}
