package metrics

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
)

// longestRecord bounds the memory that one record or line may take.
const longestRecord = 128 << 20

// A parser reads one file from its start, a piece at a time. It returns how much of a piece was whole.
type parser interface {
	parse(data []byte, into *sheaf) (used int)
}

// parserFor goes by a file's name. It returns nil for one that holds no metrics.
func parserFor(path string) parser {
	switch name := filepath.Base(path); {
	case strings.Contains(name, "tfevents"):
		return &eventFile{plugins: map[string]string{}}
	case name == "metrics.json" && filepath.Base(filepath.Dir(path)) == "tfruns.d":
		return tfruns{}
	case isTable(name):
		return &table{isLightning: name == "metrics.csv"}
	}
	return nil
}

func isTable(name string) bool {
	return slices.Contains([]string{".csv", ".tsv", ".log"}, strings.ToLower(filepath.Ext(name)))
}

type file struct {
	parser
	newParser func() parser
	sheaf
	// old is how much of it was there before the attempt, and offset how much has been read.
	old, offset int64
	// seam is the bytes before offset. If they change, the file has been rewritten.
	seam []byte
	// given is the file as it was before the attempt.
	given    fs.FileInfo
	size     int64
	modified time.Time
}

// A Harvester follows the metrics files below some folders. It is not for concurrent use.
type Harvester struct {
	roots []string
	skip  func(dir string) bool
	files map[string]*file
}

// NewHarvester follows own, a file of JSON lines, and whatever appears or grows below roots
// from now on, except in the folders for which skip is true.
func NewHarvester(own string, skip func(dir string) bool, roots ...string) *Harvester {
	h := &Harvester{roots: roots, skip: skip, files: map[string]*file{}}
	h.Discover()
	for path, f := range h.files {
		if info, err := os.Stat(path); err == nil {
			f.given, f.old, f.size, f.modified = info, info.Size(), info.Size(), info.ModTime()
			if r, err := os.Open(path); err == nil {
				f.seam = seamOf(r, f.old)
				_ = r.Close() // it was only read
			}
		}
	}
	h.files[own] = &file{newParser: func() parser { return jsonLines{} }, sheaf: sheaf{file: "$SORTIE_METRICS"}}
	return h
}

// Discover looks for new files.
func (h *Harvester) Discover() {
	for _, root := range h.roots {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error { // what cannot be read holds no metrics
			switch {
			case entry == nil || h.files[path] != nil:
			case entry.IsDir() && h.skip(path):
				return fs.SkipDir
			case entry.Type().IsRegular() && parserFor(path) != nil:
				name, _ := filepath.Rel(root, path)
				h.files[path] = &file{newParser: func() parser { return parserFor(path) }, sheaf: sheaf{file: name, folder: filepath.ToSlash(filepath.Dir(name))}}
			}
			return nil
		})
	}
}

// Harvest writes what is new as batches. The last call also takes, or reports, an end that is not whole.
func (h *Harvester) Harvest(to io.Writer, last bool) (err error) {
	for _, path := range slices.Sorted(maps.Keys(h.files)) {
		f := h.files[path]
		info, statErr := os.Stat(path)
		if statErr != nil || info.Size() == f.size && info.ModTime().Equal(f.modified) && (!last || f.parser == nil || f.offset == f.size) {
			continue
		}
		// A job that repeats itself writes the very rows that it was given. Appending keeps the file, and makes it longer.
		if f.old > 0 && (!os.SameFile(f.given, info) || info.Size() <= f.given.Size()) {
			f.startOver()
		}
		f.size, f.modified = info.Size(), info.ModTime()
		if r, openErr := os.Open(path); openErr == nil {
			err = errors.Join(err, f.read(r, json.NewEncoder(to), last), r.Close())
		}
	}
	return err
}

func seamOf(r io.ReaderAt, end int64) []byte {
	seam := make([]byte, min(end, 256))
	n, _ := r.ReadAt(seam, end-int64(len(seam)))
	return seam[:n]
}

func (f *file) startOver() { f.parser, f.old, f.offset, f.seam = nil, 0, 0, nil }

func (f *file) read(r io.ReaderAt, to *json.Encoder, last bool) (err error) {
	if _, isWhole := f.newParser().(tfruns); isWhole || !bytes.Equal(f.seam, seamOf(r, max(f.old, f.offset))) {
		f.startOver()
	}
	if f.parser == nil {
		f.parser = f.newParser()
		f.gaps = map[string]*gaps{}
	}
	for size := int64(1 << 20); err == nil && f.offset < f.size; {
		if t, ok := f.parser.(*table); ok && t.step < 0 {
			f.offset = f.size
			break
		}
		// What is old is read only for what the rest depends on, such as a header.
		isOld, end := f.offset < f.old, f.size
		if isOld {
			end = f.old
		}
		data := make([]byte, min(size, end-f.offset))
		n, _ := r.ReadAt(data, f.offset)
		f.batches, f.open = nil, map[string]*Batch{}
		used := int64(f.parse(data[:n], &f.sheaf))
		switch isEnd := f.offset+int64(len(data)) == end; {
		case used > 0:
		case !isEnd && size < 2*longestRecord:
			size *= 2
		case isOld:
			f.old = f.offset
		case last:
			used = f.size - f.offset
			f.finish(data[:n])
		default:
			f.seam = seamOf(r, f.offset)
			return nil
		}
		for i := 0; !isOld && i < len(f.batches); i++ {
			err = errors.Join(err, to.Encode(f.batches[i]))
		}
		f.offset += used
	}
	f.seam = seamOf(r, max(f.old, f.offset))
	return err
}

// bufferSize divides the size of every buffer that a writer may have flushed in the middle of a row.
const bufferSize = 4096

// finish deals with a file's last bytes. A JSON object shows by itself whether it is whole. A row of a
// table does not, and is taken to be whole unless the file ends just where a buffer would.
func (f *file) finish(rest []byte) {
	t, isTable := f.parser.(*table)
	_, isJSON := f.parser.(jsonLines)
	switch {
	case len(bytes.TrimSpace(rest)) == 0, isTable && t.comma == 0:
	case isJSON && unmarshal(text.Decode(rest), &map[string]any{}) == nil, isTable && f.size%bufferSize != 0:
		f.parse(append(rest, '\n'), &f.sheaf)
	default:
		f.skip("its half-written end")
	}
}
