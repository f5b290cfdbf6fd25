//go:build e2e && linux

package e2e

import (
	"path/filepath"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// inRepository returns the absolute path of one of the repository's files.
func inRepository(t testing.TB, name string) string {
	path, err := filepath.Abs(filepath.Join("../..", name))
	testenv.Must(t, err)
	return path
}

func TestPythonModule(t *testing.T) {
	t.Parallel()
	env := []string{"SORTIE_PROGRAM=" + quickBinary(), "PYTHONDONTWRITEBYTECODE=1"}
	mustTool(t, inRepository(t, "python"), env, testenv.Program(t, "python3"), "-m", "unittest", "tests/test_sortie.py")
}

func TestRPackage(t *testing.T) {
	t.Parallel()
	library := t.TempDir()
	env := []string{"SORTIE_PROGRAM=" + quickBinary(), "R_LIBS=" + library, "LC_ALL=C.UTF-8"}
	mustTool(t, library, env, testenv.Program(t, "R"), "CMD", "INSTALL", "--no-docs", "--no-byte-compile", "--no-test-load",
		inRepository(t, "r"))
	mustTool(t, library, env, "Rscript", inRepository(t, "r/tests/local.R"))
}
