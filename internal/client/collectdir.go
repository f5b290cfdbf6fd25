package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sortie/sortie/internal/atomicfile"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/scan"
	"github.com/sortie/sortie/internal/text"
)

// openCollectDir opens dir, or else the run's own folder in sortie-runs.
func openCollectDir(dir, id string) (*os.Root, error) {
	if dir == "" {
		dir = filepath.Join(scan.CollectDir, strings.TrimPrefix(run.Folder(id).Root(), run.Dir+"/"))
		if err := makeCollectDir(); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}

func makeCollectDir() error {
	if err := os.MkdirAll(scan.CollectDir, 0o777); err != nil {
		return err
	}
	ignoreFile := filepath.Join(scan.CollectDir, ".gitignore")
	if _, err := os.Lstat(ignoreFile); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(ignoreFile, []byte("*\n"), 0o666)
}

// claimFolder writes run.json, which marks a folder as collected into. In any
// other folder, files that a collect would replace are the user's own.
func (c *Client) claimFolder(root *os.Root, view run.View, parcels []parcel) error {
	const name = "run.json"
	var earlier run.Summary
	data, err := root.ReadFile(name)
	var clashes []string
	if err == nil && (json.Unmarshal(data, &earlier) != nil || earlier.ID == "") {
		clashes = append(clashes, name)
	}
	for i := 0; i < len(parcels) && earlier.ID != view.ID; i++ {
		clashes = append(clashes, parcels[i].present(root)...)
	}
	if clashes != nil && earlier.ID == "" && filepath.Base(root.Name()) != view.ID {
		return problem.Errorf("folder-in-use", "%s already has %s, which would be replaced", root.Name(), text.Some(clashes, 3)).WithFix("collect into another folder with --to")
	}
	if clashes != nil && earlier.ID != "" {
		c.report.Warn(problem.Warnf("folder-in-use", "replacing the copies of %s from run %s", text.Some(clashes, 3), earlier.ID).WithFix("`sortie collect %s` brings those again", earlier.ID))
	}
	if data, err = json.MarshalIndent(view, "", "  "); err != nil {
		return err
	}
	// Half of it would pass for the user's own at the next try.
	return atomicfile.Write(filepath.Join(root.Name(), name), bytes.NewReader(append(data, '\n')), 0o666)
}

// present lists the parcel's files that root already has.
func (p parcel) present(root *os.Root) (names []string) {
	if _, err := root.Lstat(p.folder); err != nil {
		return nil
	}
	for _, e := range p.listing.Entries {
		name := path.Join(p.folder, e.Name())
		if _, err := root.Lstat(name); err == nil && !e.IsDir {
			names = append(names, name)
		}
	}
	return names
}
