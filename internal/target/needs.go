package target

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/env/display"
	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	stores "github.com/sortie/sortie/internal/store/all"
)

// lacking returns the problem of a target that does not have something.
func lacking(id string, t plan.Target, what, fix string) problem.Problem {
	return problem.Errorf(id, "%s has no %s", t.Name, what).WithFix("%s", fix)
}

// hasAnyProgram reports whether one of these programs is on the PATH.
func hasAnyProgram(env shell.Environ, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := process.LookPath(name, env["PATH"], "")
		return err == nil
	})
}

// checkNeeds finds what a role needs that this host, with these variables, cannot give.
// It returns the engine for the role's image.
func checkNeeds(
	ctx context.Context, t plan.Target, role *plan.Role, env shell.Environ,
) (engine string, problems problem.List) {
	if role.Image != nil {
		return chooseEngine(t, role.Image, env)
	}
	if tool := missingBuildTool(t, role.Environment, env); tool != "" {
		const fix = "install it there, or load it in the target's `modules` or `setup`"
		problems.Add(lacking(problem.CommandNotFound, t, tool, fix))
	}
	problems.Add(checkPython(ctx, t, role.Environment, env)...)

	needsDisplay := role.Display == plan.VirtualDisplay && role.Environment.Conda == ""
	if needsDisplay && !hasAnyProgram(env, display.Server) {
		missing := display.Missing("on " + t.Name)
		// The compute nodes, or the job's setup, may have it.
		if t.Traits.HasLoginNode || len(role.Setup.Steps) > 0 {
			missing = missing.AsWarning()
		}
		problems.Add(missing)
	}
	return "", problems
}

func chooseEngine(t plan.Target, image *plan.Image, env shell.Environ) (string, problem.List) {
	engine, err := container.Choose(t, image, func(name string) bool {
		// An engine that only the compute nodes need cannot be looked for from here.
		return t.BuildInJob && name == t.Engine || hasAnyProgram(env, name)
	})
	var problems problem.List
	problems.Add(problem.From(err)...)
	if runtime.GOOS != "linux" {
		const fix = "pick an ssh or Slurm target with --on"
		problems.Add(lacking(problem.NoContainerEngine, t, "Linux, which images need", fix))
	}
	return engine, problems
}

// missingBuildTool describes the program that an environment needs and the host lacks, or returns "".
func missingBuildTool(t plan.Target, spec plan.Environment, env shell.Environ) string {
	python := "python" + cmp.Or(spec.Python, "3")
	switch {
	case t.Installer == plan.UV && spec.Requirements+spec.Pyproject != "" && !hasAnyProgram(env, plan.UV):
		return "uv, which is its `installer`"
	case spec.Conda != "": // Conda brings all the rest.
		if env["CONDA_EXE"] == "" && !hasAnyProgram(env, "micromamba", "mamba", "conda") {
			return "micromamba, mamba or conda to build " + spec.Conda + " with"
		}
	case spec.R != "" && !hasAnyProgram(env, "Rscript"):
		return "Rscript to restore " + spec.R + " with"
	case spec.HasPython() && !hasAnyProgram(env, "uv", python):
		return python + ", and no uv to get one"
	}
	return ""
}

var oldPython = text.Pattern(`^Python (3\.[0-8])\.`)

// checkPython warns if an environment would be built on a system's own Python that few packages still support.
func checkPython(ctx context.Context, t plan.Target, spec plan.Environment, env shell.Environ) problem.List {
	python, err := process.LookPath("python3", env["PATH"], "")
	if err != nil || !spec.HasPython() || spec.Python != "" || spec.Conda != "" {
		return nil //nolint:nilerr // Another check finds a missing Python.
	}
	cmd := exec.Command(python, "--version")
	cmd.Env = env.List()
	version, _, _ := process.Output(ctx, cmd) // The build reports a Python that does not run.
	match := oldPython().FindStringSubmatch(version)
	if match == nil {
		return nil
	}
	const format = "the python3 of %s is %s, so the environment will get old versions of its packages, or none"
	return problem.List{problem.Warnf(problem.PackageBuildFailed, format, t.Name, match[1]).
		WithFix("load a newer one in the target's `modules`, or set `python` under `environment`")}
}

// checkPaths finds the paths on the target that a plan names and that are not there.
// Those that use variables are left to the probes, which know them.
func checkPaths(p *plan.Plan) (problems problem.List) {
	for i := range p.Roles {
		problems.Add(checkRolePaths(p.Target, &p.Roles[i], nil)...)
	}
	return problems
}

// checkRolePaths is checkPaths for one role. env is what its probe has found, or nil.
func checkRolePaths(t plan.Target, role *plan.Role, env shell.Environ) problem.List {
	if role.Image != nil && env != nil { // The probe has left out the job's own.
		env = env.WithEnvs(role.Setup.Envs)
	}
	var problems problem.List
	check := func(what, given string) (path string) {
		if given == "" || env == nil && strings.Contains(given, "$") {
			return ""
		}
		path, err := findPath(t, what, given, env)
		problems.Add(problem.From(err)...)
		return path
	}

	for _, mount := range role.Mounts {
		if !mount.IsInProject() {
			check("the source of the mount "+mount.Inside, mount.Host)
		}
	}
	for _, in := range role.Inputs {
		check("the input "+in.Name, string(in.There))
	}
	if role.Image != nil {
		file := check("the image", string(role.Image.Data.There))
		if file != "" && role.Image.Format == plan.SIF {
			problems.Add(problem.From(container.CheckSIF(file, runtime.GOARCH))...)
		}
	}
	return problems
}

// findPath expands a path on the target, and makes sure that it is there.
func findPath(t plan.Target, what, given string, env shell.Environ) (string, error) {
	path, err := provision.Expand(given, env)
	if err != nil {
		return "", err
	}
	_, err = os.Stat(path)
	if err == nil {
		return path, nil
	}

	id := problem.PermissionDenied
	if errors.Is(err, fs.ErrNotExist) {
		id = problem.FileNotFound
	}
	if strings.Contains(given, "$") {
		given += " (" + path + ")"
	}
	return "", problem.Errorf(id, "%s, %s, cannot be used on %s: %w", what, given, t.Name, errors.Unwrap(err)).
		WithFix("give a path that exists there")
}

// checkURLs finds the inputs in buckets that cannot be read with this access.
func checkURLs(ctx context.Context, access stores.Access, roles ...plan.Role) problem.List {
	var problems problem.List
	for _, role := range roles {
		for _, in := range role.Inputs {
			if in.URL == "" {
				continue
			}
			err := stores.CheckInput(ctx, in.URL, access)
			if err == nil {
				continue
			}
			p := problem.First(err)
			p.Message = "the input " + in.Name + ": " + p.Message
			if p.ID == problem.CloudUnavailable {
				p = p.AsWarning()
			}
			problems.Add(p)
		}
	}
	return problems
}
