package save

import (
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/mirror"
)

// droppable returns the deleted paths that a save which keeps these files may leave out.
// Any file that is not saved yet may be the successor of one that was deleted around the time that it appeared.
func (s *Saver) droppable(v survey, kept []mirror.Entry, now time.Time) []text.Raw {
	isFailing := func(e mirror.Entry) bool { return s.failing[e.Path] != nil }
	if len(v.gone) == 0 || slices.ContainsFunc(v.changed, isFailing) {
		return nil
	}

	interval := s.Limits.MirrorInterval
	hasNews := s.foldersWithNews(v, kept)
	waitingSince := s.oldestWaiting(v, kept, now.Add(interval))
	writeStarts := s.writeStarts(v)

	var droppable []text.Raw
	for _, name := range v.gone {
		deletedAt := s.goneSince[name]
		isReplaced := hasNews[folderOf(name)] && !s.known(name).IsDir
		successorMayCome := !isReplaced && now.Sub(deletedAt) < interval
		successorMayWait := waitingSince.Before(deletedAt.Add(interval))
		successorMayGrow := slices.ContainsFunc(writeStarts, func(began time.Time) bool {
			return began.Sub(deletedAt).Abs() < interval
		})
		if !successorMayCome && !successorMayWait && !successorMayGrow {
			droppable = append(droppable, name)
		}
	}
	return droppable
}

// foldersWithNews returns the folders in which a save keeps more than a log that has gone on.
func (s *Saver) foldersWithNews(v survey, kept []mirror.Entry) map[text.Raw]bool {
	folders := map[text.Raw]bool{}
	for _, e := range kept {
		if s.isNews(v, e) {
			folders[folderOf(e.Path)] = true
		}
	}
	return folders
}

// oldestWaiting returns when the oldest change that a save does not keep was first seen, or limit if that is earlier.
func (s *Saver) oldestWaiting(v survey, kept []mirror.Entry, limit time.Time) time.Time {
	isKept := map[text.Raw]bool{}
	for _, e := range kept {
		isKept[e.Path] = true
	}
	oldest := limit
	for _, e := range v.changed {
		first := s.active[e.Path].first
		if !isKept[e.Path] && first.Before(oldest) {
			oldest = first
		}
	}
	return oldest
}

// writeStarts returns, for each file that is still being written, when that began.
func (s *Saver) writeStarts(v survey) []time.Time {
	var starts []time.Time
	for name := range v.changing {
		if !v.all[name].IsDir {
			starts = append(starts, s.changes.since[name])
		}
	}
	return starts
}
