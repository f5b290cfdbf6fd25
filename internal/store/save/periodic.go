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
	goneSince := map[text.Raw]time.Time{}
	for _, name := range v.gone {
		goneSince[name] = now
		if since, known := s.goneSince[name]; known {
			goneSince[name] = since
		}
	}
	s.goneSince = goneSince
	return v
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
		return s.isNews(v, e) && (err == nil || errors.Is(err, errChanged))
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
	kept := slices.DeleteFunc(slices.Clone(v.ready), func(e mirror.Entry) bool { return failed[e.Path] != nil || held.covers(e.Path) })
	dropped := s.droppable(v, kept, now)
	s.keep(kept)
	for _, name := range dropped {
		s.drop(name)
	}
	maps.DeleteFunc(s.sent, func(name text.Raw, e mirror.Entry) bool { return !e.Same(v.all[name]) })

	publishErr := s.publish(ctx, v.view)
	// A file that has changed again is no fault, and is sent the next time.
	faults := maps.Clone(failed)
	maps.DeleteFunc(faults, func(_ text.Raw, err error) bool { return errors.Is(err, errChanged) })
	saved := Saved{Part: s.part, Whole: publishErr == nil && !v.held[top] && !held[top]}
	return saved, errors.Join(describe(faults), publishErr, v.err)
}

// withinCaps returns the ready files that the job's limits allow, which are the newest, and an error for each of the rest.
func (s *Saver) withinCaps(v survey) (wanted []mirror.Entry, over map[text.Raw]error) {
	over = map[text.Raw]error{}
	if s.Limits.MirrorBytes == 0 && s.Limits.MirrorFiles == 0 {
		return v.ready, over
	}
	all := mirror.ListingOf(s.saved).Where(func(e mirror.Entry) bool { return e.Same(v.all[e.Path]) }).Entries
	all = append(all, v.ready...)
	slices.SortStableFunc(all, newestFirst)
	var bytes int64
	var files int
	for _, e := range all {
		fits := (s.Limits.MirrorBytes == 0 || bytes+e.Size <= s.Limits.MirrorBytes) && (s.Limits.MirrorFiles == 0 || files < s.Limits.MirrorFiles)
		if fits {
			bytes += e.Size
			files++
		}
		switch {
		case e.Same(s.saved[e.Path]):
		case fits:
			wanted = append(wanted, e)
		default:
			over[e.Path] = ErrOverCap
		}
	}
	return wanted, over
}

// droppable returns the deleted paths that a save which keeps these files may leave out.
// Any file that is not saved yet may be the successor of one that was deleted around the time that it appeared.
func (s *Saver) droppable(v survey, kept []mirror.Entry, now time.Time) []text.Raw {
	if len(v.gone) == 0 || slices.ContainsFunc(v.changed, func(e mirror.Entry) bool { return s.failing[e.Path] != nil }) {
		return nil
	}
	isKept, hasNew := map[text.Raw]bool{}, map[text.Raw]bool{}
	for _, e := range kept {
		isKept[e.Path] = true
		if s.isNews(v, e) {
			hasNew[folderOf(e.Path)] = true
		}
	}
	// waiting is since when the oldest change has waited, and growing has the start of each file that is still being written.
	interval := s.Limits.MirrorInterval
	waiting := now.Add(interval)
	var growing []time.Time
	for _, e := range v.changed {
		if first := s.active[e.Path].first; !isKept[e.Path] && first.Before(waiting) {
			waiting = first
		}
	}
	for name := range v.changing {
		if !v.all[name].IsDir {
			growing = append(growing, s.changes.since[name])
		}
	}

	return slices.DeleteFunc(slices.Clone(v.gone), func(name text.Raw) bool {
		since := s.goneSince[name]
		isReplaced := hasNew[folderOf(name)] && !s.known(name).IsDir
		return !isReplaced && now.Sub(since) < interval ||
			waiting.Before(since.Add(interval)) ||
			slices.ContainsFunc(growing, func(began time.Time) bool { return began.Sub(since).Abs() < interval })
	})
}
