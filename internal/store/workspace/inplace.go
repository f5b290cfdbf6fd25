package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// InPlace is a run whose job works in the run's own folder. Nothing is ever saved or restored.
type InPlace struct {
	Store dir.Store
	// Root is the key of the run's folder.
	Root string
	Plan *plan.Plan
	// Spare, if set, is the Root of a Spare that the run may take.
	Spare string
}

// The records that lie beside the job's folders.
const (
	// givenName holds a record of what sortie has put there.
	givenName = "given.json"
	// inheritedName lists the files that came from an earlier run.
	inheritedName = "inherited.json"
	// finalName lists the job's files as it left them. It exists once nothing else is left.
	finalName = "files.json"
)

// A stage is how much of what was given is in the folders.
type stage string

const (
	// unprepared is the stage of a run that has no record yet.
	unprepared stage = ""
	unpacking  stage = "unpacking"
	whole      stage = "whole"
	tidying    stage = "tidying"
)

// A record is what givenName holds.
type record struct {
	Given
	Stage stage `json:"stage"`
}

// FormatVersion implements store.Versioned.
func (record) FormatVersion() int { return 2 }

// A storedListing is what inheritedName and finalName hold.
type storedListing struct{ mirror.Listing }

// FormatVersion implements store.Versioned.
func (storedListing) FormatVersion() int { return 2 }

// Dir is the path of the run's folder.
func (w InPlace) Dir() string { return w.Store.Path(w.Root) }

func (w InPlace) key(name string) string { return w.Root + "/" + name }

// read fills v from a record, and reports whether there is one.
func (w InPlace) read(ctx context.Context, name string, v any) (found bool, err error) {
	err = store.GetJSON(ctx, w.Store, w.key(name), v)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (w InPlace) write(ctx context.Context, name string, v any) error {
	return store.PutJSON(ctx, w.Store, w.key(name), v)
}

// Inherit copies files from elsewhere in the store into the job's folders, ahead of the first attempt.
func (w InPlace) Inherit(ctx context.Context, files mirror.Listing) error {
	if err := os.MkdirAll(w.Dir(), 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(w.Dir())
	if err != nil {
		return err
	}
	defer root.Close()
	if err := mirror.Pull(mirror.From(ctx, w.Store), files, root, io.Discard); err != nil {
		return err
	}
	return w.write(ctx, inheritedName, storedListing{Listing: files})
}

// Prepare gets the job's folders ready for an attempt. After the first there is usually nothing to do.
func (w InPlace) Prepare(ctx context.Context, sources Sources) error {
	var was record
	if _, err := w.read(ctx, givenName, &was); err != nil {
		return err
	}
	if was.Stage == whole {
		wanted := Give(w.Plan, w.Plan.Nodes(), sources, mirror.Listing{})
		if slices.Equal(was.Inputs, wanted.Inputs) {
			return nil
		}
		// The cache has been built anew since the last attempt.
		was.Stage = tidying
	}
	if was.Stage == tidying {
		if err := w.startOver(ctx); err != nil {
			return err
		}
	}
	return w.fill(ctx, sources)
}

// fill puts the code and the inputs around the inherited files. Its record comes first, so that
// whatever a fill that is cut off has left is never taken for the job's.
func (w InPlace) fill(ctx context.Context, sources Sources) error {
	var inherited storedListing
	if _, err := w.read(ctx, inheritedName, &inherited); err != nil {
		return err
	}
	if len(inherited.Entries) == 0 {
		if isFilled, err := w.fillFromSpare(ctx, sources); isFilled || err != nil {
			return err
		}
	}
	code, err := snapshot.Manifest(ctx, w.Store, w.Plan.Snapshot)
	if err != nil {
		return err
	}

	given := Give(w.Plan, w.Plan.Nodes(), sources, inherited.Listing)
	if err := w.write(ctx, givenName, record{Given: given, Stage: unpacking}); err != nil {
		return err
	}
	if err := given.Fill(ctx, w.Store, code, w.Dir(), Earlier{Kept: inherited.Listing}); err != nil {
		return err
	}
	if err := given.AddRepositories(w.Plan, code, w.Dir()); err != nil {
		return err
	}
	return w.write(ctx, givenName, record{Given: given, Stage: whole})
}

// startOver leaves the folders as if the run had inherited its own files, so that they can be filled again.
func (w InPlace) startOver(ctx context.Context) error {
	if _, err := w.Tidy(ctx); err != nil {
		return err
	}
	own, err := Scan(w.Dir())
	if err != nil {
		return err
	}
	if err := w.write(ctx, inheritedName, storedListing{Listing: own}); err != nil {
		return err
	}
	if err := w.Store.Delete(ctx, w.key(givenName)); err != nil {
		return err
	}
	return w.Store.Delete(ctx, w.key(finalName))
}

// IsTidy reports whether the folders hold nothing of sortie's that is left to remove.
func (w InPlace) IsTidy() bool {
	_, err := os.Stat(w.Store.Path(w.key(finalName)))
	return err == nil
}

// Final returns the job's files as it left them, which is empty until they have been tidied.
func (w InPlace) Final(ctx context.Context) (mirror.Listing, error) {
	var final storedListing
	_, err := w.read(ctx, finalName, &final)
	return final.Listing, err
}
