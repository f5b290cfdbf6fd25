// Package installed lists the packages that a job's Python and R would find.
//
// It reads folders and starts no program. Starting the job's Python would take time from the job, run the
// hooks of its packages once more, and on a Mac without Python offer to install one.
package installed

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
)

// List returns what is installed for a command that runs in dir. A folder that cannot be read has no packages.
func List(command string, env shell.Environ, dir string) run.Packages {
	all := run.Packages{Versions: map[string]string{}}
	if python, ok := findPython(command, env, dir); ok {
		for _, folder := range python.folders(env, dir) {
			addPython(&all, folder)
		}
		if len(all.Versions) > 0 && python.version != "" {
			all.Versions["python"] = python.version
		}
	}
	for _, variable := range []string{"R_LIBS", "R_LIBS_USER", "R_LIBS_SITE"} {
		for _, library := range filepath.SplitList(env[variable]) {
			addR(&all, from(dir, library))
		}
	}
	return all
}

// from returns a path as it is seen from dir.
func from(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// add keeps the version that was found first, since that is the one that is imported.
func add(all *run.Packages, name, version string) {
	if _, isKnown := all.Versions[name]; !isKnown {
		all.Versions[name] = version
	}
}

// metadataName matches the name of the folder in which an installer describes a package.
var metadataName = text.Pattern(`^([\w.]+)-(\d[^-]*)(-py[\d.]+.*)?\.(dist-info|egg-info|egg)$`)

func addPython(all *run.Packages, folder string) {
	entries, _ := os.ReadDir(folder)
	hasAny := false
	for _, entry := range entries {
		if match := metadataName().FindStringSubmatch(entry.Name()); match != nil {
			add(all, strings.ToLower(strings.NewReplacer("_", "-", ".", "-").Replace(match[1])), match[2])
			hasAny = true
		}
	}
	if hasAny {
		all.Folders = append(all.Folders, folder)
	}
}

var rVersion = text.Pattern(`(?m)^Version:\s*(\S+)`)

func addR(all *run.Packages, library string) {
	entries, _ := os.ReadDir(library)
	for _, entry := range entries {
		description, _ := os.ReadFile(filepath.Join(library, entry.Name(), "DESCRIPTION"))
		if match := rVersion().FindSubmatch(description); match != nil {
			add(all, "R:"+entry.Name(), string(match[1]))
		}
	}
}
