// Package index remembers, on the user's machine, which runs there are and where.
//
// It is a cache, which `sortie ls --refresh` rebuilds from the targets. It is one
// small file for each run and not a database, because homes are often on NFS.
package index

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/spec"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/internal/text"
)

// An Entry is a run as it was last seen.
type Entry struct {
	Run run.Summary `json:"run"`
	// Where reaches the run even if its target has since been changed or removed.
	Where target.Config `json:"where"`
	// Workdir is the project's folder on this machine, if the run was submitted from here.
	Workdir text.Raw `json:"workdir,omitempty"`
}

// An Index is a folder of entries.
type Index string

// The index's few small files need no cancelling, and must be written after an interrupt.
var always = context.Background()

// Put adds or replaces an entry.
func (x Index) Put(e Entry) error {
	if _, trial := plan.SplitID(e.Run.ID); trial > 0 { // a sweep is one entry
		return nil
	}
	e.Where.Target = plan.Target{Name: e.Where.Name, Kind: e.Where.Kind, Cache: e.Where.Cache, Google: e.Where.Google}
	was, _ := x.Get(e.Run.ID) // it may be new
	err := store.PutJSON(always, dir.Store(x), e.Run.ID+".json", e)
	if err == nil && was.Run.State.Final() && was.row() != e.row() {
		return x.DropDigest()
	}
	return err
}

// Remove forgets a run.
func (x Index) Remove(id string) error { return dir.Store(x).Delete(always, id+".json") }

// Get returns a run's entry.
func (x Index) Get(id string) (e Entry, err error) {
	err = store.GetJSON(always, dir.Store(x), id+".json", &e)
	if problem.Has(err, "damaged-file") || err == nil && e.Run.ID != id {
		err = problem.Errorf("damaged-file", "the local index entry of run %s is damaged", id).WithFix("`sortie ls --refresh` rebuilds it")
	}
	return e, err
}

// ids lists the runs, newest first.
func (x Index) ids() ([]string, error) {
	folder, err := os.Open(string(x))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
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

// Find returns the run that ref stands for: an id, "latest", a name, or a unique prefix of an id.
// Any of those and ".7" stands for a trial.
func (x Index) Find(ref string) (Entry, error) {
	e, err := x.find(ref)
	if sweep, trial := plan.SplitID(ref); trial > 0 && problem.Has(err, "unknown-run") {
		if e, sweepErr := x.find(cmp.Or(sweep, spec.Latest)); sweepErr == nil {
			return e.Trial(trial), nil
		}
	}
	return e, err
}

// Trial returns an entry for one of a sweep's trials.
func (e Entry) Trial(n int) Entry {
	e.Run = run.Summary{ID: plan.TrialID(e.Run.ID, n), Name: e.Run.Name, Target: e.Run.Target, State: run.Running, Created: e.Run.Created}
	return e
}

func (x Index) find(ref string) (Entry, error) {
	ids, err := x.ids()
	switch {
	case err != nil:
		return Entry{}, err
	case len(ids) == 0 && ref == spec.Latest:
		return Entry{}, problem.Errorf("unknown-run", "there are no runs yet").WithFix("start one with `sortie run`; `sortie ls --refresh` finds those submitted from elsewhere")
	case ref == spec.Latest:
		return x.Get(ids[0])
	case slices.Contains(ids, ref):
		return x.Get(ref)
	}
	rows, _ := x.Rows() // a damaged entry has no name
	if i := slices.IndexFunc(rows, func(r Row) bool { return r.Name == ref }); i >= 0 {
		return x.Get(rows[i].ID)
	}
	switch ids = slices.DeleteFunc(ids, func(id string) bool { return ref == "" || !strings.HasPrefix(id, strings.ToLower(ref)) }); len(ids) {
	case 0:
		return Entry{}, problem.Errorf("unknown-run", "there is no run %q", ref).WithFix("`sortie ls` lists them, and `sortie ls --refresh` finds those submitted from elsewhere")
	case 1:
		return x.Get(ids[0])
	}
	return Entry{}, problem.Errorf("unknown-run", "%q could be any of %s", ref, text.Some(ids, 5)).WithFix("give more of the id")
}
