package metrics

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
)

const (
	// pieceSize is how much of a file is parsed at once, unless a single record is longer.
	pieceSize = 1 << 20
	// seamSize is how many bytes are compared to tell whether a file has been rewritten.
	seamSize = 256
	// bufferSize divides the size of every buffer that a writer may have flushed in the middle of a row.
	bufferSize = 4096
)

// A file is one metrics file that a Harvester follows.
type file struct {
	path      string
	newParser func() parser
	// parser is nil until the file is first read, and again when it must be read from its start.
	parser parser
	found  collector

	// given describes the file as it was before the attempt, and old is how much of it is still from then.
	given fs.FileInfo
	old   int64
	// offset is how much has been read.
	offset int64
	// seam holds the last bytes that are old or have been read. If they change, the file has been rewritten.
	seam []byte
	// size and modified are as at the latest look.
	size     int64
	modified time.Time
}

// markOld notes that what the file holds now is not this attempt's.
func (f *file) markOld() {
	info, err := os.Stat(f.path)
	if err != nil {
		return
	}
	f.given = info
	f.old = info.Size()
	f.size = info.Size()
	f.modified = info.ModTime()

	r, err := os.Open(f.path)
	if err != nil {
		return
	}
	defer r.Close()
	f.seam = f.readSeam(r)
}

func (f *file) readSeam(r io.ReaderAt) []byte {
	end := max(f.old, f.offset)
	seam := make([]byte, min(end, seamSize))
	n, _ := r.ReadAt(seam, end-int64(len(seam))) // a short read shows as a change
	return seam[:n]
}

// startOver has the whole file read again, as this attempt's.
func (f *file) startOver() {
	f.parser = nil
	f.old = 0
	f.offset = 0
	f.seam = nil
}

// harvest writes what is new in the file. One that is gone or cannot be opened has nothing new.
func (f *file) harvest(to Sink, last bool) error {
	info, err := os.Stat(f.path)
	if err != nil {
		return nil // The job may not have made it yet.
	}
	changed := info.Size() != f.size || !info.ModTime().Equal(f.modified)
	hasUnreadEnd := f.parser != nil && f.offset != f.size
	isDue := changed || last && hasUnreadEnd
	if !isDue {
		return nil
	}
	// A job that repeats itself writes the very rows that it was given. Appending keeps the file, and makes it longer.
	if f.old > 0 && (!os.SameFile(f.given, info) || info.Size() <= f.given.Size()) {
		f.startOver()
	}
	f.size = info.Size()
	f.modified = info.ModTime()

	r, err := os.Open(f.path)
	if err != nil {
		return nil // The job may have just removed it.
	}
	defer r.Close()
	_, isAlwaysRewritten := f.newParser().(wholeFile)
	if isAlwaysRewritten || !bytes.Equal(f.seam, f.readSeam(r)) {
		f.startOver()
	}
	if f.parser == nil {
		f.parser = f.newParser()
		f.found.gaps = map[string]*gaps{}
	}
	err = f.read(r, to, last)
	f.seam = f.readSeam(r)
	return err
}

// read parses the file from f.offset on, a piece at a time, and writes the batches of what is not old.
func (f *file) read(r io.ReaderAt, to Sink, last bool) error {
	limit := int64(pieceSize)
	for f.offset < f.size {
		if t, ok := f.parser.(*table); ok && t.isNoLog() {
			f.offset = f.size
			return nil
		}
		// What is old is read only for what the rest depends on, such as a header.
		isOld := f.offset < f.old
		left := f.size - f.offset
		if isOld {
			left = f.old - f.offset
		}
		piece := make([]byte, min(limit, left))
		n, _ := r.ReadAt(piece, f.offset) // a file that has shrunk is read again at the next look
		piece = piece[:n]

		f.found.now = f.modified.UnixMilli() // Most formats have no times of their own.
		used := f.parser.parse(piece, &f.found)
		f.offset += int64(used)
		if used == 0 { // the piece holds no whole record
			if limit < left && limit < 2*longestRecord {
				limit *= 2
				continue
			}
			if isOld { // this attempt completes the record, so it counts as new
				f.old = f.offset
				continue
			}
			if !last {
				return nil
			}
			f.finish(piece)
			f.offset = f.size
		}
		batches := f.found.take()
		if isOld {
			continue
		}
		if err := addBatches(to, batches); err != nil {
			return err
		}
	}
	return nil
}

// finish takes a file's last bytes if they lack only the end of their line, and reports them if they lack more.
func (f *file) finish(rest []byte) {
	if len(bytes.TrimSpace(rest)) == 0 {
		return
	}
	isWhole := false
	switch p := f.parser.(type) {
	case jsonLines:
		isWhole = unmarshal(text.Decode(rest), &map[string]any{}) == nil
	case *table:
		if !p.hasHeader() {
			return
		}
		// A row does not show whether it is whole. It is taken to be, unless the file ends just where a buffer would.
		isWhole = f.size%bufferSize != 0
	}
	if !isWhole {
		f.found.skip("its half-written end")
		return
	}
	f.parser.parse(append(rest, '\n'), &f.found)
}
