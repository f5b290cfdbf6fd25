// Package hold is the runner's part that starts runs inside an allocation that is being held.
//
// A submit adds its run to the guests in the hold's folder, and then connects to a port of the hold's leader to say
// that there is news. The folder is the only record, and the connection only spares a wait for the next look at it.
// Each guest gets a leader of its own, as a process beside the hold's.
package hold

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
)

// lookInterval is how often the host looks at its guests unasked, since a firewall may keep a submit from its port.
const lookInterval = 2 * time.Second

// A Host implements leader.Host. One goroutine, that of Serve, owns its guests.
type Host struct {
	store  dir.Store
	plan   *plan.Plan
	folder run.Folder
	// flags are those of the hold's own leader, which each guest's gets too.
	flags []string

	// news, uses and ends bring word from other goroutines.
	news chan struct{}
	uses chan struct{}
	ends chan *guest
	// codeToSpare has the snapshot of which a spare is to be made next.
	codeToSpare chan plan.Snapshot

	// guests has those that are running, by id. seen also has those that are over, so that none starts twice.
	guests map[string]*guest
	seen   map[string]bool

	// listen and lead are listenForNews and leadAsProcess, unless a test has set them.
	listen func(ctx context.Context) error
	lead   func(stopped context.Context, id string, env shell.Environ) error
}

// NewHost returns the host of the hold with this plan. flags are those that its leader was started with.
func NewHost(s dir.Store, p *plan.Plan, flags []string) *Host {
	h := &Host{
		store:       s,
		plan:        p,
		folder:      run.Folder(p.ID),
		flags:       flags,
		news:        make(chan struct{}, 1),
		uses:        make(chan struct{}, 1),
		ends:        make(chan *guest),
		codeToSpare: make(chan plan.Snapshot, 1),
		guests:      map[string]*guest{},
		seen:        map[string]bool{},
	}
	h.listen = h.listenForNews
	h.lead = h.leadAsProcess
	return h
}

// offer sends a value, unless one is waiting in the channel already.
func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

// NoteUse implements leader.Host.
func (h *Host) NoteUse() { offer(h.uses, struct{}{}) }

// Serve implements leader.Host.
func (h *Host) Serve(env shell.Environ, stop <-chan run.Reason) run.Outcome {
	ctx := context.Background()
	serving, stopServing := context.WithCancel(ctx)
	var sparing sync.WaitGroup
	sparing.Go(func() { h.keepSpare(serving) })
	if err := h.listen(serving); err != nil {
		warn("runs will start a little later: %v", err)
	}

	reason := h.runGuests(ctx, env, stop)

	stopServing()
	_ = h.store.Delete(ctx, h.folder.HoldAddresses()) // If it stays, nothing answers there.
	h.stopGuests(ctx, reason)
	sparing.Wait()
	_ = h.store.Delete(ctx, h.folder.Spare()) // What stays only takes space.
	return run.Outcome{Reason: run.ReasonExited, Message: "it was idle for " + units.Duration(h.plan.Hold.Idle)}
}

// runGuests starts and cancels guests until the hold is to end, and returns the reason for that.
func (h *Host) runGuests(ctx context.Context, env shell.Environ, stop <-chan run.Reason) run.Reason {
	lastUse := time.Now()
	for {
		h.look(ctx, env)

		pause := lookInterval
		if idle := h.plan.Hold.Idle; idle > 0 && len(h.guests) == 0 {
			left := idle - time.Since(lastUse)
			if left <= 0 {
				return run.ReasonExited
			}
			pause = min(pause, left)
		}

		select {
		case reason := <-stop:
			return reason
		case g := <-h.ends:
			delete(h.guests, g.id)
			lastUse = time.Now()
		case <-h.uses:
			lastUse = time.Now()
		case <-h.news:
		case <-time.After(pause):
		}
	}
}

// look starts the guests that are new, and stops those that have been cancelled. What fails is tried at the next look.
func (h *Host) look(ctx context.Context, env shell.Environ) {
	for id, g := range h.guests {
		if cancelled, _ := run.IsCancelled(ctx, h.store, run.Folder(id)); cancelled {
			g.stop()
		}
	}

	entries, _ := store.Entries(ctx, h.store, h.folder.Guests())
	for _, entry := range entries {
		if id := entry.Name; plan.IsID(id) && !h.seen[id] {
			h.seen[id] = true
			h.guests[id] = h.startGuest(ctx, id, env)
		}
	}
}

// stopGuests returns once none is running.
func (h *Host) stopGuests(ctx context.Context, reason run.Reason) {
	if len(h.guests) == 0 {
		return
	}
	// Without this they say only that the hold has ended.
	_ = h.store.Put(ctx, h.folder.HoldEnding(), store.Bytes([]byte(reason)))
	for _, g := range h.guests {
		g.stop()
	}
	for range h.guests {
		<-h.ends
	}
}

// warn writes to the hold's runner log.
func warn(format string, args ...any) { fmt.Fprintf(os.Stderr, "sortie: "+format+"\n", args...) }
