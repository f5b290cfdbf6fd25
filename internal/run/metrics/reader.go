package metrics

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
)

// A Reader follows a run's metrics journals, and holds all their values. Its zero value is ready.
type Reader struct {
	journals journals
}

// Update reads what is new in the folders of journals, one for each attempt, and reports whether anything was.
func (r *Reader) Update(ctx context.Context, s store.Store, folders []string) (news bool, err error) {
	return r.journals.update(ctx, s, folders, func(f *followed, _ int64) error { return f.readOn(ctx, s) })
}

// Series returns each metric by name, and what was skipped.
func (r *Reader) Series() (all []Series, skipped []string) {
	byName := r.journals.metrics()
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		var attempts []points
		for _, s := range byName[name] {
			attempts = append(attempts, s.recent())
		}
		all = append(all, settle(attempts).series(name, byName[name].hasDiverged()))
	}
	return all, r.journals.skipped(byName)
}

// journals holds what has been read of each attempt's journals, by their names.
type journals []map[string]*followed

// A followed is one journal, as far as it has been read.
type followed struct {
	digest
	key string
	// indexSought is how long the journal was when its index was last looked for.
	indexSought int64
}

// update calls catchUp for each journal that has grown, and reports whether any has.
func (all *journals) update(ctx context.Context, s store.Store, folders []string,
	catchUp func(f *followed, size int64) error,
) (news bool, err error) {
	for i, folder := range folders {
		if i == len(*all) {
			*all = append(*all, map[string]*followed{})
		}
		attempt := (*all)[i]
		listed, err := journal.List(ctx, s, folder)
		if err != nil {
			return news, err
		}
		for _, j := range listed {
			if attempt[j.Name] == nil {
				attempt[j.Name] = &followed{key: folder + "/" + j.Name}
			}
			if j.Size <= attempt[j.Name].Covers {
				continue
			}
			news = true
			if err := catchUp(attempt[j.Name], j.Size); err != nil {
				return news, err
			}
		}
	}
	return news, nil
}

// readOn adds the whole lines that are new in the journal. It passes over a line that is damaged.
func (f *followed) readOn(ctx context.Context, s store.Store) error {
	return readLines(ctx, s, f.key, &f.Covers, func(line []byte) {
		var b Batch
		if json.Unmarshal(line, &b) == nil && (b.Steps == nil || len(b.Steps) == len(b.Values)) {
			f.add(&b)
		}
	})
}

// readLines calls each for the whole lines of a journal from an offset on, which it moves past them.
func readLines(ctx context.Context, s store.Store, key string, offset *int64, each func(line []byte)) error {
	body, err := journal.Open(ctx, s, key, *offset)
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewReader(body)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		*offset += int64(len(line))
		each(line)
	}
}

// tracksOf lists the tracks of an attempt, node by node.
func tracksOf(attempt map[string]*followed) []*track {
	var tracks []*track
	for _, name := range slices.Sorted(maps.Keys(attempt)) {
		tracks = append(tracks, attempt[name].Tracks...)
	}
	return tracks
}

// A metric has a source for each attempt that has logged it.
type metric []*source

func (m metric) hasDiverged() bool {
	tracks := m[len(m)-1].tracks
	return tracks[len(tracks)-1].Diverged
}

// metrics returns the metrics by the names of their series.
func (all journals) metrics() map[string]metric {
	byName := map[string]metric{}
	for _, attempt := range all {
		for name, s := range sourcesOf(tracksOf(attempt)) {
			byName[name] = append(byName[name], s)
		}
	}
	return byName
}

// skipped describes the parts of files that could not be read, with how often each was met, and the values that were not finite.
func (all journals) skipped(byName map[string]metric) (notes []string) {
	counts := map[string]int{}
	for _, attempt := range all {
		for _, f := range attempt {
			for note, count := range f.Skipped {
				counts[note] += count
			}
		}
	}
	for _, note := range slices.Sorted(maps.Keys(counts)) {
		notes = append(notes, fmt.Sprintf("%s (%s)", note, text.Count(counts[note], "time")))
	}

	for _, name := range slices.Sorted(maps.Keys(byName)) {
		notFinite := 0
		for _, s := range byName[name] {
			for _, t := range s.tracks {
				notFinite += t.NotFinite
			}
		}
		if notFinite > 0 {
			notes = append(notes, describeNotFinite(name, notFinite))
		}
	}
	return notes
}

func describeNotFinite(name string, count int) string {
	verb := "were"
	if count == 1 {
		verb = "was"
	}
	return fmt.Sprintf("%s: %s that %s NaN or infinite", name, text.Count(count, "value"), verb)
}
