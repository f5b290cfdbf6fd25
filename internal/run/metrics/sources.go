package metrics

import (
	"path"
	"slices"
	"strings"
)

// An origin is a kind of file. Scripts often log one number to several, so where
// an attempt has a name from more than one origin, only the first in this list counts.
type origin int

const (
	ordinary origin = iota
	fromWandB
	fromTrainerState
)

func originOf(file string) origin {
	switch {
	case strings.HasSuffix(file, wandbEnding):
		return fromWandB
	case file == trainerStateName:
		return fromTrainerState
	}
	return ordinary
}

// A source is what one attempt logs under one name in one place. It has a track for each node.
type source struct {
	place
	tracks []*track
}

func (s *source) file() string { return s.tracks[0].File }

func (s *source) count() (n int) {
	for _, t := range s.tracks {
		n += t.count()
	}
	return n
}

// recent returns the points that are in no block, which for a Reader are all.
func (s *source) recent() points {
	if len(s.tracks) == 1 {
		return s.tracks[0].Recent
	}
	var all points
	for _, t := range s.tracks {
		all.append(t.Recent)
	}
	return all
}

// sourcesOf sorts an attempt's tracks by the name of their series. A place goes before a name only if the
// attempt logs that name in several, as Keras does. Each attempt may have a place of its own, and still add to one series.
func sourcesOf(tracks []*track) map[string]*source {
	byName := map[string][]*source{}
	for _, t := range tracks {
		p := placeOf(t.Folder, t.File)
		at := slices.IndexFunc(byName[t.Name], func(s *source) bool { return s.place == p })
		if at < 0 {
			at = len(byName[t.Name])
			byName[t.Name] = append(byName[t.Name], &source{place: p})
		}
		s := byName[t.Name][at]
		s.tracks = append(s.tracks, t)
	}

	named := map[string]*source{}
	for name, all := range byName {
		all = withoutCopies(ofFirstOrigin(all))
		var places []place
		for _, s := range all {
			places = append(places, s.place)
		}
		for _, s := range all {
			fullName := s.among(places) + name
			// W&B's train/loss may meet the loss of a folder named train.
			if other := named[fullName]; other == nil || s.origin < other.origin {
				named[fullName] = s
			}
		}
	}
	return named
}

func ofFirstOrigin(all []*source) []*source {
	first := slices.MinFunc(all, func(a, b *source) int { return int(a.origin - b.origin) }).origin
	return slices.DeleteFunc(all, func(s *source) bool { return s.origin != first })
}

// withoutCopies keeps the longest version of a file that the job has copied or moved.
func withoutCopies(all []*source) (kept []*source) {
	for _, s := range all {
		at := slices.IndexFunc(kept, func(other *source) bool { return s.file() == other.file() && s.agreesWith(other) })
		if at < 0 {
			kept = append(kept, s)
		} else if s.count() > kept[at].count() {
			kept[at] = s
		}
	}
	return kept
}

// agreesWith reports whether two sources have the same values for as far as both go.
// Of the points that are in blocks, it compares only those that the stretches have.
func (s *source) agreesWith(other *source) bool {
	return s.matches(other) && other.matches(s)
}

// matches reports whether nothing that is at hand of s goes against what is at hand of other.
func (s *source) matches(other *source) bool {
	before := 0
	for _, t := range s.tracks {
		for _, sealed := range t.Stretches {
			for _, mark := range sealed.marks() {
				if !other.mayHave(before+mark.Index, mark.Value) {
					return false
				}
			}
		}
		for i, value := range t.Recent.Values {
			if !other.mayHave(before+t.sealed()+i, value) {
				return false
			}
		}
		before += t.count()
	}
	return true
}

// mayHave reports whether the source may have a value at an index. Beyond its end it may have any.
func (s *source) mayHave(index int, value float64) bool {
	for _, t := range s.tracks {
		switch {
		case index >= t.count():
			index -= t.count()
			continue
		case index >= t.sealed():
			return t.Recent.Values[index-t.sealed()] == value
		}
		at, _ := slices.BinarySearchFunc(t.Stretches, index, func(s stretch, index int) int { return s.Last.Index - index })
		around := t.Stretches[at]
		for _, mark := range around.marks() {
			if mark.Index == index {
				return mark.Value == value
			}
		}
		return around.Low.Value <= value && value <= around.High.Value
	}
	return true
}

// among returns the shortest prefix that tells p from the others.
func (p place) among(all []place) string {
	some := func(is func(other place) bool) bool {
		return slices.ContainsFunc(all, func(other place) bool { return other != p && is(other) })
	}
	var prefix string
	if some(func(other place) bool { return other.folder != p.folder }) {
		prefix = path.Base(p.folder)
	}
	if some(func(other place) bool { return other.folder != p.folder && path.Base(other.folder) == prefix }) {
		prefix = p.folder
	}
	if some(func(other place) bool { return other.folder == p.folder }) {
		prefix = path.Join(prefix, p.table)
	}
	prefix = path.Clean(prefix)
	if prefix == "." {
		return ""
	}
	return prefix + "/"
}
