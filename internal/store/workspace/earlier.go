package workspace

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// This file is about the files that a run takes from an earlier one, by --from or as inputs.

// shownSource returns the path of a run: input as a collect of the earlier run has it.
func shownSource(data plan.Data) string {
	given := string(data.Path)
	if isWithin(given, Outputs) {
		return given
	}
	return path.Join(Work, given)
}

// SourceIn returns where a run: input lies, below a folder that is laid out as a run's.
func SourceIn(dir string, data plan.Data) string {
	return filepath.Join(dir, string(unshown(text.Raw(shownSource(data)))))
}

// isWithin reports whether a path is that of a folder, or lies below it.
func isWithin(name, folder string) bool { return strings.HasPrefix(name+"/", folder+"/") }

// Needed returns those of an earlier run's files, as they are shown, that the run p takes.
func Needed(p *plan.Plan, e plan.Earlier, shown mirror.Listing) mirror.Listing {
	if p.From == e.Run {
		return shown
	}
	return OfInputs(p.InputsFrom(e), shown)
}

// OfInputs returns the files that some inputs name, with whatever links among them lead to.
func OfInputs(inputs []plan.Input, shown mirror.Listing) mirror.Listing {
	var wanted []string
	for _, in := range inputs {
		wanted = append(wanted, shownSource(in.Data))
	}
	isWanted := func(e mirror.Entry) bool {
		name := string(e.Path)
		return slices.ContainsFunc(wanted, func(w string) bool { return isWithin(name, w) || isWithin(w, name) })
	}

	for {
		found := shown.Where(isWanted)
		known := len(wanted)
		for _, e := range found.Entries {
			if e.Link == "" || path.IsAbs(string(e.Link)) {
				continue
			}
			leadsTo := path.Join(path.Dir(string(e.Path)), string(e.Link))
			if !slices.ContainsFunc(wanted, func(w string) bool { return isWithin(leadsTo, w) }) {
				wanted = append(wanted, leadsTo)
			}
		}
		if len(wanted) == known {
			return found
		}
	}
}

// HasSource reports whether an earlier run's files, as they are shown, have what an input names.
// A path through a link counts, since only the files themselves can tell.
func HasSource(shown mirror.Listing, data plan.Data) bool {
	source := shownSource(data)
	return slices.ContainsFunc(shown.Entries, func(e mirror.Entry) bool {
		return isWithin(string(e.Path), source) || e.Link != "" && isWithin(source, string(e.Path))
	})
}

// LayOut writes files, as they are shown, into a folder in the way that a run has them.
func LayOut(ctx context.Context, s store.Store, shown mirror.Listing, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	files := map[text.Raw]mirror.Entry{}
	for _, e := range shown.Entries {
		e.Path = unshown(e.Path)
		files[e.Path] = e
	}
	return mirror.Pull(mirror.From(ctx, s), mirror.ListingOf(files).WithFolders(), root, io.Discard)
}

// Protect makes the files of a run: input read-only where they lie, since the job gets hard links to them.
// dir is the folder that is laid out as a run's. What a link leads to outside it is the user's own, and is left alone.
func Protect(ctx context.Context, dir string, data plan.Data) error {
	source, err := filepath.EvalSymlinks(SourceIn(dir, data))
	if err != nil {
		return err
	}
	dir, err = filepath.EvalSymlinks(dir)
	if err != nil || !isWithin(filepath.ToSlash(source), filepath.ToSlash(dir)) {
		return err
	}

	// A job gets folders of its own, unless there are too many files for that.
	sharesFolders := !input.IsSmall(source)
	return filepath.WalkDir(source, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		isShared := entry.Type().IsRegular() || entry.IsDir() && sharesFolders
		if !isShared {
			return ctx.Err()
		}
		info, err := entry.Info()
		if err != nil || info.Mode()&0o222 == 0 {
			return err
		}
		return os.Chmod(name, info.Mode()&^0o222)
	})
}

var scriptName = text.Pattern(`(?i)\.(py|sh|bash|r|jl)$`)

// WithoutOldScripts drops the inherited scripts of which the run's own code has a version, so that today's code
// is what runs. Any other file of the earlier run beats the project's, as a checkpoint must.
func WithoutOldScripts(ctx context.Context, s store.Store, p *plan.Plan, inherited mirror.Listing) (mirror.Listing, error) {
	isScript := func(e mirror.Entry) bool { return !e.IsDir && scriptName().MatchString(string(e.Path)) }
	if !slices.ContainsFunc(inherited.Entries, isScript) {
		return inherited, nil
	}
	entries, err := snapshot.Manifest(ctx, s, p.Snapshot)
	if err != nil {
		return mirror.Listing{}, err
	}

	var given Given
	for node := range p.Folders() {
		given.Folders = append(given.Folders, WorkingFolder(p, node))
	}
	code := given.Code(entries)
	return inherited.Where(func(e mirror.Entry) bool {
		_, isCode := code[e.Path]
		return !isCode || !isScript(e)
	}), nil
}
