package preflight

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sortie/sortie/internal/project/files"
)

// A job file in a subfolder makes that subfolder the project, which is seldom what its author meant.

// maxParents bounds how far above the project a missing file is looked for.
const maxParents = 3

// fixFromAbove returns the fix for a path that the project lacks and a folder above it has, or else "".
func fixFromAbove(tree *files.Tree, name string) string {
	up := ".."
	for range maxParents {
		if _, err := os.Stat(filepath.Join(tree.Dir, up, name)); err == nil {
			return widenProject(tree, up)
		}
		up += "/.."
	}
	return ""
}

// fixForOutside returns the fix for a clean path that leads out of the project.
func fixForOutside(tree *files.Tree, name string) string {
	up := "."
	for strings.HasPrefix(name, "../") {
		up = path.Join(up, "..")
		name = strings.TrimPrefix(name, "../")
	}
	return widenProject(tree, up) + ", and write the path as " + name
}

// widenProject says how to make the project a folder above it, such as "..".
func widenProject(tree *files.Tree, up string) string {
	return fmt.Sprintf("make %s the project: run sortie there, or write `workdir: %s` in a job file that lies in %s/",
		filepath.Join(tree.Dir, up), up, filepath.Base(tree.Dir))
}
