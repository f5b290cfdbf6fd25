package process

import (
	"context"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
)

// info is a row of the system's process table.
type info struct {
	pid, parent, group int
	name               string
	started            uint64 // in the system's own unit; tells a process from a later one with its pid
	zombie             bool
	caught             uint64 // bit n-1 is set if signal n has a handler
	// cpu includes that of the children that it has waited for. Only Linux gives these two.
	cpu      time.Duration
	resident int64
}

// A family gives a process's children.
type family func(parent int) []info

// wholeFamily reads the row of every process on the machine.
func wholeFamily() family {
	children := map[int][]info{}
	for _, p := range table() {
		children[p.parent] = append(children[p.parent], p)
	}
	return func(parent int) []info { return children[parent] }
}

// descendants lists the live processes below this one, and those in the groups
// that the given children lead, which is how orphans are found without Adopt.
func descendants(groups []*Child) []int {
	children := currentFamily()
	seen := map[int]bool{}
	var found []int
	var visit func(p info)
	visit = func(p info) {
		if seen[p.pid] {
			return
		}
		seen[p.pid] = true
		if !p.zombie {
			found = append(found, p.pid)
		}
		for _, child := range children(p.pid) {
			visit(child)
		}
	}
	for _, p := range children(os.Getpid()) {
		visit(p)
	}
	if !canAdopt {
		for _, p := range children(1) {
			if slices.ContainsFunc(groups, func(c *Child) bool { return c.PID == p.group }) {
				visit(p)
			}
		}
	}
	return found
}

// StopAll ends every descendant of this process: TERM, then KILL for those that
// outlast the grace. started lists the children that this process has had.
func StopAll(grace time.Duration, started ...*Child) {
	signalAll := func(sig syscall.Signal) {
		for _, pid := range descendants(started) {
			_ = kill(pid, sig) // it may just have ended
		}
	}
	// A walk misses one whose parent dies meanwhile, so the kernel has the last word where it can.
	gone := func() bool { return childless() || !canAdopt && len(descendants(started)) == 0 }
	ctx := context.Background()
	if grace > 0 && !gone() {
		signalAll(syscall.SIGTERM)
		backoff.Until(ctx, grace, gone)
	}
	// Repeated, since one may fork meanwhile; bounded, since one may be stuck in the kernel.
	backoff.Until(ctx, 5*time.Second, func() bool {
		if gone() {
			return true
		}
		signalAll(syscall.SIGKILL)
		return false
	})
}

// An Identity names one process for good, though its pid will be reused.
type Identity struct {
	PID     int    `json:"pid"`
	Started uint64 `json:"started"`
	Boot    string `json:"boot,omitempty"`
}

// Identify returns the identity of a process, and whether it is alive.
func Identify(pid int) (Identity, bool) {
	p, ok := lookup(pid)
	return Identity{pid, p.started, bootID()}, ok && !p.zombie
}

// Alive reports whether that very process still runs.
func (id Identity) Alive() bool {
	now, alive := Identify(id.PID)
	return alive && now == id
}

// Terminate sends TERM to that very process, if it still runs.
func (id Identity) Terminate() error {
	if !id.Alive() {
		return nil
	}
	if err := kill(id.PID, syscall.SIGTERM); err != nil && id.Alive() {
		return err
	}
	return nil
}
