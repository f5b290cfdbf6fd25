// Package index remembers, on the user's machine, which runs there are and where.
//
// It is a cache, which `sortie ls --refresh` rebuilds from the targets. It is one
// small file for each run and not a database, because homes are often on NFS.
package index

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
)

// An Entry is a run as it was last seen.
type Entry struct {
	Run run.Summary `json:"run"`
	// Where reaches the run even if its target has since been changed or removed.
	Where backend.Config `json:"where"`
	// Workdir is the project's folder on this machine, if the run was submitted from here.
	Workdir text.Raw `json:"workdir,omitempty"`
	// From is the folder in which it was submitted.
	From text.Raw `json:"from,omitempty"`
}

// An Index is a folder of entries.
type Index string

// uncancelled is the context of the index's few small files, which must be written even after an interrupt.
var uncancelled = context.Background()

// Put adds or replaces an entry.
func (x Index) Put(e Entry) error {
	if _, trial := plan.SplitID(e.Run.ID); trial > 0 { // A sweep is one entry.
		return nil
	}
	// Only what it takes to reach the run is kept. A target's setup may hold secrets.
	e.Where.Target = plan.Target{
		Name:    e.Where.Name,
		Kind:    e.Where.Kind,
		Cache:   e.Where.Cache,
		Traits:  e.Where.Traits,
		Options: kinds.AccessOptions(e.Where.Options),
	}

	was, _ := x.Get(e.Run.ID) // It may be new.
	if err := store.PutJSON(uncancelled, dir.Store(x), e.Run.ID+".json", e); err != nil {
		return err
	}
	if was.Run.State.Final() && was.row() != e.row() {
		return x.DropDigest()
	}
	return nil
}

// Remove forgets a run.
func (x Index) Remove(id string) error { return dir.Store(x).Delete(uncancelled, id+".json") }

// Get returns a run's entry.
func (x Index) Get(id string) (e Entry, err error) {
	err = store.GetJSON(uncancelled, dir.Store(x), id+".json", &e)
	if problem.Has(err, problem.DamagedFile) || err == nil && e.Run.ID != id {
		err = problem.Errorf(problem.DamagedFile, "the local index entry of run %s is damaged", id).
			WithFix("`sortie ls --refresh` rebuilds it")
	}
	e.Where.Traits = kinds.TraitsOf(e.Where.Target)
	return e, err
}

// ids lists the runs, newest first.
func (x Index) ids() ([]string, error) {
	folder, err := os.Open(string(x))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer folder.Close()

	names, err := folder.Readdirnames(0)
	ids := names[:0]
	for _, name := range names {
		if id, ok := strings.CutSuffix(name, ".json"); ok && plan.IsID(id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	slices.Reverse(ids)
	return ids, err
}

// Trial returns an entry for one of a sweep's trials.
func (e Entry) Trial(n int) Entry {
	e.Run = run.Summary{
		ID:      plan.TrialID(e.Run.ID, n),
		Name:    e.Run.Name,
		Target:  e.Run.Target,
		State:   run.Running,
		Created: e.Run.Created,
	}
	return e
}
