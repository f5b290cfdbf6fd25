package jobfile

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
)

// A Job is a plan that still lacks its id, its target and its snapshot.
type Job struct {
	Plan *plan.Plan
	// Workdir is the absolute path of the project, with links resolved.
	Workdir string
	// MaxBytes and MaxFiles bound the snapshot.
	MaxBytes int64
	MaxFiles int
}

// DefaultFile is the usual name of a job file.
const DefaultFile = "sortie.yaml"

// FindDefault returns the job file in the current folder that Load takes when none is named, or "".
func FindDefault() string { return FindIn(".") }

// FindIn returns the name of the default job file in a folder, or "".
func FindIn(dir string) string {
	for _, name := range []string{DefaultFile, "sortie.yml"} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return name
		}
	}
	return ""
}

// Load reads the job file at path, or else the default one if there is one, and
// applies the flags. It returns no job if the job itself is not valid.
func Load(path string, flags Flags) (*Job, problem.List) {
	if path == "" {
		path = FindDefault()
	}
	file, err := open(path, flags.Stdin)
	if err != nil {
		return nil, problem.From(err)
	}

	p := &plan.Plan{Workspace: plan.Shared, Limits: plan.DefaultLimits}
	job := &Job{Plan: p, MaxBytes: units.GB, MaxFiles: 200_000}
	r := reader{job: job, base: filepath.Dir(path)}
	drafts := r.read(file.Root())
	addRoles(p, drafts)
	if path != Stdin {
		noteSecretJobFile(p, path)
	}

	job.Workdir, err = resolveWorkdir(path, r.workdir)
	// An --input takes the place of the input that it replaces. Any fault is found again below.
	_ = placeInputs(p, job.Workdir)
	given, flagProblems := flags.apply(p)
	problems := slices.Concat(file.Problems, flagProblems)
	problems.Add(problem.From(err)...)
	problems.Add(placeInputs(p, job.Workdir)...)
	if p.Name == "" {
		p.Name = nameAfter(job.Workdir)
	}

	// A misspelt `run` is better reported once than also as a missing command.
	hasUnknownKey := problem.Has(file.Problems, problem.UnknownKey)
	for _, fault := range validate(p) {
		if fault.ID != problem.NoCommand || !hasUnknownKey {
			problems.Add(fault)
		}
	}

	// A missing variable is the one problem of a job that still leaves the rest worth checking.
	if problems.Err() != nil {
		job = nil
	}
	problems.Add(missingEnvs(drafts, given)...)
	return job, problems
}

// addRoles makes the plan's roles. The run's time limit is the longest of theirs.
func addRoles(p *plan.Plan, drafts []draft) {
	for _, d := range drafts {
		role := d.Role
		if d.restart {
			role.Restarts = d.maxRestarts
		}
		if len(drafts) == 1 {
			role.Primary = true
		}
		p.Roles = append(p.Roles, role)
		p.Time = max(p.Time, d.time)
	}
}

// noteSecretJobFile records the job file's path if it holds a secret, so that a rerun can find that again.
func noteSecretJobFile(p *plan.Plan, path string) {
	isPrivate := slices.ContainsFunc(p.Roles, func(r plan.Role) bool { return holdsSecret(p, r.Setup.Envs) })
	if absolute, err := filepath.Abs(path); err == nil && (isPrivate || p.Notify.URL != "") {
		p.SecretJobFile = text.Raw(absolute)
	}
}

// nameAfter returns the name of a run that has been given none.
func nameAfter(workdir string) string {
	name, err := parseName(filepath.Base(workdir))
	if err != nil {
		return "job"
	}
	return name
}

// missingEnvs finds the variables that the file leaves null, and that no flag has given.
func missingEnvs(drafts []draft, given map[string]bool) (problems problem.List) {
	for _, d := range drafts {
		for _, name := range slices.Sorted(maps.Keys(d.nullEnvs)) {
			if given[name] {
				continue
			}
			where := d.nullEnvs[name]
			problems.Add(problem.Errorf(problem.MissingEnv,
				"%s is null, so its value must come from the command line", where).
				WithFix("pass --env %s=VALUE", name))
		}
	}
	return problems
}

// Revise returns a copy of an earlier run's plan with the flags applied.
func Revise(earlier *plan.Plan, flags Flags) (*plan.Plan, problem.List) {
	p := *earlier
	p.RerunOf = earlier.ID
	p.Inherits = false
	p.After = nil // It waits for no run whose files it does not use, unless a flag says so.
	p.Workspace = cmp.Or(p.Workspace, plan.Shared)

	// The target gives its secrets anew, and may be another.
	p.Roles = slices.Clone(p.Roles)
	for i := range p.Roles {
		r := &p.Roles[i]
		isTargets := func(name string) bool { return slices.Contains(r.TargetSecrets, name) }
		r.Secrets = slices.DeleteFunc(slices.Clone(r.Secrets), isTargets)
		r.TargetSecrets = nil
	}

	_, problems := flags.apply(&p)
	return &p, append(problems, validate(&p)...)
}

// open parses a job file. With no path, the file is empty.
func open(path string, stdin io.Reader) (*yamlfile.File, error) {
	if path == Stdin {
		return openStdin(stdin)
	}
	if path == "" {
		return yamlfile.Parse("", nil)
	}
	if program := interpreters[strings.ToLower(filepath.Ext(path))]; program != "" {
		return nil, problem.Errorf(problem.BadJobFile, "%s is a script, not a job file", path).
			WithFix("put the command after --, as in `sortie run -- %s`", text.Quote(program, path))
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
		return nil, problem.Errorf(problem.FileNotFound, "there is no job file %s", path).
			WithFix("name a YAML file; a command goes after --, as in `sortie run -- python train.py`")
	}
	return yamlfile.Read(path)
}

var interpreters = map[string]string{".py": "python", ".sh": "bash", ".r": "Rscript", ".jl": "julia"}

// resolveWorkdir finds the project: what the file names, or the file's own folder, or the current one.
func resolveWorkdir(jobFile string, named *string) (string, error) {
	dir := filepath.Dir(jobFile)
	if named != nil {
		dir = localPath(dir, *named)
	}
	resolved, isFolder := resolveFolder(dir)
	if !isFolder {
		return "", problem.Errorf(problem.FileNotFound, "the workdir %s is not a folder", dir).
			WithFix("set `workdir:` to the project's folder, relative to the job file")
	}
	if named == nil && holdsHome(resolved) {
		return "", problem.Errorf(problem.WorkdirTooWide,
			"the workdir would be %s, which holds your whole home folder", resolved).
			WithFix("run sortie in the project's folder; if you do mean this one, say so with `workdir:` in a job file")
	}
	return resolved, nil
}

// resolveFolder returns a folder's absolute path, with no links in it.
func resolveFolder(dir string) (resolved string, isFolder bool) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return "", false
	}
	resolved, err = filepath.EvalSymlinks(absolute)
	if err != nil {
		return "", false
	}
	info, err := os.Stat(resolved)
	return resolved, err == nil && info.IsDir()
}

// holdsHome reports whether a folder is the user's home, or lies above it.
func holdsHome(dir string) bool {
	home, _ := os.UserHomeDir()
	home, _ = filepath.EvalSymlinks(home)
	below, err := filepath.Rel(dir, home)
	return err == nil && filepath.IsLocal(below)
}
