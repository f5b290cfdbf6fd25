//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/sortie/sortie/internal/client/runnerbuild"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

// Delivering the runner costs more than most tests do, so only some have it delivered:
// those with a rig of their own, and the examples in the cloud.

func runnerName() string {
	return target.RunnerPrefix + runnerbuild.Builder{}.Hash() + "-" + runtime.GOARCH
}

// runnableRunner is a copy that anyone may run.
var runnableRunner = sync.OnceValues(func() (string, error) {
	program, err := runnerbuild.Builder{CacheDir: runners(), Announce: func(string) {}}.Binary(context.Background(), runtime.GOARCH)
	path := filepath.Join(scratch, runnerName())
	return path, errors.Join(err, os.WriteFile(path, program, 0o755))
})

var runnerOnSharedRig sync.Once

// putRunnerOnRig leaves it where a login finds it, as if another target had delivered it.
func (u *user) putRunnerOnRig() {
	runnerOnSharedRig.Do(func() {
		program, err := runnableRunner()
		testenv.Must(u.t, err)
		const bin = "/home/alice/.cache/sortie/bin"
		u.admin("login", "install -d -o alice /home/alice/.cache{,/sortie} "+bin)
		testenv.Must(u.t, exec.Command("install", program, u.hostPath(bin)).Run())
	})
}

// putRunnerInCloud has sortie deliver, in the runner's place, a script that starts the real one.
func (u *user) putRunnerInCloud() {
	program, err := runnableRunner()
	testenv.Must(u.t, err)
	there := filepath.Join(u.cloud.Shared, runnerName())
	testenv.Must(u.t, os.Link(program, there))
	testenv.Must(u.t, os.Remove(filepath.Join(u.home, "cache", runnerName())))
	testenv.Write(u.t, u.home, map[string]string{"cache/" + runnerName(): "#!/bin/sh\nexec " + text.Quote(there) + ` "$@"`})
}

// deliversRunner undoes putRunnerInCloud.
func (u *user) deliversRunner() {
	if u.isInCloud() {
		testenv.Must(u.t, os.Remove(filepath.Join(u.home, "cache", runnerName())))
		shareRunner(u.t, filepath.Join(u.home, "cache"))
	}
}

// shareRunner seeds a user's cache from runners, and gives back what the user compiles.
func shareRunner(t testing.TB, cache string) {
	link := func(from, to string) {
		files, _ := filepath.Glob(from + "/runner-*")
		for _, file := range files {
			_, _ = os.MkdirAll(to, 0o700), os.Link(file, filepath.Join(to, filepath.Base(file))) // or it is compiled again
		}
	}
	link(runners(), cache)
	t.Cleanup(func() { link(cache, runners()) })
}
