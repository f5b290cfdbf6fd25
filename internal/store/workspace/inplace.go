package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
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
	unpacking stage = "unpacking"
	whole     stage = "whole"
	tidying   stage = "tidying"
)

type record struct {
	Given
	Stage stage `json:"stage"`
}

// FormatVersion implements store.Versioned.
func (record) FormatVersion() int { return 2 }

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
	return store.PutJSON(ctx, w.Store, w.key(inheritedName), storedListing{files})
}

// Prepare gets the job's folders ready for an attempt. After the first there is usually nothing to do.
func (w InPlace) Prepare(ctx context.Context, sources Sources) error {
	var was record
	if _, err := w.read(ctx, givenName, &was); err != nil {
		return err
	}
	if was.Stage == whole {
		if slices.Equal(was.Inputs, Give(w.Plan, w.Plan.Nodes(), sources, mirror.Listing{}).Inputs) {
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
	var inherited storedListing
	if _, err := w.read(ctx, inheritedName, &inherited); err != nil {
		return err
	}
	code, err := snapshot.Manifest(ctx, w.Store, w.Plan.Snapshot)
	if err != nil {
		return err
	}
	given := Give(w.Plan, w.Plan.Nodes(), sources, inherited.Listing)
	if err := store.PutJSON(ctx, w.Store, w.key(givenName), record{given, unpacking}); err != nil {
		return err
	}
	if err := given.Fill(ctx, w.Store, code, w.Dir(), Earlier{Kept: inherited.Listing}); err != nil {
		return err
	}
	return store.PutJSON(ctx, w.Store, w.key(givenName), record{given, whole})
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
	if err := store.PutJSON(ctx, w.Store, w.key(inheritedName), storedListing{own}); err != nil {
		return err
	}
	if err := w.Store.Delete(ctx, w.key(givenName)); err != nil {
		return err
	}
	return w.Store.Delete(ctx, w.key(finalName))
}

// Found is the job's files as they are now, with the keys that lead to them.
type Found struct {
	mirror.Listing
	// Unreadable says what could not be looked at. The listing has all the rest.
	Unreadable error
}

// Files needs no runner. For a run that is live it spares reading most of the code.
func (w InPlace) Files(ctx context.Context, isLive bool) (Found, error) {
	var before, after record
	if _, err := w.read(ctx, givenName, &before); err != nil {
		return Found{}, err
	}
	all, unreadable := Scan(w.Dir())
	if _, err := w.read(ctx, givenName, &after); err != nil {
		return Found{}, err
	}
	// Code that was caught half unpacked must not pass for the job's.
	if after.Stage == whole && before.Stage != whole {
		after.Stage = unpacking
	}
	own, _, err := w.divide(ctx, after, all, isLive)
	for i, e := range own.Entries {
		if e.IsFile() {
			own.Entries[i].Key = text.Raw(w.key(string(e.Path)))
		}
	}
	return Found{own, unreadable}, err
}

// divide splits a scan into the job's files and the rest.
func (w InPlace) divide(ctx context.Context, was record, all mirror.Listing, isLive bool) (own, given mirror.Listing, err error) {
	if was.Stage == "" || !isLive && w.IsTidy() {
		return all, given, nil
	}
	if was.Stage == unpacking {
		var inherited storedListing
		_, err := w.read(ctx, inheritedName, &inherited)
		kept := inherited.ByPath()
		own = all.Where(func(e mirror.Entry) bool { return kept[e.Path].Path != "" })
		given = all.Where(func(e mirror.Entry) bool { return kept[e.Path].Path == "" })
		return own, given, err
	}
	code, err := snapshot.Manifest(ctx, w.Store, w.Plan.Snapshot)
	if err != nil && !problem.Has(err, problem.SnapshotMissing) { // After a purge, code that comes home too does no harm.
		return own, given, err
	}
	c := comparison{Given: was.Given, dir: w.Dir(), code: was.Code(code)}
	if info, err := os.Stat(w.Store.Path(w.key(givenName))); err == nil && isLive {
		c.trustedBefore = info.ModTime()
	}
	return c.divide(ctx, all)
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
