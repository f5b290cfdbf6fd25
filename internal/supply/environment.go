package supply

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"os"
	"path"
	"path/filepath"
	"regexp"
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
	sources, err := w.sources(ctx, entries)
	if err != nil {
		return "", err
	}

	name := "the environment of " + cmp.Or(strings.Join(spec.Files(), " and "), "Python "+spec.Python)
	return w.get(ctx, cache.Recipe{
		Kind: cache.Environments, Key: cache.Key(buildScript, spec, sources, w.platform()), Name: name,
		Build: func(dir string) error {
			err := errors.Join(unpack(ctx, w.store, entries, project), os.MkdirAll(w.cache.Path(cache.Downloads), 0o700))
			if err == nil && spec.Requirements != "" {
				err = dropOwnCode(filepath.Join(project, spec.Requirements))
			}
			if err != nil {
				return err
			}
			vars := shell.Environ{
				"sortie_requirements": spec.Requirements, "sortie_pyproject": spec.Pyproject, "sortie_conda": spec.Conda, "sortie_r": spec.R,
				"sortie_python": spec.Python, "sortie_image": w.imageKey,
			}
			err = w.run(ctx, buildScript, vars, map[string]plan.Mount{
				"sortie_env": {Inside: environmentInside, Host: dir}, "sortie_project": {Inside: "/.sortie/project", Host: project},
				"sortie_downloads": {Inside: "/.sortie/downloads", Host: w.cache.Path(cache.Downloads)},
			})
			return toolFailure(err, "package-build-failed", "building "+name, "correct the file and submit again; `sortie logs "+w.plan.ID+"` has the whole build")
		},
	})
}

// platform is all that an environment depends on besides its files.
func (w *workshop) platform() []any {
	settings := shell.Environ{}
	for _, env := range slices.Concat(w.plan.Target.Setup.Envs, w.role.Setup.Envs) {
		settings[env.Name] = string(env.Value)
	}
	parts := []any{runtime.GOOS, runtime.GOARCH, w.imageKey, settings.Only(installerSettings...)}
	if w.image != "" {
		return parts
	}
	release, _ := os.ReadFile("/etc/os-release")
	parts = append(parts, release, w.plan.Target.Setup.Modules, w.role.Setup.Modules)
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
var pathLike = regexp.MustCompile(`[\w./+@-]+`)

// localReference matches the lines on which such files name other files or folders.
var localReference = regexp.MustCompile(`(?m)^.*(\./|local::|-[rcfe] |--(requirement|constraint|find-links|editable)|\.(whl|tar\.gz|zip|txt)\b|\bpath *=|^\s*[\w.-]+/).*$`)

// sources returns the entries that the environment is made from: its files,
// and whatever those name, such as another requirements file or a folder of wheels.
// Only these decide whether it is built again.
func (w *workshop) sources(ctx context.Context, entries []snapshot.Entry) (sources []string, err error) {
	spec := w.role.Environment
	wanted := spec.Files()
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
			sources = append(sources, name+" "+e.ContentID())
			if name != wanted[i] || e.Kind == snapshot.Folder || e.Size() > 1<<20 {
				continue
			}
			content, err := snapshot.ReadFile(ctx, w.store, e)
			if err != nil {
				return nil, err
			}
			if ownCode.MatchString(text.Decode(content)) {
				content = append(content, "\n./pyproject.toml"...)
			}
			if e.Kind == snapshot.Link {
				content = []byte("./" + e.Link)
			}
			for _, word := range pathLike.FindAllString(strings.Join(localReference.FindAllString(text.Decode(content), -1), " "), -1) {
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

var (
	ownCode  = regexp.MustCompile(`(?m)^\s*(-e\s+|--editable[ =])?\./?(\[[^\]]*\])?\s*(#.*)?$`)
	editable = regexp.MustCompile(`(?m)^\s*(-e\s+|--editable[ =])`)
)

// dropOwnCode rewrites the build's copy of a requirements file. The project's own
// code would go stale in a shared environment, and an editable install would
// point into this copy, which is about to be deleted.
func dropOwnCode(file string) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	content := text.Decode(data)
	if ownCode.MatchString(content) {
		content = ownCode.ReplaceAllString(content, "") + "\n" + ownCodeMark + "\n"
	}
	return os.WriteFile(file, []byte(editable.ReplaceAllString(content, "")), 0o600)
}

// ownCodeMark tells build.sh to install the project's dependencies in its place.
const ownCodeMark = "# sortie: dependencies of the project"
