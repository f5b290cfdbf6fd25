package provision

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/snapshot"
)

const (
	// environmentInside is where a container sees its environment, when it is built and when it is used.
	environmentInside = "/.sortie/env"
	// sourcesFile, in an environment, says what it was made from.
	sourcesFile = "sources.json"
	// CodeVariable names the folder of the run's code, in which an environment finds the project's own packages.
	CodeVariable = "SORTIE_CODE"
)

// installerSettings are the variables that package managers read unasked.
var installerSettings = []string{"PIP_*", "UV_*", "CONDA_*", "MAMBA_*", "RENV_*"}

// Activation returns the step that puts an environment to use. It must run in the working folder.
func Activation(dir string) shell.Step {
	return shell.Step{Script: "export " + CodeVariable + `="$PWD"` + "\n. " + text.Quote(dir+"/activate")}
}

// buildEnvironment returns the folder of an environment that was made from the same sources as this run has.
//
// Only a build shows what its sources are. So the first key covers just what is known beforehand. If the
// environment under that key was made from other sources, this run's version of those gives the next key.
// Runs that agree on all that a build reads thus follow the same keys to the same environment.
func (w *workshop) buildEnvironment(ctx context.Context) (string, error) {
	entries, err := snapshot.Manifest(ctx, w.store, w.plan.Snapshot)
	if err != nil {
		return "", err
	}
	spec := w.role.Environment
	b := &environmentBuild{
		workshop: w, entries: entries, vars: w.buildVariables(),
		name: "the environment of " + cmp.Or(strings.Join(spec.Files(), " and "), "Python "+spec.Python),
	}
	var known sources
	for _, name := range spec.Files() {
		known.Files = append(known.Files, text.Raw(name))
	}
	if spec.Pyproject != "" {
		known.Files = append(known.Files, text.Raw(path.Join(path.Dir(spec.Pyproject), "uv.lock")))
	}
	key := cache.Key(buildScript, projectScript, spec, w.platform(), known.digest(entries, b.vars))
	for {
		if noted, ok := b.notedSources(ctx, key); ok {
			if digest := noted.digest(entries, b.vars); digest != noted.Digest {
				key = cache.Key(key, digest)
				continue
			}
		}
		builtNow := false
		folder, err := w.get(ctx, cache.Recipe{Kind: cache.Environments, Key: key, Name: b.name, Build: func(dir string) error {
			builtNow = true
			return b.build(ctx, dir)
		}})
		if err != nil || builtNow {
			return folder, err
		}
		made, err := readSources(folder)
		if err != nil {
			return "", err
		}
		digest := made.digest(entries, b.vars)
		if digest == made.Digest {
			return folder, nil
		}
		b.noteSources(ctx, key, made)
		key = cache.Key(key, digest)
	}
}

// noteSources spares later cloud machines the download of an environment that they would only pass over.
func (b *builder) noteSources(ctx context.Context, key string, made sources) {
	if b.plan.Target.Traits.DiskDiesWithRun {
		_ = store.PutJSON(ctx, b.store, path.Join(cache.Environments, key, sourcesFile), made) // it only saves work
	}
}

// notedSources returns what noteSources has left for a key.
func (b *builder) notedSources(ctx context.Context, key string) (noted sources, ok bool) {
	if !b.plan.Target.Traits.DiskDiesWithRun {
		return noted, false
	}
	err := store.GetJSON(ctx, b.store, path.Join(cache.Environments, key, sourcesFile), &noted)
	return noted, err == nil
}

func readSources(environment string) (sources, error) {
	var s sources
	data, err := os.ReadFile(filepath.Join(environment, sourcesFile))
	if err != nil {
		return s, err
	}
	err = json.Unmarshal(data, &s)
	return s, err
}

// buildVariables returns the variables that a build sees, but for those of the host that
// differ from one login or job to the next, and do not change what is installed.
func (w *workshop) buildVariables() shell.Environ {
	vars := w.host.Without("PWD", "OLDPWD", "TMPDIR", "SLURM_*", "SSH_*", "SORTIE_*", "CONDA_*", "MAMBA_*",
		"PIP_CACHE_DIR", "PIP_LOG", "UV_CACHE_DIR", "UV_RUN_RECURSION_DEPTH")
	if w.image != "" {
		vars = vars.Only("PIP_*", "UV_*")
	}
	vars = vars.With(w.secrets.Of(w.role))
	for _, env := range slices.Concat(w.plan.Target.Setup.Envs, w.role.Setup.Envs) {
		vars[env.Name] = env.Expand(
			func(literal string) string { return literal },
			func(name string) string { return vars[name] })
	}
	return vars
}

// platform is all that an environment depends on besides its sources.
func (w *workshop) platform() []any {
	parts := []any{runtime.GOOS, runtime.GOARCH, w.imageKey}
	if w.image != "" {
		return parts
	}
	release, _ := os.ReadFile("/etc/os-release")
	parts = append(parts, release, w.plan.Target.Setup.Modules, w.role.Setup.Modules)
	if w.plan.Target.Traits.MachinePerNode { // a default image's tag moves on to newer versions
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
