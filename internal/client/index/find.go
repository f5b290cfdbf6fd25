package index

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
)

// A Scope says whose newest run is meant. The zero value means any project's.
type Scope struct {
	// Dir is the user's folder, with links resolved. It picks the project.
	Dir string
	// Top is the nearest folder at or above Dir that has a job file or is a repository.
	// What holds that is another project.
	Top string
	// IsProject is set if Dir is a project even if it has no runs yet.
	IsProject bool
	// Strict is for commands that do harm: they take only a run that is known to be the project's.
	Strict bool
}

// Find returns the run that ref stands for: an id, "latest", a name, or a unique prefix of an id.
// Any of those and ".7" stands for a trial.
func (x Index) Find(ref string, scope Scope) (Entry, error) {
	e, err := x.find(ref, scope)
	sweepRef, trial := plan.SplitID(ref)
	if trial == 0 || !problem.Has(err, problem.UnknownRun) {
		return e, err
	}

	sweep, sweepErr := x.find(cmp.Or(sweepRef, jobfile.Latest), scope)
	if sweepErr != nil {
		return e, err
	}
	return sweep.Trial(trial), nil
}

func (x Index) find(ref string, scope Scope) (Entry, error) {
	ids, err := x.ids()
	switch {
	case err != nil:
		return Entry{}, err
	case ref == jobfile.Latest:
		return x.latest(ids, scope)
	case slices.Contains(ids, ref):
		return x.Get(ref)
	}
	if named := x.named(ref, scope); len(named) > 0 {
		return x.Get(named[0].ID)
	}
	return x.findByPrefix(ids, ref)
}

// named returns the project's runs of a name, or else any project's.
func (x Index) named(name string, scope Scope) []Row {
	rows, _ := x.Rows() // A damaged entry has no name.
	rows = slices.DeleteFunc(rows, func(r Row) bool { return r.Name != name })
	if own := scope.own(rows); own != nil {
		return own
	}
	return rows
}

func (x Index) findByPrefix(ids []string, prefix string) (Entry, error) {
	var matches []string
	for _, id := range ids {
		if prefix != "" && strings.HasPrefix(id, strings.ToLower(prefix)) {
			matches = append(matches, id)
		}
	}
	switch len(matches) {
	case 0:
		return Entry{}, problem.Errorf(problem.UnknownRun, "there is no run %q", prefix).
			WithFix("`sortie ls` lists them, and `sortie ls --refresh` finds those submitted from elsewhere")
	case 1:
		return x.Get(matches[0])
	}
	return Entry{}, problem.Errorf(problem.UnknownRun, "%q could be any of %s", prefix, text.Some(matches, 5)).
		WithFix("give more of the id")
}

func (x Index) latest(ids []string, scope Scope) (Entry, error) {
	if len(ids) == 0 {
		return Entry{}, problem.Errorf(problem.UnknownRun, "there are no runs yet").
			WithFix("start one with `sortie run`; `sortie ls --refresh` finds those submitted from elsewhere")
	}
	// If the newest is damaged, it may be the one that is meant.
	newest, err := x.Get(ids[0])
	if err != nil || scope.Dir == "" || scope.nearness(newest.row()) == len(scope.Dir) {
		return newest, err
	}

	rows, _ := x.Rows()
	if own := scope.own(rows); own != nil {
		return x.Get(own[0].ID)
	}
	if !scope.Strict {
		if !scope.IsProject {
			return newest, nil
		}
		// A run that was submitted from another machine may be of any project.
		if at := slices.IndexFunc(rows, func(r Row) bool { return r.Workdir == "" }); at >= 0 {
			return x.Get(rows[at].ID)
		}
	}
	return Entry{}, problem.Errorf(problem.UnknownRun, "no run was started from %s", scope.Dir).
		WithFix("name the run; the newest of all is %s (%s), and `sortie ls` lists the rest", newest.Run.ID, newest.Run.Name)
}

// own returns the rows of the innermost project that holds the user's folder.
func (s Scope) own(rows []Row) (own []Row) {
	nearest := 1
	for _, r := range rows {
		nearness := s.nearness(r)
		if nearness > nearest {
			own = nil
			nearest = nearness
		}
		if nearness == nearest {
			own = append(own, r)
		}
	}
	return own
}

// nearness is the length of the path that a run's project shares with the user's folder.
// It is 0 if the project does not hold that folder.
func (s Scope) nearness(r Row) int {
	if r.From == s.Dir {
		return len(s.Dir)
	}
	if r.Workdir == "" || len(r.Workdir) < len(s.Top) {
		return 0
	}
	rel, err := filepath.Rel(r.Workdir, s.Dir)
	if err != nil || !filepath.IsLocal(rel) {
		return 0
	}
	return len(r.Workdir)
}
