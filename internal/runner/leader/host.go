package leader

import (
	"sync"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/run"
)

// A Host starts other runs in the allocation of a hold, which has no processes of its own.
type Host interface {
	// Serve starts them with these variables. It returns once none is left running: after stop has brought the
	// reason for the hold's end, or else by itself and with the hold's outcome.
	Serve(env shell.Environ, stop <-chan run.Reason) run.Outcome
	// NoteUse tells it that someone is at work on a node. It never blocks.
	NoteUse()
}

// hosting is an attempt's side of its Host.
type hosting struct {
	// env shows only the GPUs that the hold has.
	env shell.Environ
	// stop is nil until the host serves.
	stop    chan run.Reason
	serving sync.WaitGroup
}

// startHost lets guests in, if the run is a hold.
func (a *attempt) startHost() {
	if a.Host == nil {
		return
	}
	env := a.hosting.env
	stop := make(chan run.Reason, 1)
	a.hosting.stop = stop
	a.hosting.serving.Go(func() {
		outcome := a.Host.Serve(env, stop)
		a.inbox.post(func() { a.settle(outcome) })
	})
}

// stopHost is called once, as the attempt is settled.
func (a *attempt) stopHost(reason run.Reason) {
	if a.hosting.stop != nil {
		a.hosting.stop <- reason
	}
}
