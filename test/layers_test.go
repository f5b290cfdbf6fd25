package test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/sortie/sortie/"

// layers lists the folders of internal in order, the most basic first.
var layers = strings.Fields("lib plan cloud store run env backend diagnose target runner project client cli")

// productImports returns what each package in internal imports, leaving out the helpers of tests.
func productImports(t *testing.T) map[string][]string {
	t.Helper()
	output, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "../internal/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	imports := map[string][]string{}
	for line := range strings.Lines(string(output)) {
		paths := strings.Fields(line)
		if !strings.HasSuffix(paths[0], "test") {
			imports[paths[0]] = paths[1:]
		}
	}
	return imports
}

// layerOf returns the place in layers of one of the module's packages, or -1.
func layerOf(path string) int {
	folder, _, _ := strings.Cut(strings.TrimPrefix(path, module+"internal/"), "/")
	return slices.Index(layers, folder)
}

func TestFoldersImportOnlyThoseBeforeThem(t *testing.T) {
	for pkg, imports := range productImports(t) {
		if layerOf(pkg) < 0 {
			t.Errorf("%s is in none of the folders %v", pkg, layers)
			continue
		}
		for _, imported := range imports {
			if !strings.HasPrefix(imported, module) {
				continue
			}
			if layerOf(imported) < 0 || layerOf(imported) > layerOf(pkg) {
				t.Errorf("%s imports %s, which does not come before it", pkg, imported)
			}
		}
	}
}
