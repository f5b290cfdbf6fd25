package files

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/snapshot"
)

var dataName = text.Pattern(`(?i)^([a-z]+[_-])?(data|datasets?|corpus|corpora|inputs?|images|assets)([_-]\w+)?$`)

// IsDataName reports whether a folder's name suggests that it holds data.
func IsDataName(name string) bool { return dataName().MatchString(name) }

// IgnoredData lists the folders at the top of the project that are left out, and look as if they hold data.
func (t *Tree) IgnoredData() (names []string) {
	seen := map[string]bool{}
	for name := range t.leftOut {
		top, _, _ := strings.Cut(name, "/")
		if seen[top] || !IsDataName(top) {
			continue
		}
		seen[top] = true
		sent := slices.ContainsFunc(t.Files, func(f snapshot.File) bool {
			return strings.HasPrefix(f.Path, top+"/") && !strings.HasPrefix(path.Base(f.Path), ".")
		})
		if info, err := os.Stat(filepath.Join(t.Dir, top)); err == nil && info.IsDir() && !sent {
			names = append(names, top)
		}
	}
	slices.Sort(names)
	return names
}

// PythonPath returns the folder that holds the project's own package, or "" if it is not one.
func (t *Tree) PythonPath() string {
	isPackage := false
	folder := "."
	for _, file := range t.Files {
		switch {
		case file.Path == "pyproject.toml", file.Path == "setup.py", file.Path == "setup.cfg":
			isPackage = true
		case strings.HasPrefix(file.Path, "src/") && strings.HasSuffix(file.Path, ".py") && file.Path != "src/__init__.py":
			folder = "src"
		}
	}
	if !isPackage {
		return ""
	}
	return folder
}
