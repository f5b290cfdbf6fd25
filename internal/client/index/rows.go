package index

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/run"
)

// A Row is enough of an entry to pick by.
type Row struct {
	ID, Name, Target string
	State            run.State
	// Where is the same for runs that are reached in the same way.
	Where string
	// Workdir and From are the entry's.
	Workdir, From string
}

func (e Entry) row() Row {
	where, _ := json.Marshal(e.Where) // It is plain data.
	return Row{
		ID:      e.Run.ID,
		Name:    e.Run.Name,
		Target:  e.Where.Name,
		State:   e.Run.State,
		Where:   fmt.Sprintf("%08x", crc32.ChecksumIEEE(where)),
		Workdir: string(e.Workdir),
		From:    string(e.From),
	}
}

// The digest has the rows of finished runs, so that picking among thousands
// reads one file. It is rewritten when it lacks this many.
const digestSlack = 50

func (x Index) digest() string { return filepath.Join(string(x), "finished.2") }

// DropDigest makes the next Rows read every entry.
func (x Index) DropDigest() error {
	if err := os.Remove(x.digest()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Rows lists the runs that can be read, newest first, and returns the errors of the others.
func (x Index) Rows() ([]Row, error) {
	ids, listErr := x.ids()
	rows := x.digestRows(ids)

	unknown := map[string]*Row{}
	for i, id := range ids {
		if rows[i].ID == "" {
			unknown[id] = &rows[i]
		}
	}
	entries, readErr := x.Read(slices.Sorted(maps.Keys(unknown)))
	lacking := 0
	for _, e := range entries {
		*unknown[e.Run.ID] = e.row()
		if e.Run.State.Final() {
			lacking++
		}
	}

	rows = slices.DeleteFunc(rows, func(r Row) bool { return r.ID == "" })
	if lacking >= digestSlack {
		x.writeDigest(rows)
	}
	return rows, errors.Join(listErr, readErr)
}

// digestRows returns a row for each id, which is empty if the digest lacks it. Both are in order, newest first.
func (x Index) digestRows(ids []string) []Row {
	rows := make([]Row, len(ids))
	at := 0
	for row := range x.readDigest() {
		for at < len(ids) && ids[at] > row.ID {
			at++
		}
		if at < len(ids) && ids[at] == row.ID {
			rows[at] = row
		}
	}
	return rows
}

// Read returns the entries that can be read, in the order given, and the errors of the others.
func (x Index) Read(ids []string) ([]Entry, error) {
	all := make([]Entry, len(ids))
	errs := make([]error, len(ids))
	var reads errgroup.Group
	reads.SetLimit(16) // On NFS each read is a round trip.
	for i, id := range ids {
		reads.Go(func() error {
			all[i], errs[i] = x.Get(id)
			return nil
		})
	}
	_ = reads.Wait() // The errors are in errs.

	entries := all[:0]
	for i, e := range all {
		switch {
		case errs[i] == nil:
			entries = append(entries, e)
		case errors.Is(errs[i], fs.ErrNotExist): // It has just been removed.
			errs[i] = nil
		}
	}
	return entries, errors.Join(errs...)
}

// readDigest skips what it cannot read, which is then taken from the entries.
func (x Index) readDigest() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		data, _ := os.ReadFile(x.digest())
		for line := range strings.Lines(string(data)) {
			r, err := parseRow(strings.TrimSuffix(line, "\n"))
			if err != nil || !r.State.Final() {
				continue
			}
			if !yield(r) {
				return
			}
		}
	}
}

func parseRow(line string) (r Row, err error) {
	for _, field := range []*string{&r.ID, &r.Name, &r.Target, (*string)(&r.State), &r.Where, &r.Workdir, &r.From} {
		var quoted string
		quoted, line, _ = strings.Cut(line, "\t")
		*field, err = strconv.Unquote(quoted)
		if err != nil {
			return r, err
		}
	}
	return r, nil
}

func (x Index) writeDigest(rows []Row) {
	var b bytes.Buffer
	for _, r := range rows {
		if r.State.Final() {
			fmt.Fprintf(&b, "%q\t%q\t%q\t%q\t%q\t%q\t%q\n", r.ID, r.Name, r.Target, r.State, r.Where, r.Workdir, r.From)
		}
	}
	_ = safefile.Write(x.digest(), &b, 0o600) // It only saves work.
}
