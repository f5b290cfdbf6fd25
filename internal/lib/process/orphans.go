package process

import (
	"bytes"
	"context"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
)

// Marked finds this user's processes that have a variable which starts with mark, and all below them.
// It is for those whose runner is gone. This process and those above it are left out.
func Marked(mark string) (found []Identity) {
	spared := map[int]bool{}
	for p, ok := lookup(os.Getpid()); ok && !spared[p.pid]; p, ok = lookup(p.parent) {
		spared[p.pid] = true
	}
	children := wholeFamily()
	var visit func(p info)
	visit = func(p info) {
		if spared[p.pid] {
			return
		}
		spared[p.pid] = true
		if !p.zombie {
			found = append(found, p.identity())
		}
		for _, child := range children(p.pid) {
			visit(child)
		}
	}
	for _, p := range table() {
		if bytes.Contains(append([]byte{0}, environment(p.pid)...), []byte("\x00"+mark)) {
			visit(p)
		}
	}
	return found
}

// StopMarked ends what Marked finds: TERM, then KILL for those that outlast the grace.
func StopMarked(ctx context.Context, mark string, grace time.Duration) {
	first := Marked(mark)
	known := slices.Clone(first)
	for _, id := range known {
		_ = id.Terminate() // KILL follows if this has failed.
	}
	backoff.Until(ctx, grace, func() bool { return !slices.ContainsFunc(known, Identity.Alive) })
	backoff.Until(ctx, 5*time.Second, func() bool {
		// One may have forked meanwhile.
		known = slices.DeleteFunc(append(known, Marked(mark)...), func(id Identity) bool { return !id.Alive() })
		for _, id := range known {
			_ = kill(id.PID, syscall.SIGKILL)
		}
		return len(known) == 0
	})
	// They stay in `ps` until the system has reaped them, which a container's first process may be slow to do.
	backoff.Until(ctx, 3*time.Second, func() bool { return !slices.ContainsFunc(first, Identity.isListed) })
}

func (id Identity) isListed() bool {
	now, _ := Identify(id.PID)
	return now == id
}
