package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/mirror"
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
		dir = filepath.Join(files.CollectDir, strings.TrimPrefix(run.Folder(view.ID).Root(), run.Dir+"/"))
		if err := makeCollectDir(); err != nil {
			return nil, err
		}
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

func makeCollectDir() error {
	if err := os.MkdirAll(files.CollectDir, 0o777); err != nil {
		return err
	}
	ignoreFile := filepath.Join(files.CollectDir, ".gitignore")
	if _, err := os.Lstat(ignoreFile); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(ignoreFile, []byte("*\n"), 0o666)
}

// claim writes run.json, which marks the folder as this run's. It refuses one that is
// another run's, and one in which files of the user's own would pass for the run's.
func (d *collectDir) claim(view run.View, wanted mirror.Listing) error {
	const name = "run.json"
	const fix = "collect into another folder with --to"
	var earlier run.Summary
	data, err := d.ReadFile(name)
	var clashes []string
	if err == nil && (json.Unmarshal(data, &earlier) != nil || earlier.ID == "") {
		clashes = append(clashes, name)
	}
	if earlier.ID != "" && earlier.ID != view.ID {
		return problem.Errorf(problem.FolderInUse, "%s has the files of run %s, which would be mixed with those of run %s", d.Name(), earlier.ID, view.ID).
			WithFix("%s, or delete that one first", fix)
	}
	if earlier.ID == "" && filepath.Base(d.Name()) != view.ID {
		clear(d.fetched) // Without run.json, nothing says whose they are.
		_, present, _ := d.compare(wanted)
		clashes = append(clashes, present...)
		if clashes != nil {
			return problem.Errorf(problem.FolderInUse, "%s already has %s, which would be replaced", d.Name(), text.Some(clashes, 3)).WithFix(fix)
		}
	}
	if data, err = json.MarshalIndent(view, "", "  "); err != nil {
		return err
	}
	// Half of it would pass for the user's own at the next try.
	return safefile.Write(filepath.Join(d.Name(), name), bytes.NewReader(append(data, '\n')), 0o666)
}

// dateFolders gives folders the times that they had in the run, so that `ls -t` shows checkpoints in order.
func (d *collectDir) dateFolders(l mirror.Listing) {
	for _, e := range l.Entries {
		if e.IsDir && !e.Modified.IsZero() {
			_ = d.Chtimes(filepath.FromSlash(e.Name()), e.Modified, e.Modified) // Not every disk can.
		}
	}
}
