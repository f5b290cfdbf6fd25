package jobfile

import (
	"cmp"
	"errors"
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
	file, path, err := open(path)
	if err != nil {
		return nil, problem.From(err)
	}
	job := &Job{Plan: &plan.Plan{Workspace: plan.Shared, Limits: plan.DefaultLimits}, MaxBytes: units.GB, MaxFiles: 200_000}
	r := reader{job: job, base: filepath.Dir(path)}
	drafts := r.read(file.Root())
	problems := file.Problems

	p := job.Plan
	for _, d := range drafts {
		if d.restart {
			d.Restarts = d.maxRestarts
		}
		d.Primary = d.Primary || len(drafts) == 1
		p.Roles, p.Time = append(p.Roles, d.Role), max(p.Time, d.time)
	}
	isPrivate := slices.ContainsFunc(p.Roles, func(r plan.Role) bool { return holdsSecret(p, r.Setup.Envs) })
	if absolute, err := filepath.Abs(path); err == nil && isPrivate {
		p.SecretJobFile = text.Raw(absolute)
	}
	given, flagProblems := flags.apply(p)
	problems = append(problems, flagProblems...)
	job.Workdir, err = resolveWorkdir(path, r.workdir)
	problems.Add(problem.From(err)...)
	problems.Add(placeInputs(p, job.Workdir)...)
	if name, err := parseName(filepath.Base(job.Workdir)); p.Name == "" {
		if p.Name = name; err != nil {
			p.Name = "job"
		}
	}
	// A misspelt `run` is better reported once than also as a missing command.
	for _, fault := range validate(p) {
		if fault.ID != problem.NoCommand || !problem.Has(file.Problems, problem.UnknownKey) {
			problems.Add(fault)
		}
	}

	if problems.Err() != nil {
		job = nil
	}
	for _, d := range drafts {
		for _, name := range slices.Sorted(maps.Keys(d.nullEnvs)) {
			if !given[name] {
				problems.Add(missingEnv(name, d.nullEnvs[name]))
			}
		}
	}
	return job, problems
}

// Revise returns a copy of an earlier run's plan with the flags applied.
func Revise(earlier *plan.Plan, flags Flags) (*plan.Plan, problem.List) {
	p := *earlier
	p.Roles, p.RerunOf, p.Inherits = slices.Clone(p.Roles), earlier.ID, false
	p.Workspace = cmp.Or(p.Workspace, plan.Shared)
	for i := range p.Roles { // The target gives its secrets anew, and may be another.
		r := &p.Roles[i]
		r.Secrets = slices.DeleteFunc(slices.Clone(r.Secrets), func(name string) bool { return slices.Contains(r.TargetSecrets, name) })
		r.TargetSecrets = nil
	}
	_, problems := flags.apply(&p)
	return &p, append(problems, validate(&p)...)
}

func open(path string) (*yamlfile.File, string, error) {
	if path == "" {
		path = FindDefault()
	}
	if path == "" {
		file, err := yamlfile.Parse("", nil)
		return file, "", err
	}
	if program := interpreters[strings.ToLower(filepath.Ext(path))]; program != "" {
		return nil, "", problem.Errorf(problem.BadJobFile, "%s is a script, not a job file", path).WithFix("put the command after --, as in `sortie run -- %s`", text.Quote(program, path))
	}
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
		return nil, "", problem.Errorf(problem.FileNotFound, "there is no job file %s", path).WithFix("name a YAML file; a command goes after --, as in `sortie run -- python train.py`")
	}
	file, err := yamlfile.Read(path)
	return file, path, err
}

var interpreters = map[string]string{".py": "python", ".sh": "bash", ".r": "Rscript", ".jl": "julia"}

// resolveWorkdir finds the project: what the file names, or the file's own folder, or the current one.
func resolveWorkdir(jobFile string, named *string) (string, error) {
	home, _ := os.UserHomeDir()
	dir := filepath.Dir(jobFile)
	if named != nil {
		dir = localPath(dir, *named)
	}
	absolute, err := filepath.Abs(dir)
	if err == nil {
		absolute, err = filepath.EvalSymlinks(absolute)
	}
	if info, statErr := os.Stat(absolute); err != nil || statErr != nil || !info.IsDir() {
		return "", problem.Errorf(problem.FileNotFound, "the workdir %s is not a folder", dir).WithFix("set `workdir:` to the project's folder, relative to the job file")
	}
	home, _ = filepath.EvalSymlinks(home)
	if below, err := filepath.Rel(absolute, home); named == nil && err == nil && filepath.IsLocal(below) {
		return "", problem.Errorf(problem.WorkdirTooWide, "the workdir would be %s, which holds your whole home folder", absolute).
			WithFix("run sortie in the project's folder; if you do mean this one, say so with `workdir:` in a job file")
	}
	return absolute, nil
}
