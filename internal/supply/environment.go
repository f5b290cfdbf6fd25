package supply

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/cache"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/process"
	"github.com/sortie/sortie/internal/shell"
	"github.com/sortie/sortie/internal/snapshot"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/text"
)

// environmentInside is where a container sees its environment, when it is built and when it is used.
const environmentInside = "/.sortie/env"

//go:embed build.sh
var buildScript string

// Activation returns the step that puts an environment to use.
func Activation(dir string) shell.Step {
	return shell.Step{Script: ". " + text.Quote(dir+"/activate")}
}

func (w *workshop) buildEnvironment(ctx context.Context) (string, error) {
	spec := w.role.Environment
	entries, err := snapshot.Manifest(ctx, w.store, w.plan.Snapshot)
	if err != nil {
		return "", err
	}
	project, err := os.MkdirTemp(w.scratch, "project-")
	if err != nil {
		return "", err
	}
	sources, err := sourcesOf(spec, w.installerSettings(), entries, func(e snapshot.Entry) ([]byte, error) { return snapshot.ReadFile(ctx, w.store, e) })
	if err != nil {
		return "", err
	}

	name := "the environment of " + cmp.Or(strings.Join(spec.Files(), " and "), "Python "+spec.Python)
	return w.get(ctx, cache.Recipe{
		Kind: cache.Environments, Key: cache.Key(buildScript, spec, sources, w.platform()), Name: name,
		Build: func(dir string) error {
			err := errors.Join(unpack(ctx, w.store, entries, project), os.MkdirAll(w.cache.Path(cache.Downloads), 0o700))
			var own string
			if err == nil {
				own, err = dropOwnCode(project, sources)
			}
			if err != nil {
				return err
			}
			vars := shell.Environ{
				"sortie_requirements": spec.Requirements, "sortie_pyproject": spec.Pyproject, "sortie_conda": spec.Conda, "sortie_r": spec.R,
				"sortie_python": spec.Python, "sortie_image": w.imageKey, "sortie_own": own,
			}
			err = w.run(ctx, buildScript, vars, map[string]plan.Mount{
				"sortie_env": {Inside: environmentInside, Host: dir}, "sortie_project": {Inside: "/.sortie/project", Host: project},
				"sortie_downloads": {Inside: "/.sortie/downloads", Host: w.cache.Path(cache.Downloads)},
			})
			return toolFailure(err, "package-build-failed", "building "+name, "correct the file and submit again; `sortie logs "+w.plan.ID+"` has the whole build")
		},
	})
}

// installerSettings returns the job's variables that tell package managers where to look.
func (w *workshop) installerSettings() shell.Environ {
	settings := shell.Environ{}
	for _, env := range slices.Concat(w.plan.Target.Setup.Envs, w.role.Setup.Envs) {
		settings[env.Name] = string(env.Value)
	}
	return settings.Only("PIP_*", "UV_*", "CONDA_*", "MAMBA_*", "RENV_*")
}

// platform is all that an environment depends on besides its files.
func (w *workshop) platform() []any {
	parts := []any{runtime.GOOS, runtime.GOARCH, w.imageKey, w.installerSettings()}
	if w.image != "" {
		return parts
	}
	release, _ := os.ReadFile("/etc/os-release")
	parts = append(parts, release, w.plan.Target.Setup.Modules, w.role.Setup.Modules)
	if w.plan.Target.IsCloud() { // a default image's tag moves on to newer versions
		parts = append(parts, w.host.Only("R_VERSION", "PYTHON_VERSION"))
	}
	// The environment links to these, and breaks when they move.
	spec, tools := w.role.Environment, map[string]string{}
	for tool, used := range map[string]bool{"python3": spec.HasPython(), "Rscript": spec.R != ""} {
		if found, _ := process.LookPath(tool, w.host["PATH"], ""); used && spec.Conda == "" {
			tools[tool], _ = filepath.EvalSymlinks(found)
		}
	}
	return append(parts, tools)
}

func unpack(ctx context.Context, s store.Store, entries []snapshot.Entry, into string) error {
	root, err := os.OpenRoot(into)
	if err != nil {
		return err
	}
	defer root.Close()
	return snapshot.Unpack(ctx, s, entries, root, time.Now())
}
