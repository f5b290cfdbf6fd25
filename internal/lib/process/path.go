package process

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// RunnerVerb is the first argument that makes the client, as well as the runner, act as the runner.
const RunnerVerb = "runner"

// Runner returns the command line that runs this program as the runner.
func Runner(args ...string) ([]string, error) {
	self, err := Self()
	return append([]string{self, RunnerVerb}, args...), err
}

// LookPath finds a program on the given PATH, as a shell in dir would.
func LookPath(name, path, dir string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, folder := range filepath.SplitList(path) {
		if !filepath.IsAbs(folder) {
			folder = filepath.Join(dir, folder)
		}
		file := filepath.Join(folder, name)
		if filepath.IsAbs(file) && isProgram(file) {
			return file, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}

func isProgram(file string) bool {
	stat, err := os.Stat(file)
	return err == nil && stat.Mode().IsRegular() && stat.Mode()&0o111 != 0
}
