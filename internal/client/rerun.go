package client

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/project/preflight"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/store/workspace"
)

// RerunOptions say how a rerun differs from the earlier run.
type RerunOptions struct {
	Flags jobfile.Flags
	// On names the target, if it is not that of the earlier run.
	On string
	// Resume starts the rerun from the earlier run's files.
	Resume bool
	// Failed runs only those trials of a sweep that failed.
	Failed bool
}

// CheckRerun checks this run's code and settings for a new run.
func (r *Run) CheckRerun(ctx context.Context, options RerunOptions) (*Checked, error) {
	earlier, err := r.Load(ctx)
	if err != nil {
		return nil, err
	}
	if earlier.Plan.Hold != nil {
		return nil, problem.Errorf(problem.BadValue, "run %s is a hold, and has no command to run again", r.ID()).
			WithFix("`sortie hold` gets another, and `sortie run --from %s` starts among copies of its files", r.ID())
	}
	t, err := r.client.FindTarget(cmp.Or(options.On, r.Entry.Where.Name))
	if err != nil {
		return nil, err
	}
	base, err := moveToTarget(earlier.Plan, t.Config, options.Flags)
	if err != nil {
		return nil, err
	}
	var notes []string
	if options.Failed {
		note, err := r.keepFailedTrials(ctx, base)
		if err != nil {
			return nil, err
		}
		notes = append(notes, note)
	}
	base, flags, err := r.buildOnAgain(ctx, base, options)
	if err != nil {
		return nil, err
	}
	revised, problems := jobfile.Revise(base, flags)
	if problems.Err() != nil {
		return nil, problems
	}

	check := newChecker(t, revised)
	check.Problems = problems
	check.earlier = r
	var resumeNotes []string
	if options.Resume {
		resumeNotes, err = check.checkResume(ctx, earlier)
		if err != nil {
			return nil, err
		}
	}

	check.completePlan()
	check.checkEarlier(ctx)
	check.askTarget(ctx)
	check.checkWait()
	check.review()
	check.checkSpace(0) // The earlier run's code may be there already.
	check.Notes = slices.Concat(check.Notes, notes, resumeNotes)
	check.checkEdits(earlier)
	check.checkNeeds(ctx)
	return check.Checked, nil
}

// moveToTarget returns a copy of a plan without what is tied to its own target, if it is to run on another.
func moveToTarget(earlier *plan.Plan, to backend.Config, flags jobfile.Flags) (*plan.Plan, error) {
	p := clonePlan(earlier)
	p.In = "" // A guest's rerun gets an allocation of its own.
	p.TakesInput = false
	if to.Name == earlier.Target.Name {
		return p, nil
	}

	// One cluster's partition and account mean nothing on another.
	p.Target = plan.Target{}
	for i, role := range p.Roles {
		img := role.Image
		if img == nil || img.Format == plan.Registry && img.Ref == "" { // Only its name is known.
			continue
		}
		if img.Ref != "" && img.Data.Tree == "" {
			// The new target gets the same digest, by whatever way leads there.
			p.Roles[i].Image = &plan.Image{Given: "docker://" + img.Ref, Format: plan.Registry}
		} else if to.Traits.PlatformRunsImage && flags.Image == "" {
			return nil, problem.Errorf(problem.ImagePullFailed,
				"run %s had its image as a file, and %s pulls from registries", p.ID, kindOf(to.Target).Platform).
				WithFix("name the image again with --image")
		}
	}
	return p, nil
}

// checkResume finds the files that a rerun starts from. It returns what the user should know of them.
func (c *checker) checkResume(ctx context.Context, earlier *Stored) (notes []string, err error) {
	id := earlier.Plan.ID
	if earlier.Plan.Sweep != nil {
		return nil, problem.Errorf(problem.BadValue, "run %s is a sweep, whose files are its trials'", id).
			WithFix("name one, as in `sortie rerun %s.1 --resume`", id)
	}
	c.Plan.Inherits = true

	view, err := c.earlier.Status(ctx)
	if err != nil {
		return nil, err
	}
	if !view.State.Final() {
		c.Problems.Add(problem.Errorf(problem.RunActive, "run %s is still %s, so its files are not final", id, view.State).
			WithFix("`sortie wait %s` or `sortie cancel %[1]s` first", id))
		return nil, nil
	}

	produced, err := c.earlier.listFiles(ctx)
	if err != nil {
		return nil, err
	}
	if produced.Warnings != nil {
		c.Problems.Add(problem.Warnf(problem.Incomplete, "in run %s, %s", id, strings.Join(produced.Warnings, "; ")).
			WithFix("make sure that the job can go on without them"))
	}

	// In format 1 every node had a folder of its own. They become one, unless that would lose a file.
	isFormatOne := earlier.Plan.Workspace == ""
	clashes := workspace.Clashes(produced.Listing)
	if isFormatOne && clashes != nil {
		c.Plan.Workspace = plan.PerNode
		notes = append(notes, "each node keeps a folder of its own, since they have their own "+text.Some(clashes, 3))
	}
	c.inherited = workspace.Inherit(c.Plan, produced.Listing, isFormatOne)
	return notes, nil
}

// checkEdits warns of the files that a rerun's command names, and that are no longer as the earlier run had them.
func (c *checker) checkEdits(earlier *Stored) {
	project := string(c.earlier.Entry.Workdir)
	if project == "" {
		return
	}
	entries, _ := earlier.manifest() // If the code is gone, the submit says so.
	if entries == nil {
		return
	}

	var edited, added []string
	for _, name := range preflight.NamedFiles(c.Plan) {
		file := filepath.Join(project, filepath.FromSlash(name))
		if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() {
			continue
		}
		entry, wasSent := findEntry(entries, name)
		if wasSent && hasChanged(file, entry) {
			edited = append(edited, name)
		} else if !wasSent && preflight.IsScriptName(name) {
			added = append(added, name)
		}
	}

	const fix = "`sortie run` sends today's code, and `sortie run --from %s` starts that from this run's files"
	id := c.earlier.ID()
	if edited != nil {
		c.Problems.Add(problem.Warnf(problem.CodeChanged,
			"changed since run %s, whose frozen version is used: %s", id, text.Some(edited, 5)).WithFix(fix, id))
	}
	if added != nil {
		c.Problems.Add(problem.Warnf(problem.CodeChanged,
			"not in the frozen code of run %s, which is what runs: %s", id, text.Some(added, 5)).WithFix(fix, id))
	}
}

// hasChanged reports whether a file is known to differ from a snapshot's entry.
func hasChanged(file string, entry snapshot.Entry) bool {
	hash := snapshot.HashFile(file)
	return hash != "" && hash != entry.ContentHash()
}
