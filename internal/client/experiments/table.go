// Package experiments keeps a table of all runs, with their parameters and their last results.
//
// The index gives the rows at once. The rest of each is read from its target in the background,
// one target apart from another, so that a target that is slow or down holds up nothing else.
package experiments

import (
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
)

// A Row is a run as the table shows it.
type Row struct {
	ID      string     `json:"id"`
	Name    string     `json:"name"`
	Project string     `json:"project,omitempty"`
	Target  string     `json:"target"`
	State   run.State  `json:"state"`
	Message string     `json:"message,omitempty"`
	Created time.Time  `json:"created"`
	Started *time.Time `json:"started,omitempty"`
	Ended   *time.Time `json:"ended,omitempty"`
	IsSweep bool       `json:"sweep,omitempty"`
	Details
}

func rowOf(entry index.Entry, details Details) Row {
	row := Row{
		ID:      entry.Run.ID,
		Name:    entry.Run.Name,
		Target:  entry.Where.Name,
		State:   entry.Run.State,
		Message: entry.Run.Message,
		Created: entry.Run.Created,
		Started: entry.Run.Started,
		Ended:   entry.Run.Ended,
		IsSweep: entry.Run.MaxTrials > 0,
		Details: details,
	}
	if entry.Workdir != "" {
		row.Project = filepath.Base(string(entry.Workdir))
	}
	return row
}

// Changes is how the table differs from an earlier version of itself.
type Changes struct {
	Version int      `json:"version"`
	Rows    []Row    `json:"rows"`
	Removed []string `json:"removed"`
	// Unread counts the finished runs whose details are still on their way.
	Unread int `json:"unread"`
	// Warnings say what could not be read.
	Warnings problem.List `json:"warnings"`
}

// A Table has a row for each run in a client's index. It is safe for concurrent use.
type Table struct {
	client *client.Client
	// wake tells Run that there may be work.
	wake chan struct{}
	// restoring reads the cache once.
	restoring sync.Once
	// saving is held while the cache is written.
	saving sync.Mutex
	// isCacheStale is set when a row is completed or removed.
	isCacheStale atomic.Bool

	mu      sync.Mutex
	version int
	records map[string]*record
	// removed has the version at which each run was removed.
	removed map[string]int
	// targets is keyed by each target's name.
	targets map[string]*targetState
}

// A record is a row, with what it takes to keep it up to date.
type record struct {
	row Row
	// version is the table's when the row last changed.
	version int
	// isComplete is set once the run has ended, and its details have been read since.
	isComplete bool
	// retryAt is when to try again, if its details could not be read.
	retryAt time.Time
}

// NewTable returns a table that starts from the rows that an earlier one has cached.
func NewTable(c *client.Client) *Table {
	return &Table{
		client:  c,
		wake:    make(chan struct{}, 1),
		version: 1,
		records: map[string]*record{},
		removed: map[string]int{},
		targets: map[string]*targetState{},
	}
}

// restore takes in the cached rows. Run does so while the browser is still loading the page.
func (t *Table) restore() {
	t.restoring.Do(func() {
		rows := t.loadCache()
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, row := range rows {
			t.records[row.ID] = &record{row: row, version: t.version, isComplete: true}
		}
	})
}

// Since returns what has changed after a version, or all rows for version 0. It does not wait for any target,
// but has Run ask those that are due.
func (t *Table) Since(version int) Changes {
	t.restore()
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.readIndex()
	t.wakeUp()

	changes := Changes{Version: t.version, Rows: []Row{}, Removed: []string{}, Warnings: problem.From(err)}
	for _, r := range t.records {
		if r.version > version {
			changes.Rows = append(changes.Rows, r.row)
		}
		if r.isUnread() && t.target(r.row.Target).err == nil {
			changes.Unread++
		}
	}
	// Newest first is the page's usual order, which it then need only check.
	slices.SortFunc(changes.Rows, func(a, b Row) int { return strings.Compare(b.ID, a.ID) })
	for id, removedAt := range t.removed {
		if removedAt > version {
			changes.Removed = append(changes.Removed, id)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.targets)) {
		changes.Warnings = append(changes.Warnings, t.targets[name].warnings()...)
	}
	return changes
}

// isUnread reports whether the run has ended, and it is time to read its details.
func (r *record) isUnread() bool {
	return r.row.State.Final() && !r.isComplete && time.Now().After(r.retryAt)
}

// readIndex brings the rows up to date with the index. It opens only the entries that may have changed.
func (t *Table) readIndex() error {
	listed, listErr := t.client.Index.Rows()
	isListed := make(map[string]bool, len(listed))
	var changed []string
	for _, row := range listed {
		isListed[row.ID] = true
		r := t.records[row.ID]
		if r == nil || !row.State.Final() || row.State != r.row.State || row.Target != r.row.Target {
			changed = append(changed, row.ID)
		}
	}
	for id := range t.records {
		if !isListed[id] {
			t.version++
			t.removed[id] = t.version
			delete(t.records, id)
			t.isCacheStale.Store(true)
		}
	}

	entries, err := t.client.Index.Read(changed)
	for _, entry := range entries {
		r := t.records[entry.Run.ID]
		if r == nil {
			r = &record{}
			t.records[entry.Run.ID] = r
			delete(t.removed, entry.Run.ID)
		}
		r.isComplete = false
		t.setRow(r, rowOf(entry, r.row.Details))
	}
	if listErr != nil {
		return listErr
	}
	return err
}

func (t *Table) setRow(r *record, row Row) {
	if !reflect.DeepEqual(r.row, row) {
		t.version++
		r.row = row
		r.version = t.version
	}
}
