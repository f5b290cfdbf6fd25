// Package testenv finds what tests need beyond Go. A test whose needs are not met
// skips and says what to install; with TEST_NO_SKIP set, as in CI, it fails.
package testenv

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Prefix holds the conda-forge environments that .ci/install makes.
const Prefix = "/usr/local/lib/sortie-ci"

// A cloud's libraries ask its metadata address when they have no credentials. No test may, nor anything that it starts.
// Nor does any use the developer's own keys for S3, unless TEST_S3_BUCKET asks for that.
func init() {
	var errs []error
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(name, "AWS_") && os.Getenv("TEST_S3_BUCKET") == "" {
			errs = append(errs, os.Unsetenv(name))
		}
	}
	errs = append(errs, os.Setenv("GCE_METADATA_HOST", "127.0.0.1:9"), os.Setenv("AWS_EC2_METADATA_DISABLED", "true"))
	if err := errors.Join(errs...); err != nil {
		panic(err)
	}
}

// Lacks ends a test that cannot run here.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("TEST_NO_SKIP") != "" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// Program returns the path of a program that the test needs.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Lacks(t, name+" on the PATH")
	}
	return path
}

// Tools returns the bin folder of one of those environments.
func Tools(t testing.TB, name string) string {
	t.Helper()
	bin := filepath.Join(Prefix, name, "bin")
	if _, err := os.Stat(bin); err != nil {
		Lacks(t, name+" from conda-forge, which .ci/install sets up")
	}
	return bin
}

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test if a value is not the wanted one, and lets it go on.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\ngot  %v\nwant %v", what, got, want)
	}
}

// Write makes files below dir, with their folders. One that starts with #! is executable.
func Write(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path, perm := filepath.Join(dir, filepath.FromSlash(name)), os.FileMode(0o644)
		if len(content) > 1 && content[:2] == "#!" {
			perm = 0o755
		}
		Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		Must(t, os.WriteFile(path, []byte(content), perm))
	}
}

// Dir returns a temporary folder, with no links in its path, that holds these files.
func Dir(t testing.TB, files map[string]string) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	Must(t, err)
	Write(t, dir, files)
	return dir
}
