//go:build e2e && linux

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// tool runs a program in dir, and returns its output.
func tool(dir string, env []string, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, slices.Concat(os.Environ(), []string{"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1"}, env)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %q: %w\n%s", program, args, err, output)
	}
	return string(output), err
}

func mustTool(t testing.TB, dir string, env []string, program string, args ...string) string {
	t.Helper()
	output, err := tool(dir, env, program, args...)
	testenv.Must(t, err)
	return output
}

// files lists those below a folder.
func files(t testing.TB, folder string) (names []string) {
	testenv.Must(t, fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}
