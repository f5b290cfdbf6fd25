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
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/snapshot"
)

const (
	// environmentInside is where a container sees its environment, when it is built and when it is used.
	environmentInside = "/.sortie/env"
	// projectInside is where a container sees the builder's copy of the project.
	projectInside = "/.sortie/project"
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
func (b *roleBuilder) buildEnvironment(ctx context.Context) (string, error) {
	entries, err := snapshot.Manifest(ctx, b.store, b.plan.Snapshot)
	if err != nil {
		return "", err
	}
	spec := b.role.Environment
	vars := b.buildVariables()
	build := &environmentBuild{
		roleBuilder: b,
		name:        "the environment of " + cmp.Or(strings.Join(spec.Files(), " and "), "Python "+spec.Python),
		entries:     entries,
		vars:        vars,
		installer:   b.chooseInstaller(vars),
	}

	key := cache.Key(buildScript, projectScript, spec, build.installer, b.platform(), knownSources(spec).digest(entries, vars))
	for {
		if noted, ok := b.notedSources(ctx, key); ok {
			if digest := noted.digest(entries, vars); digest != noted.Digest {
				key = cache.Key(key, digest)
				continue
			}
		}

		builtNow := false
		folder, err := b.get(ctx, cache.Recipe{
			Kind: cache.Environments,
			Key:  key,
			Name: build.name,
			Build: func(dir string) error {
				builtNow = true
				return build.build(ctx, dir)
			},
		})
		if err != nil || builtNow {
			return folder, err
		}

		made, err := readSources(folder)
		if err != nil {
			return "", err
		}
		digest := made.digest(entries, vars)
		if digest == made.Digest {
			return folder, nil
		}
		b.noteSources(ctx, key, made)
		key = cache.Key(key, digest)
	}
}

// knownSources returns the files that every build of an environment reads.
func knownSources(spec plan.Environment) sources {
	var known sources
	for _, name := range spec.Files() {
		known.Files = append(known.Files, text.Raw(name))
	}
	if spec.Pyproject != "" {
		known.Files = append(known.Files, text.Raw(path.Join(path.Dir(spec.Pyproject), "uv.lock")))
	}
	return known
}

// noteSources spares later cloud machines the download of an environment that they would only pass over.
func (b *builder) noteSources(ctx context.Context, key string, made sources) {
	if b.plan.Target.Traits.DiskDiesWithRun {
		_ = store.PutJSON(ctx, b.store, path.Join(cache.Environments, key, sourcesFile), made) // It only saves work.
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
func (b *roleBuilder) buildVariables() shell.Environ {
	vars := b.host.Without("PWD", "OLDPWD", "TMPDIR", "SLURM_*", "SSH_*", "SORTIE_*", "CONDA_*", "MAMBA_*",
		"PIP_CACHE_DIR", "PIP_LOG", "UV_CACHE_DIR", "UV_RUN_RECURSION_DEPTH")
	if b.image != "" {
		vars = vars.Only("PIP_*", "UV_*")
	}
	return vars.With(b.secrets.Of(b.role)).WithEnvs(slices.Concat(b.plan.Target.Setup.Envs, b.role.Setup.Envs))
}

// platform is all that an environment depends on besides its sources.
func (b *roleBuilder) platform() []any {
	parts := []any{runtime.GOOS, runtime.GOARCH, b.imageKey}
	if b.image != "" {
		return parts
	}
	release, _ := os.ReadFile("/etc/os-release")
	// pip leaves out the packages that it finds on PYTHONPATH.
	parts = append(parts, release, b.plan.Target.Setup.Modules, b.role.Setup.Modules, b.host["PYTHONPATH"])
	if b.plan.Target.Traits.MachinePerNode { // A default image's tag moves on to newer versions.
		parts = append(parts, b.host.Only("R_VERSION", "PYTHON_VERSION"))
	}
	return append(parts, b.interpreters())
}

// interpreters returns the host's programs that the environment links to, since it breaks when they move.
func (b *roleBuilder) interpreters() map[string]string {
	spec := b.role.Environment
	tools := map[string]string{}
	if spec.Conda != "" {
		return tools
	}
	add := func(name string) {
		found, _ := process.LookPath(name, b.host["PATH"], "")
		tools[name], _ = filepath.EvalSymlinks(found)
	}
	if spec.HasPython() {
		add("python3")
	}
	if spec.R != "" {
		add("Rscript")
	}
	return tools
}
