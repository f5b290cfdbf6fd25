package target

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/workspace"
)

// folderStorage is the storage of a site whose store is a folder of this host. Jobs work in it, in place.
type folderStorage struct {
	// store is root, with any wrappers around it.
	store       store.Store
	root, cache dir.Store
	traits      plan.Traits
}

func (folderStorage) readPace() backoff.Backoff {
	return backoff.Backoff{Min: 10 * time.Millisecond, Max: time.Second}
}

func (f folderStorage) listAll(_ context.Context, folder string) ([]store.Entry, error) {
	files, err := os.ReadDir(f.root.Path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var entries []store.Entry
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			entries = append(entries, store.Entry{Name: file.Name(), Size: info.Size(), Modified: info.ModTime()})
		}
	}
	return entries, err
}

// workspace returns the place where the job of a run, or of one of its trials, works.
func (f folderStorage) workspace(folder run.Folder, p *plan.Plan) workspace.InPlace {
	return workspace.InPlace{Store: f.root, Root: folder.Root(), Plan: p}
}

func (f folderStorage) inherit(ctx context.Context, p *plan.Plan, files mirror.Listing) error {
	return f.workspace(run.Folder(p.ID), p).Inherit(ctx, files)
}

func (f folderStorage) ensureRunner(_ context.Context, p *plan.Plan) error {
	if p.StaticRunner != "" {
		// It was sent as a value like any other, so it is not executable yet.
		key := runnerKey(p.StaticRunner)
		if err := store.CheckKey(key); err != nil {
			return err
		}
		if err := os.Chmod(f.root.Path(key), 0o700); err != nil {
			return err
		}
	}
	if !f.traits.HasLoginNode {
		return nil
	}
	return installSelf(f.root.Path(runnerKey(p.Runner)))
}

// installSelf copies this program to a path that compute nodes can reach, unless it is there.
func installSelf(path string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	self, err := process.Self()
	if err != nil {
		return err
	}
	program, err := os.Open(self)
	if err != nil {
		return err
	}
	defer program.Close()
	return safefile.Write(path, program, 0o700)
}
