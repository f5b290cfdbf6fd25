package process

import (
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const canAdopt = true

// Adopt makes this process the parent of its orphaned descendants, so that
// StopAll finds those that fork twice or call setsid.
func Adopt() error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, unix.SIGCHLD)
	go func() {
		for range ended {
			time.Sleep(500 * time.Millisecond) // One scan then serves a burst of exits.
			reapOrphans()
		}
	}()
	return nil
}

// peek asks the kernel about the children, which costs far less than listing them.
func peek() (exist, anyEnded bool) {
	var ended unix.Siginfo
	err := unix.Waitid(unix.P_ALL, 0, &ended, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return !errors.Is(err, unix.ECHILD), ended.Signo != 0
}

func reapOrphans() {
	if _, anyEnded := peek(); !anyEnded {
		return
	}
	children := currentFamily()(os.Getpid())
	awaited.Lock()
	defer awaited.Unlock()
	for _, p := range children {
		if p.zombie && !awaited.pids[p.pid] {
			_, _ = unix.Wait4(p.pid, nil, unix.WNOHANG, nil)
		}
	}
}

// childless reports whether there are no descendants.
func childless() bool {
	reapOrphans()
	exist, _ := peek()
	return !exist
}

// Self returns a path to this program that outlasts an upgrade of it.
func Self() (string, error) {
	running := "/proc/" + strconv.Itoa(os.Getpid()) + "/exe"
	if path, err := os.Readlink(running); err == nil && !strings.HasSuffix(path, " (deleted)") {
		return path, nil
	}
	return running, nil
}

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

// interpreter names the program behind p; a script's process bears the script's name.
func interpreter(p info) string {
	if exe, err := os.Readlink("/proc/" + strconv.Itoa(p.pid) + "/exe"); err == nil && filepath.Base(exe) != "busybox" {
		return filepath.Base(exe)
	}
	return p.name
}

// OOMKills counts the processes that the kernel has killed for memory in this
// process's control group.
func OOMKills() int {
	groups, _ := os.ReadFile("/proc/self/cgroup")
	kills := 0
	for line := range strings.Lines(string(groups)) {
		counters, _ := os.ReadFile(memoryCounters(strings.TrimSpace(line)))
		for counter := range strings.Lines(string(counters)) {
			if value, ok := strings.CutPrefix(strings.TrimSpace(counter), "oom_kill "); ok {
				n, _ := strconv.Atoi(value)
				kills += n
			}
		}
	}
	return kills
}

// memoryCounters returns the file that counts kills for a line of /proc/self/cgroup, in version 1 or 2, or "".
func memoryCounters(line string) string {
	if _, group, ok := strings.Cut(line, ":memory:"); ok {
		return filepath.Join("/sys/fs/cgroup/memory", group, "memory.oom_control")
	}
	if group, ok := strings.CutPrefix(line, "0::"); ok {
		return filepath.Join("/sys/fs/cgroup", group, "memory.events")
	}
	return ""
}
