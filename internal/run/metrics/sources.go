package metrics

import (
	"path"
	"slices"
	"strings"
)

// A source is what one attempt logs under one name in one place: a table, or a folder of other files.
type source struct {
	folder, table string
	batches       []Batch
	steps         []int64
	values        []float64
	notFinite     int
}

func (s *source) add(b Batch) {
	s.batches = append(s.batches, b)
	s.steps = append(s.steps, b.Steps...)
	s.values = append(s.values, b.Values...)
	s.notFinite += b.NotFinite
}

// sourcesOf sorts an attempt's batches by the name of their series. A place goes before a name only if the
// attempt logs that name in several, as Keras does. Each attempt may have a place of its own, and still add to one series.
func sourcesOf(batches []Batch) map[string]*source {
	byName := map[string][]*source{}
	for _, b := range batches {
		if b.Skipped != "" {
			continue
		}
		var table string
		if isTable(b.File) {
			table = strings.TrimSuffix(b.File, path.Ext(b.File))
		}
		at := slices.IndexFunc(byName[b.Name], func(s *source) bool { return s.folder == b.Folder && s.table == table })
		if at < 0 {
			at = len(byName[b.Name])
			byName[b.Name] = append(byName[b.Name], &source{folder: b.Folder, table: table})
		}
		byName[b.Name][at].add(b)
	}
	named := map[string]*source{}
	for name, all := range byName {
		all = withoutCopies(all)
		for _, s := range all {
			named[s.placeAmong(all)+name] = s
		}
	}
	return named
}

// withoutCopies keeps the longest version of a file that the job has copied or moved.
func withoutCopies(all []*source) (kept []*source) {
	for _, s := range all {
		at := slices.IndexFunc(kept, func(other *source) bool {
			common := min(len(s.values), len(other.values))
			return s.batches[0].File == other.batches[0].File && slices.Equal(s.values[:common], other.values[:common])
		})
		if at < 0 {
			kept = append(kept, s)
		} else if len(s.values) > len(kept[at].values) {
			kept[at] = s
		}
	}
	return kept
}

// placeAmong returns the shortest prefix that tells s from the others.
func (s *source) placeAmong(all []*source) string {
	some := func(is func(other *source) bool) bool {
		return slices.ContainsFunc(all, func(other *source) bool { return other != s && is(other) })
	}
	var place string
	if some(func(other *source) bool { return other.folder != s.folder }) {
		place = path.Base(s.folder)
	}
	if some(func(other *source) bool { return other.folder != s.folder && path.Base(other.folder) == place }) {
		place = s.folder
	}
	if some(func(other *source) bool { return other.folder == s.folder }) {
		place = path.Join(place, s.table)
	}
	place = path.Clean(place)
	if place == "." {
		return ""
	}
	return place + "/"
}
