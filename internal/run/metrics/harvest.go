package metrics

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// longestRecord bounds the memory that one record or line may take.
const longestRecord = 128 << 20

// A parser reads one file from its start, a piece at a time. It returns how much of a piece was whole.
type parser interface {
	parse(data []byte, into *collector) (used int)
}

// A wholeFile is a parser for a file that is never appended to, and is only read whole.
type wholeFile interface {
	isAlwaysRewritten()
}

// parserFor goes by a file's name. It returns nil for one that holds no metrics.
func (h *Harvester) parserFor(path string) parser {
	name := filepath.Base(path)
	switch {
	case strings.Contains(name, "tfevents"):
		return &eventFile{plugins: map[string]string{}}
	case name == "metrics.json" && filepath.Base(filepath.Dir(path)) == "tfruns.d":
		return tfruns{}
	case strings.HasPrefix(name, "run-") && strings.HasSuffix(name, wandbEnding):
		return &wandbFile{}
	case name == trainerStateName:
		return &h.trainer
	case isTable(name):
		return &table{isLightning: name == "metrics.csv"}
	}
	return nil
}

func isTable(name string) bool {
	return slices.Contains([]string{".csv", ".tsv", ".log"}, strings.ToLower(filepath.Ext(name)))
}

// A Harvester follows the metrics files below some folders. It is not for concurrent use.
type Harvester struct {
	roots   []string
	skip    func(dir string) bool
	files   map[string]*file
	trainer trainerState
}

// NewHarvester follows own, a file of JSON lines, and whatever appears or grows below roots
// from now on, except in the folders for which skip is true.
func NewHarvester(own string, skip func(dir string) bool, roots ...string) *Harvester {
	h := &Harvester{roots: roots, skip: skip, files: map[string]*file{}}
	h.trainer.taken = map[trainerValue]bool{}
	h.Discover()
	for _, f := range h.files {
		f.markOld()
	}
	h.files[own] = &file{
		path:      own,
		newParser: func() parser { return jsonLines{} },
		found:     collector{file: "$SORTIE_METRICS"},
	}
	return h
}

// Discover looks for new files.
func (h *Harvester) Discover() {
	for _, root := range h.roots {
		h.discoverBelow(root)
	}
}

// discoverBelow passes over errors, since what cannot be read holds no metrics.
func (h *Harvester) discoverBelow(root string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		if entry == nil || h.files[path] != nil {
			return nil
		}
		if entry.IsDir() && h.skip(path) {
			return fs.SkipDir
		}
		if entry.Type().IsRegular() && h.parserFor(path) != nil {
			name, _ := filepath.Rel(root, path)
			folder := filepath.ToSlash(filepath.Dir(name))
			if entry.Name() == trainerStateName {
				folder = trainingFolder(folder)
			}
			h.files[path] = &file{
				path:      path,
				newParser: func() parser { return h.parserFor(path) },
				found:     collector{file: name, folder: folder},
			}
		}
		return nil
	})
}

// Harvest records what is new as batches. A failure with one file does not keep the others from being read.
func (h *Harvester) Harvest(to Sink) error {
	const last = false
	return h.harvest(to, last)
}

// HarvestLast is Harvest once the job has ended. It also takes, or reports, an end that is not whole.
func (h *Harvester) HarvestLast(to Sink) error {
	const last = true
	return h.harvest(to, last)
}

func (h *Harvester) harvest(to Sink, last bool) error {
	var errs []error
	for _, path := range slices.Sorted(maps.Keys(h.files)) {
		errs = append(errs, h.files[path].harvest(to, last))
	}
	return errors.Join(errs...)
}
