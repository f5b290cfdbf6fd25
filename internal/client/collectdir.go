package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/workspace"
)

// A collectDir is the folder on this machine that one run is collected into.
type collectDir struct {
	*os.Root
	// fetched has what collects have written here, by name.
	fetched map[string]fetched
	// isLive is set if the run has yet to end.
	isLive bool
}

// openCollectDir opens dir, or else the run's own folder in sortie-runs.
func openCollectDir(dir string, view run.View) (*collectDir, error) {
	if dir == "" {
		if err := MakeCollectDir(); err != nil {
			return nil, err
		}
		own := strings.TrimPrefix(run.Folder(view.ID).Root(), run.Dir+"/")
		dir = filepath.Join(files.CollectDir, own)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}

	d := &collectDir{Root: root, isLive: !view.State.Final()}
	d.readRecord()
	return d, nil
}

// MakeCollectDir makes sortie-runs in the current folder, and has git ignore it.
func MakeCollectDir() error {
	if err := os.MkdirAll(files.CollectDir, 0o777); err != nil {
		return err
	}
	ignoreFile := filepath.Join(files.CollectDir, ".gitignore")
	if _, err := os.Lstat(ignoreFile); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(ignoreFile, []byte("*\n"), 0o666)
}

// runFile holds the view of the run that a folder belongs to.
const runFile = "run.json"

// claim writes run.json, which marks the folder as this run's.
func (d *collectDir) claim(view run.View, wanted mirror.Listing) error {
	if err := d.checkIsFree(view.ID, wanted); err != nil {
		return err
	}
	data, err := json.MarshalIndent(view, "", "  ")
	if err != nil {
		return err
	}
	// It is written whole or not at all, since half of it would pass for the user's own at the next try.
	return safefile.Write(filepath.Join(d.Name(), runFile), bytes.NewReader(append(data, '\n')), 0o666)
}

// checkIsFree refuses a folder that is another run's, and one in which files of the user's own would pass for the run's.
func (d *collectDir) checkIsFree(id string, wanted mirror.Listing) error {
	const fix = "collect into another folder with --to"
	var owner run.Summary
	data, err := d.ReadFile(runFile)
	hasRunFile := err == nil
	if hasRunFile {
		_ = json.Unmarshal(data, &owner) // A run.json of the user's own names no run.
	}
	if owner.ID != "" && owner.ID != id {
		return problem.Errorf(problem.FolderInUse,
			"%s has the files of run %s, which would be mixed with those of run %s", d.Name(), owner.ID, id).
			WithFix("%s, or delete that one first", fix)
	}
	if owner.ID == id || filepath.Base(d.Name()) == id {
		return nil
	}

	clear(d.fetched) // Without run.json, nothing says whose they are.
	clashes := d.compare(wanted).edited
	if hasRunFile {
		clashes = slices.Insert(clashes, 0, runFile)
	}
	if clashes != nil {
		return problem.Errorf(problem.FolderInUse,
			"%s already has %s, which would be replaced", d.Name(), text.Some(clashes, 3)).WithFix(fix)
	}
	return nil
}

// makeStandardFolders makes those that scripts may rely on, even for a run that has put nothing in them.
func (d *collectDir) makeStandardFolders() error {
	for _, name := range []string{workspace.Outputs, workspace.Work, logsFolder} {
		if err := d.MkdirAll(name, 0o777); err != nil {
			return err
		}
	}
	return nil
}

// dateFolders gives folders the times that they had in the run, so that `ls -t` shows checkpoints in order.
func (d *collectDir) dateFolders(listing mirror.Listing) {
	for _, e := range listing.Entries {
		if e.IsDir && !e.Modified.IsZero() {
			_ = d.Chtimes(filepath.FromSlash(e.Name()), e.Modified, e.Modified) // Not every disk can.
		}
	}
}
