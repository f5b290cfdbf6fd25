package supply

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/cache"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/problem"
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
	sources, err := w.sources(ctx, entries)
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

// pathLike matches what may be a path in an environment's file.
var pathLike = text.Pattern(`[\pL\pN\pM_./+@-]+`)

// localReference matches the lines on which such files name other files or folders.
var localReference = text.Pattern(`(?m)^.*(\./|local::|-[rcfe] |--(requirement|constraint|find-links|editable)|\.(whl|tar\.gz|zip|txt)\b|\bpath *=|^\s*[\w.-]+/).*$`)

// sources identifies the entries that the environment is made from: its files,
// and whatever those name, such as another requirements file or a folder of wheels.
// Only these decide whether it is built again.
func (w *workshop) sources(ctx context.Context, entries []snapshot.Entry) (map[string]string, error) {
	spec, sources := w.role.Environment, map[string]string{}
	wanted := append(spec.Files(), "uv.toml")
	for _, value := range w.installerSettings() {
		wanted = append(wanted, path.Clean(strings.TrimPrefix(value, "${PWD}/")))
	}
	for _, e := range entries {
		if strings.HasSuffix(string(e.Path), ".whl") { // `--find-links .` does not name them
			sources[string(e.Path)] = e.ContentID()
		}
	}
	if spec.Pyproject != "" {
		wanted = append(wanted, path.Join(path.Dir(spec.Pyproject), "uv.lock"))
	}
	if spec.R != "" {
		wanted = append(wanted, ".Rprofile")
	}
	for i := 0; i < len(wanted); i++ {
		for _, e := range entries {
			name := string(e.Path)
			if name != wanted[i] && !strings.HasPrefix(name, wanted[i]+"/") {
				continue
			}
			sources[name] = e.ContentID()
			if name != wanted[i] || e.Kind == snapshot.Folder || e.Size() > 1<<20 {
				continue
			}
			content, err := snapshot.ReadFile(ctx, w.store, e)
			if err != nil {
				return nil, err
			}
			if ownCode().MatchString(text.Decode(content)) {
				content = append(content, "\n./pyproject.toml ./setup.cfg ./setup.py"...)
			}
			if path.Ext(name) == ".py" || path.Ext(name) == ".cfg" { // what these name is the project's own code
				continue
			}
			if e.Kind == snapshot.Link {
				content = []byte("./" + e.Link)
			}
			for _, word := range pathLike().FindAllString(strings.Join(localReference().FindAllString(text.Decode(content), -1), " "), -1) {
				for _, candidate := range []string{path.Clean(word), path.Join(path.Dir(name), word)} {
					if candidate != "." && filepath.IsLocal(candidate) && !slices.Contains(wanted, candidate) {
						wanted = append(wanted, candidate)
					}
				}
			}
		}
	}
	return sources, nil
}

func unpack(ctx context.Context, s store.Store, entries []snapshot.Entry, into string) error {
	root, err := os.OpenRoot(into)
	if err != nil {
		return err
	}
	defer root.Close()
	return snapshot.Unpack(ctx, s, entries, root, time.Now())
}

// These also match an item of the pip list in a conda file.
var (
	ownCode  = text.Pattern(`(?m)^[ \t]*(?:- +)?(?:-e +|--editable[ =])?\./?(\[[^\]]*\])?[ \t]*(?:#.*)?$`)
	editable = text.Pattern(`(?m)^([ \t]*(?:- +)?)(?:-e +|--editable[ =])`)
)

// dropOwnCode rewrites the build's copies of the lists of requirements among
// sources. The project's own code would go stale in a shared environment, and an
// editable install would point into this copy, which is about to be deleted.
// It returns how the project was required, such as ".[train]", if it was.
func dropOwnCode(project string, sources map[string]string) (own string, err error) {
	root, err := os.OpenRoot(project) // a link must not lead the rewrite to the user's own file
	if err != nil {
		return "", err
	}
	defer root.Close()
	for name := range sources {
		if !slices.Contains([]string{".txt", ".in", ".yml", ".yaml"}, path.Ext(name)) {
			continue
		}
		data, err := root.ReadFile(name)
		if err != nil {
			return "", problem.Errorf("file-not-found", "%s cannot be read in the project's copy: %v", name, err).WithFix("replace the link with the file itself")
		}
		content := text.Decode(data)
		if m := ownCode().FindStringSubmatch(content); m != nil {
			own = max(own, "."+m[1])
		}
		if rewritten := editable().ReplaceAllString(ownCode().ReplaceAllString(content, ""), "$1"); rewritten != content {
			if err := root.WriteFile(name, []byte(rewritten), 0o600); err != nil {
				return "", err
			}
		}
	}
	return own, nil
}
