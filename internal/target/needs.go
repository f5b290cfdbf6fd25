package target

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"slices"

	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/env/display"
	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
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
func checkNeeds(t plan.Target, role *plan.Role, env shell.Environ) (engine string, problems problem.List) {
	if role.Image != nil {
		return chooseEngine(t, role.Image, env)
	}
	if tool := missingBuildTool(role.Environment, env); tool != "" {
		const fix = "install it there, or load it in the target's `modules` or `setup`"
		problems.Add(lacking(problem.CommandNotFound, t, tool, fix))
	}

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
	engine, err := container.Choose(t, image, func(name string) bool { return hasAnyProgram(env, name) })
	var problems problem.List
	problems.Add(problem.From(err)...)
	if runtime.GOOS != "linux" {
		const fix = "pick an ssh or Slurm target with --on"
		problems.Add(lacking(problem.NoContainerEngine, t, "Linux, which images need", fix))
	}
	return engine, problems
}

// missingBuildTool describes the program that an environment needs and the host lacks, or returns "".
func missingBuildTool(spec plan.Environment, env shell.Environ) string {
	python := "python" + cmp.Or(spec.Python, "3")
	switch {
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

// checkPaths finds the paths on the target that a plan names and that are not there.
func checkPaths(p *plan.Plan) problem.List {
	var problems problem.List
	for _, role := range p.Roles {
		for _, mount := range role.Mounts {
			if !mount.IsInProject() {
				problems.Add(checkPath(p.Target, "the source of the mount "+mount.Inside, mount.Host)...)
			}
		}
		for _, in := range role.Inputs {
			problems.Add(checkPath(p.Target, "the input "+in.Name, string(in.There))...)
		}

		if role.Image == nil || role.Image.Data.There == "" {
			continue
		}
		image := string(role.Image.Data.There)
		problems.Add(checkPath(p.Target, "the image", image)...)
		if role.Image.Format == plan.SIF && len(problems) == 0 {
			err := container.CheckSIF(provision.Expand(image), runtime.GOARCH)
			problems.Add(problem.From(err)...)
		}
	}
	return problems
}

func checkPath(t plan.Target, what, given string) problem.List {
	if given == "" {
		return nil
	}
	_, err := os.Stat(provision.Expand(given))
	if err == nil {
		return nil
	}
	id := problem.PermissionDenied
	if errors.Is(err, fs.ErrNotExist) {
		id = problem.FileNotFound
	}
	p := problem.Errorf(id, "%s, %s, cannot be used on %s: %w", what, given, t.Name, errors.Unwrap(err))
	return problem.List{p.WithFix("give a path that exists there")}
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
