package client

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/env/image"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/project/preflight"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/target"
)

// A Checked is a job that has been through every check, and may be submitted if it has no errors.
type Checked struct {
	Plan     *plan.Plan
	Problems problem.List
	// Notes say what the job will get, such as its Python and the site's defaults.
	Notes  []string
	Report target.Report

	config backend.Config
	target target.Target
	// The code comes from tree, or else from the run earlier.
	tree    *files.Tree
	earlier *index.Entry
	// inherited lists the files of that run which this one starts with.
	inherited mirror.Listing
	// draft, if set, waits for the snapshot that was begun during the checks.
	draft func() *snapshot.Draft

	// credentials names the variables that became secrets for how they look.
	credentials []string
	secrets     secret.Values
	sources     map[text.Raw]*input.Source
	images      map[plan.Image]*image.Source
	hinted      bool
}

// LendStdin gives the job's process this standard input, if the job is to run on this machine.
func (checked *Checked) LendStdin(stdin *os.File) {
	if site, ok := checked.target.(*target.Site); ok {
		site.LendStdin(stdin)
	}
}

// Check checks a job for the named target, or for the default one.
func (c *Client) Check(ctx context.Context, job *jobfile.Job, on string) *Checked {
	checked := &Checked{Plan: job.Plan}
	all, err := c.Targets()
	if err == nil {
		checked.config, err = all.Get(on)
	}
	if err != nil {
		checked.Problems = problem.From(err)
		return checked
	}
	options := files.Options{Dir: job.Workdir, Exclude: c.ownFolders(all.All), Private: c.privateFiles(job), MaxBytes: job.MaxBytes, MaxFiles: job.MaxFiles}
	for _, role := range job.Plan.Roles {
		for _, in := range role.Inputs {
			options.Inputs = append(options.Inputs, string(in.At))
		}
		if role.Image != nil && role.Image.Format != plan.Dockerfile && role.Image.Data.Here != "" {
			options.Exclude = append(options.Exclude, string(role.Image.Data.Here))
		}
	}
	var scanning sync.WaitGroup
	var dirty *bool
	scanning.Go(func() {
		checked.tree = files.Scan(ctx, options)
		if checked.config.Host != "" && checked.tree.Problems.Err() == nil {
			checked.draft = sync.OnceValue(func() *snapshot.Draft { return c.uploadOf(checked).Draft(ctx) })
			go checked.draft()
		}
		if checked.tree.Commit != "" {
			dirty = files.IsDirty(ctx, options.Dir)
		}
	})
	// How many trials may run at once depends on how many files each unpacks.
	if job.Plan.Sweep != nil {
		scanning.Wait()
		job.Plan.Snapshot.Files = len(checked.tree.Files)
	}
	c.checkTarget(ctx, checked)
	scanning.Wait()

	checked.Plan.GitCommit, checked.Plan.GitDirty, checked.Plan.PythonPath = checked.tree.Commit, dirty, checked.tree.PythonPath()
	checked.Problems.Add(checked.tree.Problems...)
	checked.review(checked.tree.Bytes)
	c.checkNeeds(ctx, checked)
	checked.Notes = append(checked.Notes, c.hints(checked)...)
	return checked
}

// ownFolders lists sortie's folders on this machine, the roots of targets here included.
func (c *Client) ownFolders(configs []backend.Config) []string {
	user, _ := os.UserHomeDir()
	own := append(c.Home.Own(), filepath.Join(user, strings.TrimPrefix(backend.DefaultRoot, "~")))
	for _, config := range configs {
		if config.Host != "" || config.Traits.DiskDiesWithRun {
			continue
		}
		if site, err := target.Open(config); err == nil {
			root, cache := site.Dirs()
			own = append(own, string(root), string(cache))
		}
	}
	return own
}

// CheckRerun checks an earlier run's code with flags over its settings. It stays
// on its target unless on names another. With resume it starts from that run's files.
func (c *Client) CheckRerun(ctx context.Context, earlier index.Entry, flags jobfile.Flags, on string, resume bool) (*Checked, error) {
	source, err := c.reach(c.whereIs(earlier))
	if err != nil {
		return nil, err
	}
	was, err := fetch(ctx, c, func() (*plan.Plan, error) { return kinds.Runs(source.Store()).Plan(ctx, earlier.Run.ID) })
	if err != nil {
		return nil, err
	}
	all, err := c.Targets()
	if err != nil {
		return nil, err
	}
	checked := &Checked{earlier: &earlier}
	if checked.config, err = all.Get(cmp.Or(on, earlier.Where.Name)); err != nil {
		return nil, err
	}
	if checked.config.Name != was.Target.Name { // one cluster's partition and account mean nothing on another
		was.Target = plan.Target{}
		for i, role := range was.Roles {
			if role.Image != nil && role.Image.Ref != "" && role.Image.Data.Tree == "" { // the same digest, by whatever way leads there
				was.Roles[i].Image = &plan.Image{Given: "docker://" + role.Image.Ref, Format: plan.Registry}
			} else if role.Image != nil && checked.config.Traits.PlatformRunsImage && flags.Image == "" {
				return nil, problem.Errorf(problem.ImagePullFailed, "run %s had its image as a file, and %s pulls from registries", was.ID, kindOf(checked.config).Platform).WithFix("name the image again with --image")
			}
		}
	}
	if checked.Plan, checked.Problems = jobfile.Revise(was, flags); checked.Problems.Err() != nil {
		return nil, checked.Problems
	}
	if resume && was.Sweep != nil {
		return nil, problem.Errorf(problem.BadValue, "run %s is a sweep, whose files are its trials'", was.ID).WithFix("name one, as in `sortie rerun %s.1 --resume`", was.ID)
	}
	var notes []string
	checked.Plan.Inherits = resume
	if resume {
		view, err := c.Status(ctx, earlier)
		if err != nil {
			return nil, err
		}
		if !view.State.Final() {
			checked.Problems.Add(problem.Errorf(problem.RunActive, "run %s is still %s, so its files are not final", view.ID, view.State).
				WithFix("`sortie wait %s` or `sortie cancel %[1]s` first", view.ID))
		} else if notes, err = c.checkInherited(ctx, checked, source, was); err != nil {
			return nil, err
		}
	}
	c.checkTarget(ctx, checked)
	checked.review(0)
	checked.Notes = append(checked.Notes, notes...)
	checked.Problems.Add(checked.checkEdits(ctx, source.Store())...)
	c.checkNeeds(ctx, checked)
	return checked, nil
}

// checkTarget completes the plan with its id and its target, and has the target check it.
func (c *Client) checkTarget(ctx context.Context, checked *Checked) {
	p, flagged := checked.Plan, checked.Plan.Target
	p.ID, p.Target, p.Runner, p.StaticRunner = plan.NewID(time.Now()), checked.config.Target, "", ""
	checked.Problems.Add(applyRunOptions(&p.Target, flagged.Options)...)

	var missing problem.List
	checked.secrets, checked.credentials, missing = jobfile.TakeSecrets(p)
	checked.Problems.Add(missing...)

	if checked.Problems.Add(checkResources(p)...); p.Target.Traits.PlatformStartsNodes {
		p.Runner = c.runnerName(kindOf(checked.config).Arch)
	}
	var err error
	if checked.target, err = c.reach(checked.config); err == nil {
		checked.Report, err = fetch(ctx, c, func() (target.Report, error) {
			return checked.target.Check(ctx, target.CheckRequest{Plan: p, Probes: preflight.Probes(p)})
		})
	}
	if err != nil {
		checked.Report = target.Report{Request: target.Draft(checked.config, p), Problems: problem.From(err)}
	}
	checked.Problems.Add(checked.Report.Problems...)
	p.Target.Options = p.Target.Options.With(checked.Report.Options)
}

// kindOf returns a target's kind, which the targets file has checked.
func kindOf(config backend.Config) backend.Kind {
	kind, _ := kinds.Get(config.Kind)
	return kind
}

// applyRunOptions puts the options that a run's own flags have given over its target's.
func applyRunOptions(t *plan.Target, given plan.Options) (problems problem.List) {
	kind := kindOf(backend.Config{Target: *t})
	for _, key := range kinds.Keys() {
		value, isGiven := given[key.Name]
		switch {
		case !key.PerRun || !isGiven:
		case kind.HasKey(key.Name):
			t.Options = t.Options.With(plan.Options{key.Name: value})
		default:
			problems.Add(problem.Warnf(problem.NotSlurm, "--partition, --account and --qos mean nothing on %s", t.Name).WithFix("pick a Slurm target with --on"))
		}
	}
	return problems
}

// review adds what follows from the project and the target's report together.
func (checked *Checked) review(bytes int64) {
	report := checked.Report
	inferred := preflight.InferFrameworks(checked.Plan, checked.tree)
	problems, notes := preflight.Review(checked.Plan, checked.tree, report.Probed)
	checked.Problems.Add(problems...)
	checked.Notes = slices.Concat(report.Request.Notes, ignoredNotes(checked.Plan), inferred, notes)
	if checked.credentials != nil {
		checked.Notes = append(checked.Notes, "handled as secrets, since they look like credentials: "+strings.Join(checked.credentials, ", "))
	}
	if p := checked.Plan; p.Sweep != nil {
		checked.Notes = append(checked.Notes, fmt.Sprintf("a %s sweep of %s, up to %d at once", p.Sweep.Method, text.Count(p.Sweep.Trials, "trial"), p.Workers()))
	}
	if p := checked.Plan; p.Target.Traits.DiskDiesWithRun && p.Workspace == plan.Shared && len(p.Nodes()) > 1 {
		checked.Notes = append(checked.Notes, "each machine has its own disk, so a node sees what the others write only in the next attempt")
	}
	if report.Packs == nil { // the root is not usable, which has been said
		return
	}
	for _, size := range report.Packs { // at best, all of these are of this project
		bytes -= size
	}
	if needed := max(0, bytes) + units.MB; report.Free < needed {
		checked.Problems.Add(problem.Errorf(problem.DiskFull, "the root %s is out of space: it has %s free, and the run needs %s", report.Root, units.Size(report.Free), units.Size(needed)).
			WithFix("free some with `sortie rm` and `sortie gc`, or give the target a root on a larger disk"))
	}
}
