package provision

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/snapshot"
)

//go:embed build.sh
var buildScript string

//go:embed project.py
var projectScript string

// These are in the project's copy, where build.sh expects them.
const (
	projectScriptFile = ".sortie-project.py"
	// copiedFile lists the folders whose packages were installed as copies, one on each line.
	copiedFile = ".sortie-copied"
)

// An environmentBuild makes an environment in a copy of the project, and watches what its tools read there.
type environmentBuild struct {
	*roleBuilder
	name    string
	entries []snapshot.Entry
	vars    shell.Environ
	// installer is what chooseInstaller has returned.
	installer string
	// project is the copy.
	project string
}

// build makes the environment in dir, and records there what it was made from.
func (b *environmentBuild) build(ctx context.Context, dir string) error {
	ownLines, err := b.copyProject(ctx)
	if err != nil {
		return err
	}
	watch := startWatch(b.project)
	defer watch.close()

	if err := b.runStage(ctx, dir, "lists", nil); err != nil {
		return err
	}
	if err := b.runStage(ctx, dir, "project", b.ownRequirements(ownLines, watch)); err != nil {
		return err
	}
	return b.writeSources(dir, watch)
}

// ownRequirements returns how the project is required. Only the lists that the installer has read count.
func (b *environmentBuild) ownRequirements(ownLines map[string][]string, watch watch) []string {
	opened, complete := watch.opened()
	var own []string
	for _, list := range slices.Sorted(maps.Keys(ownLines)) {
		if opened[list] || !complete || slices.Contains(b.role.Environment.Files(), list) {
			own = append(own, ownLines[list]...)
		}
	}
	return own
}

// writeSources records what the build has read.
func (b *environmentBuild) writeSources(dir string, watch watch) error {
	opened, complete := watch.opened()
	copied, err := b.copiedFolders(opened)
	if err != nil {
		return err
	}
	if !complete {
		b.say("could not see which files the build read, so any edit will build %s again", b.name)
		copied = []text.Raw{"."}
		opened = map[string]bool{}
		for _, e := range b.entries {
			opened[string(e.Path)] = true
		}
	}

	made := sourcesOf(b.project, b.entries, opened, copied, b.vars)
	made.Digest = made.digest(b.entries, b.vars)
	data, err := json.Marshal(made)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, sourcesFile), data, 0o644)
}

// copyProject unpacks the project for the build, and returns what takeOwnLines does.
func (b *environmentBuild) copyProject(ctx context.Context) (map[string][]string, error) {
	var err error
	b.project, err = os.MkdirTemp(b.scratch, "project-")
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(b.project) // A link must not lead a write to the user's own file.
	if err != nil {
		return nil, err
	}
	defer root.Close()

	// This is far enough back that the files which the build makes stand out, even by a file server's clock.
	unpacked := time.Now().Add(-24 * time.Hour)
	if err := snapshot.Unpack(ctx, b.store, b.entries, root, unpacked); err != nil {
		return nil, err
	}
	for name, content := range map[string]string{probeFile: "probe\n", projectScriptFile: projectScript} {
		if err := root.WriteFile(name, []byte(content), 0o600); err != nil {
			return nil, err
		}
		if err := root.Chtimes(name, unpacked, unpacked); err != nil {
			return nil, err
		}
	}
	return takeOwnLines(root, b.role.Environment, b.entries, unpacked)
}

// runStage runs one of build.sh's stages. own is how the lists required the project.
func (b *environmentBuild) runStage(ctx context.Context, dir, stage string, own []string) error {
	downloads := b.cache.Path(cache.Downloads)
	if err := os.MkdirAll(downloads, 0o700); err != nil {
		return err
	}
	spec := b.role.Environment
	vars := shell.Environ{
		"sortie_requirements": spec.Requirements,
		"sortie_pyproject":    spec.Pyproject,
		"sortie_conda":        spec.Conda,
		"sortie_r":            spec.R,
		"sortie_python":       spec.Python,
		"sortie_image":        b.imageKey,
		"sortie_installer":    b.installer,
		"sortie_stage":        stage,
		"sortie_own":          joinExtras(own),
	}
	err := b.run(ctx, buildScript, vars, map[string]plan.Mount{
		"sortie_env":       {Inside: environmentInside, Host: dir},
		"sortie_project":   {Inside: projectInside, Host: b.project},
		"sortie_downloads": {Inside: "/.sortie/downloads", Host: downloads},
	})
	fix := "correct the file and submit again; `sortie logs " + b.plan.ID + "` has the whole build"
	return toolFailure(err, problem.PackageBuildFailed, "building "+b.name, fix)
}

// joinExtras makes one requirement of several, such as ".[a,b]" of ".", ".[a]" and ".[b]".
func joinExtras(own []string) string {
	var extras []string
	for _, requirement := range own {
		if names := strings.Trim(requirement, ".[]"); names != "" {
			extras = append(extras, names)
		}
	}
	switch {
	case len(own) == 0:
		return ""
	case len(extras) == 0:
		return "."
	}
	return ".[" + strings.Join(extras, ",") + "]"
}

// copiedFolders returns the folders of the project whose packages the environment holds copies of.
func (b *environmentBuild) copiedFolders(opened map[string]bool) ([]text.Raw, error) {
	listed, err := os.ReadFile(filepath.Join(b.project, copiedFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var folders []text.Raw
	for line := range strings.Lines(string(listed)) {
		folders = append(folders, text.Raw(strings.TrimSuffix(line, "\n")))
	}
	// R installs only copies, and reads the NAMESPACE of each package that it installs.
	for _, name := range slices.Sorted(maps.Keys(opened)) {
		if path.Base(name) == "NAMESPACE" {
			folders = append(folders, text.Raw(path.Dir(name)))
		}
	}
	return folders, nil
}
