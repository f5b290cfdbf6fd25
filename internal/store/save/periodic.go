package save

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/mirror"
)

// ErrOverCap is the error of a file that the job's own limits leave for the last save.
var ErrOverCap = errors.New("it is over the cap")

// A survey is a view of a job that is running, with what must wait.
type survey struct {
	view
	// changing is what findChanging has returned, and held is the paths that wait because of it.
	changing map[text.Raw]time.Duration
	held     hold
	// ready has the changes that need not wait.
	ready []mirror.Entry
}

func (s *Saver) survey(now time.Time) survey {
	if s.lastSave.IsZero() {
		s.lastSave = now
	}
	v := survey{view: s.look()}
	v.changing = s.findChanging(v.view, now)
	v.held = s.changes.update(v.changing, now)
	for _, e := range v.changed {
		if !v.held.covers(e.Path) {
			v.ready = append(v.ready, e)
		}
	}
	s.noteDeletions(v.gone, now)
	return v
}

// noteDeletions brings s.goneSince up to date.
func (s *Saver) noteDeletions(gone []text.Raw, now time.Time) {
	goneSince := map[text.Raw]time.Time{}
	for _, name := range gone {
		since, known := s.goneSince[name]
		if !known {
			since = now
		}
		goneSince[name] = since
	}
	s.goneSince = goneSince
}

// isRestless reports whether a file that is ready is so only because it has been changing for too long.
func (v survey) isRestless(name text.Raw) bool {
	_, isChanging := v.changing[name]
	return isChanging
}

// isNews reports whether a ready file is more than a log that has gone on.
func (s *Saver) isNews(v survey, e mirror.Entry) bool {
	return !v.isRestless(e.Path) && !hasGrown(s.known(e.Path), e)
}

// IsDue looks at the job's folders, and reports whether it is time for a save. It must be called every few seconds.
// Files that have settled are due at once. What only grows, or never settles, is due once in each interval.
func (s *Saver) IsDue(now time.Time) bool {
	v := s.survey(now)
	if now.Sub(s.lastSave) >= s.Limits.MirrorInterval {
		return len(v.ready) > 0 || s.unpublished || len(s.droppable(v, v.ready, now)) > 0
	}
	return slices.ContainsFunc(v.ready, func(e mirror.Entry) bool {
		err := s.failing[e.Path]
		mayWorkNow := err == nil || errors.Is(err, errChanged)
		return s.isNews(v, e) && mayWorkNow
	})
}

// Saved is what a Save has done.
type Saved struct {
	// Part is the key of the node's newest part, or "" if it has none.
	Part string
	// Whole is set unless the node was in the middle of a change, which another node may have finished.
	Whole bool
}

// Save uploads the changes that need not wait, and lists them in a part. With an error the result still holds.
func (s *Saver) Save(ctx context.Context, now time.Time) (Saved, error) {
	v := s.survey(now)
	s.lastSave = now
	wanted, failed := s.withinCaps(v)
	maps.Copy(failed, s.send(ctx, wanted, v.isRestless))
	s.failing = failed

	// The files around one that could not be sent wait for it, as they would while it was written.
	missing := map[text.Raw]time.Duration{}
	for name := range failed {
		missing[name] = 0
	}
	held := s.failures.update(missing, now)
	kept := slices.DeleteFunc(slices.Clone(v.ready), func(e mirror.Entry) bool {
		return failed[e.Path] != nil || held.covers(e.Path)
	})

	// The deletions are judged against what was known before these files are kept.
	dropped := s.droppable(v, kept, now)
	s.keep(kept)
	for _, name := range dropped {
		s.drop(name)
	}
	// An upload that still waits is of no use once its file has changed again.
	maps.DeleteFunc(s.sent, func(name text.Raw, e mirror.Entry) bool { return !e.Same(v.all[name]) })

	publishErr := s.publish(ctx, v.view)
	saved := Saved{Part: s.part, Whole: publishErr == nil && !v.held[top] && !held[top]}
	return saved, errors.Join(describe(faultsAmong(failed)), publishErr, v.err)
}

// faultsAmong leaves out the files that have only changed again. That is no fault, and they are sent the next time.
func faultsAmong(failed map[text.Raw]error) map[text.Raw]error {
	faults := maps.Clone(failed)
	maps.DeleteFunc(faults, func(_ text.Raw, err error) bool { return errors.Is(err, errChanged) })
	return faults
}

// withinCaps returns the ready files that the job's limits allow, which are the newest, and an error for each of the rest.
func (s *Saver) withinCaps(v survey) (wanted []mirror.Entry, over map[text.Raw]error) {
	over = map[text.Raw]error{}
	if s.Limits.MirrorBytes == 0 && s.Limits.MirrorFiles == 0 {
		return v.ready, over
	}

	// The files that are saved already count against the caps too.
	unchanged := mirror.ListingOf(s.saved).Where(func(e mirror.Entry) bool { return e.Same(v.all[e.Path]) })
	all := slices.Concat(unchanged.Entries, v.ready)
	slices.SortStableFunc(all, newestFirst)

	var bytes int64
	var files int
	for _, e := range all {
		fits := s.capsAllow(files+1, bytes+e.Size)
		if fits {
			bytes += e.Size
			files++
		}
		if e.Same(s.saved[e.Path]) {
			continue
		}
		if fits {
			wanted = append(wanted, e)
		} else {
			over[e.Path] = ErrOverCap
		}
	}
	return wanted, over
}

// capsAllow reports whether so much may be saved while the job runs. A cap of 0 is none.
func (s *Saver) capsAllow(files int, bytes int64) bool {
	filesFit := s.Limits.MirrorFiles == 0 || files <= s.Limits.MirrorFiles
	bytesFit := s.Limits.MirrorBytes == 0 || bytes <= s.Limits.MirrorBytes
	return filesFit && bytesFit
}
