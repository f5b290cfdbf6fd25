package workspace

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// A Spare is a copy of some code that was unpacked ahead of need. A run whose code is much the same takes it
// by a rename, and unpacks only the difference. No job has ever worked in it, so no run can affect another.
type Spare struct {
	Store dir.Store
	// Root is the key of the folder that it lies in.
	Root string
}

// A spare is made in one folder, and renamed to the other once it is whole. Each holds its code and its record.
const (
	spareInMaking = "/new"
	spareReady    = "/ready"
	spareCode     = "/work"
	spareRecord   = "/spare.json"
	// takenName is the folder of a run to which it moves a spare.
	takenName = ".spare"
)

// spareContents is what spareRecord holds.
type spareContents struct {
	Snapshot plan.Snapshot `json:"snapshot"`
	// Modified is the time of every file.
	Modified time.Time `json:"modified"`
}

// Make unpacks a snapshot, unless there is a spare already. Only one process may call it.
func (s Spare) Make(ctx context.Context, code plan.Snapshot) error {
	if exists, err := store.Exists(ctx, s.Store, s.Root+spareReady+spareRecord); exists || err != nil {
		return err
	}
	making := s.Root + spareInMaking
	if err := s.Store.Delete(ctx, making); err != nil {
		return err
	}
	entries, err := snapshot.Manifest(ctx, s.Store, code)
	if err != nil {
		return err
	}

	contents := spareContents{Snapshot: code, Modified: timeBefore(mirror.Listing{})}
	if err := store.PutJSON(ctx, s.Store, making+spareRecord, contents); err != nil {
		return err
	}
	given := Given{Modified: contents.Modified}
	if err := given.unpack(ctx, s.Store, entries, s.Store.Path(making+spareCode)); err != nil {
		return err
	}
	return os.Rename(s.Store.Path(making), s.Store.Path(s.Root+spareReady))
}

// fillFromSpare is fill for a run that inherits nothing. If it reports false, the folders are still to be filled.
func (w InPlace) fillFromSpare(ctx context.Context, sources Sources) (isFilled bool, err error) {
	if w.Spare == "" || w.Plan.Folders() > 1 {
		return false, nil
	}
	taken := w.key(takenName)
	defer func() { _ = w.Store.Delete(ctx, taken) }() // What stays only takes space.
	modified, err := w.takeSpare(ctx, taken)
	if err != nil {
		return false, nil // There is no spare, or its snapshot is gone. It only saves time.
	}

	given := Give(w.Plan, w.Plan.Nodes(), sources, mirror.Listing{})
	given.Modified = modified
	if err := w.write(ctx, givenName, record{Given: given, Stage: unpacking}); err != nil {
		return false, err
	}
	working := filepath.Join(w.Dir(), given.Folders[0])
	if err := os.MkdirAll(filepath.Dir(working), 0o777); err != nil {
		return false, err
	}
	if err := os.Rename(w.Store.Path(taken+spareCode), working); err != nil {
		return false, nil // An earlier attempt has begun to fill that folder.
	}

	var noMoreCode []snapshot.Entry
	if err := given.Fill(ctx, w.Store, noMoreCode, w.Dir(), Earlier{}); err != nil {
		return false, err
	}
	if err := w.addRepository(ctx, given); err != nil {
		return false, err
	}
	return true, w.write(ctx, givenName, record{Given: given, Stage: whole})
}

// addRepository reads the whole list of the code only for a project that has a repository, which needs it.
func (w InPlace) addRepository(ctx context.Context, given Given) error {
	if w.Plan.Git == nil {
		return nil
	}
	code, err := snapshot.Manifest(ctx, w.Store, w.Plan.Snapshot)
	if err != nil {
		return err
	}
	return given.AddRepositories(w.Plan, code, w.Dir())
}

// takeSpare moves the spare to a key, and turns it into the run's code. It returns the time of its files.
func (w InPlace) takeSpare(ctx context.Context, to string) (time.Time, error) {
	// Of several runs that start together, the rename lets one have it.
	if err := os.Rename(w.Store.Path(w.Spare+spareReady), w.Store.Path(to)); err != nil {
		return time.Time{}, err
	}
	var contents spareContents
	if err := store.GetJSON(ctx, w.Store, to+spareRecord, &contents); err != nil {
		return time.Time{}, err
	}
	difference, err := snapshot.Diff(ctx, w.Store, contents.Snapshot, w.Plan.Snapshot)
	if err != nil {
		return time.Time{}, err
	}

	code, err := os.OpenRoot(w.Store.Path(to + spareCode))
	if err != nil {
		return time.Time{}, err
	}
	defer code.Close()
	for _, e := range difference.Removed {
		if err := removeWithEmptyParents(code, string(e.Path)); err != nil {
			return time.Time{}, err
		}
	}
	return contents.Modified, snapshot.Unpack(ctx, w.Store, difference.Added, code, contents.Modified)
}

// removeWithEmptyParents leaves no folder that the next snapshot would not have made.
func removeWithEmptyParents(root *os.Root, name string) error {
	if err := root.Remove(name); err != nil {
		return err
	}
	removeWhileEmpty(root, path.Dir(name))
	return nil
}

func removeWhileEmpty(root *os.Root, folder string) {
	for folder != "." && root.Remove(folder) == nil {
		folder = path.Dir(folder)
	}
}
