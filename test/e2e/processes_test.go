//go:build e2e && linux

package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/sortie/sortie/test/testenv"
)

// processesOf maps each process of a run, on any node of a rig too, to its
// command line and variables, each followed by a space.
func (u *user) processesOf(id string) map[int]string {
	u.t.Helper()
	found := map[int]string{}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		cmdline, _ := os.ReadFile(dir + "/cmdline")
		environ, _ := os.ReadFile(dir + "/environ")
		all := strings.ReplaceAll(string(cmdline)+string(environ), "\x00", " ")
		if strings.Contains(all, "SORTIE_RUN_ID="+id) || strings.Contains(all, "--run "+id) {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			found[pid] = all
		}
	}
	return found
}

// kill sends a signal to the processes of a run that have all of the marks.
func (u *user) kill(id string, sig syscall.Signal, marks ...string) {
	u.t.Helper()
	killed := 0
next:
	for pid, description := range u.processesOf(id) {
		for _, mark := range marks {
			if !strings.Contains(description, mark+" ") {
				continue next
			}
		}
		if syscall.Kill(pid, sig) == nil {
			killed++
		}
	}
	if killed == 0 {
		u.t.Fatalf("run %s has no process with %q, only %.200q", id, marks, slices.Collect(maps.Values(u.processesOf(id))))
	}
}

func (u *user) leavesNoProcess(id string) {
	u.t.Helper()
	u.eventually("no process of the run is left", func() bool { return len(u.processesOf(id)) == 0 })
}

// withGPUs gives a local user the two fake GPUs that an ssh user has.
func (u *user) withGPUs() {
	u.env = append(u.env, "PATH="+testenv.Dir(u.t, map[string]string{"nvidia-smi": fakeGPUs})+":"+os.Getenv("PATH"))
}
