package target

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/env/display"
	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/cache"
)

// checkNeeds finds what a role needs that this host, with these variables, cannot give. It returns the engine for its image.
func checkNeeds(t plan.Target, role *plan.Role, env shell.Environ) (engine string, problems problem.List) {
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { _, err := process.LookPath(name, env["PATH"], ""); return err == nil })
	}
	lacks := func(id, what, fix string) {
		problems.Add(problem.Errorf(id, "%s has no %s", t.Name, what).WithFix("%s", fix))
	}
	if role.Image != nil {
		var err error
		engine, err = container.Choose(t, role.Image, func(name string) bool { return has(name) })
		if problems.Add(problem.From(err)...); runtime.GOOS != "linux" {
			lacks("no-container-engine", "Linux, which images need", "pick an ssh or Slurm target with --on")
		}
		return engine, problems
	}

	const provide = "install it there, or load it in the target's `modules` or `setup`"
	switch spec := role.Environment; {
	case spec.Conda != "":
		if !has("micromamba", "mamba", "conda") && env["CONDA_EXE"] == "" {
			lacks("command-not-found", "micromamba, mamba or conda to build "+spec.Conda+" with", provide)
		}
	case spec.R != "" && !has("Rscript"):
		lacks("command-not-found", "Rscript to restore "+spec.R+" with", provide)
	case spec.HasPython() && !has("uv", "python"+cmp.Or(spec.Python, "3")):
		lacks("command-not-found", "python"+cmp.Or(spec.Python, "3")+", and no uv to get one", provide)
	}
	if role.Display == plan.VirtualDisplay && !has(display.Server) && role.Environment.Conda == "" {
		missing := display.Missing("on " + t.Name)
		if t.Traits.HasLoginNode || len(role.Setup.Steps) > 0 { // the compute nodes, or the job's setup, may have it
			missing.Severity = problem.Warning
		}
		problems.Add(missing)
	}
	return "", problems
}

// checkPaths finds the paths on the target that a plan names and that are not there.
func checkPaths(p *plan.Plan) (problems problem.List) {
	check := func(what, path string) {
		if _, err := os.Stat(provision.Expand(path)); path != "" && err != nil {
			id := "permission-denied"
			if errors.Is(err, fs.ErrNotExist) {
				id = "file-not-found"
			}
			problems.Add(problem.Errorf(id, "%s, %s, cannot be used on %s: %v", what, path, p.Target.Name, errors.Unwrap(err)).WithFix("give a path that exists there"))
		}
	}
	for _, role := range p.Roles {
		for _, m := range role.Mounts {
			if !m.IsInProject() {
				check("the source of the mount "+m.Inside, m.Host)
			}
		}
		for _, in := range role.Inputs {
			check("the input "+in.Name, string(in.There))
		}
		if image := role.Image; image != nil {
			if check("the image", string(image.Data.There)); image.Format == plan.SIF && image.Data.There != "" && problems == nil {
				problems.Add(problem.From(container.CheckSIF(provision.Expand(string(image.Data.There)), runtime.GOARCH))...)
			}
		}
	}
	return problems
}

// An ImageQuery asks how an image can get to a target.
type ImageQuery struct {
	Engine, Digest string
	// Ref, if set, is where anyone can pull it from.
	Ref string
}

// An ImageAnswer says whether the target has the image, and if not, whether it can reach its registry.
type ImageAnswer struct{ Cached, Reachable bool }

// FindImage implements Target.
func (s *Site) FindImage(ctx context.Context, q ImageQuery) (a ImageAnswer, _ error) {
	if s.config.Traits.MachinePerNode { // A machine is new each time, and reaches what anyone can.
		return ImageAnswer{Reachable: q.Ref != "" && !s.config.Traits.IsOffline}, nil
	}
	// Podman and Docker keep images where sortie does not see them go, so for those the source is always provided.
	if a.Cached = container.UsesSIF(q.Engine) && cache.IsReady(ctx, s.cache, cache.Images, provision.ImageKey(q.Engine, q.Digest)); a.Cached || q.Ref == "" {
		return a, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, container.RegistryURL(q.Ref), nil)
	if err != nil {
		return a, err
	}
	if response, err := http.DefaultClient.Do(request); err == nil {
		a.Reachable = response.Body.Close() == nil && response.Header.Get("Docker-Distribution-Api-Version") != "" || response.StatusCode == http.StatusUnauthorized
	}
	return a, nil
}
