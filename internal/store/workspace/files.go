package workspace

import (
	"context"
	"os"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// Found is the job's files as they are now, with the keys that lead to them.
type Found struct {
	mirror.Listing
	// Unreadable says what could not be looked at. The listing has all the rest.
	Unreadable error
}

// Files lists the job's files, and needs no runner. For a run that is live it spares reading most of the code.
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

	divide := w.divideEnded
	if isLive {
		divide = w.divideLive
	}
	own, _, err := divide(ctx, after, all)
	for i, e := range own.Entries {
		if e.IsFile() {
			own.Entries[i].Key = text.Raw(w.key(string(e.Path)))
		}
	}
	return Found{Listing: own, Unreadable: unreadable}, err
}

// divideLive is divide for a job that may still run. It trusts the files that have not changed since the record was written.
func (w InPlace) divideLive(ctx context.Context, was record, all mirror.Listing) (own, given mirror.Listing, err error) {
	var recorded time.Time
	if info, err := os.Stat(w.Store.Path(w.key(givenName))); err == nil {
		recorded = info.ModTime()
	}
	return w.divide(ctx, was, all, recorded)
}

// divideEnded is divide for a job that has ended. It reads every file that might have changed.
func (w InPlace) divideEnded(ctx context.Context, was record, all mirror.Listing) (own, given mirror.Listing, err error) {
	if w.IsTidy() {
		return all, given, nil
	}
	return w.divide(ctx, was, all, time.Time{})
}

// divide splits a scan into the job's files and the rest. It does not read a file that last changed before trustedBefore.
func (w InPlace) divide(
	ctx context.Context, was record, all mirror.Listing, trustedBefore time.Time,
) (own, given mirror.Listing, err error) {
	switch was.Stage {
	case unprepared:
		return all, given, nil
	case unpacking:
		// The job has not begun, so it has only what it has inherited.
		var inherited storedListing
		_, err := w.read(ctx, inheritedName, &inherited)
		kept := inherited.ByPath()
		own, given = partition(all, func(e mirror.Entry) bool { return kept[e.Path].Path != "" })
		return own, given, err
	}

	code, err := snapshot.Manifest(ctx, w.Store, w.Plan.Snapshot)
	// After a purge the code cannot be told apart. It then comes home too, which does no harm.
	if err != nil && !problem.Has(err, problem.SnapshotMissing) {
		return own, given, err
	}
	c := comparison{Given: was.Given, dir: w.Dir(), code: was.Code(code), trustedBefore: trustedBefore}
	return c.divide(ctx, all)
}

// partition returns the entries for which test is true, and the rest.
func partition(l mirror.Listing, test func(mirror.Entry) bool) (passed, rest mirror.Listing) {
	for _, e := range l.Entries {
		if test(e) {
			passed.Entries = append(passed.Entries, e)
		} else {
			rest.Entries = append(rest.Entries, e)
		}
	}
	return passed, rest
}
