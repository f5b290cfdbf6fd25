package client

import (
	"bytes"
	"context"
	"io"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// An InputFeeder passes this command's standard input to the first process of a run whose plan takes input.
type InputFeeder struct {
	location Location
	// pieces begins to read, the first time that it is called.
	pieces func() <-chan []byte

	// attempt is the one that is being fed, and stop ends that.
	attempt int
	stop    context.CancelFunc
}

// NewInputFeeder returns a feeder for the run with this plan. It must be given the run's views through Update.
func (r *Run) NewInputFeeder(p *plan.Plan, input io.Reader) *InputFeeder {
	first := p.Nodes()[0]
	return &InputFeeder{
		location: Location{Process: plan.Process{Role: first.Role.Name}, run: r, plan: p, node: first},
		pieces:   sync.OnceValue(func() <-chan []byte { return readPieces(input) }),
		stop:     func() {},
	}
}

// Update tells the feeder where the run stands. It feeds each attempt in the background, until ctx ends.
func (f *InputFeeder) Update(ctx context.Context, view run.View) {
	if !f.location.plan.TakesInput || view.Attempt == f.attempt && view.State == run.Running {
		return
	}
	f.stop()
	if view.State != run.Running || !view.HasReached(run.StepRun) {
		return
	}
	f.attempt = view.Attempt
	ctx, f.stop = context.WithCancel(ctx)
	go f.feed(ctx, view)
}

// feed goes on through broken connections, until the input or ctx ends.
func (f *InputFeeder) feed(ctx context.Context, view run.View) {
	// The first failures are not reported, since a short run has often ended by then.
	const failuresBeforeWarning = 4
	pause := backoff.Backoff{Min: time.Second, Max: 10 * time.Second}
	for failures := 1; ; failures++ {
		node, err := f.location.dial(ctx, view)
		if err == nil {
			failures = 0
			pause.Reset()
			err = node.SendInput(f.pieces())
			_ = node.Close() // All that was sent has arrived, or the connection has broken.
		}
		if err == nil || pause.Wait(ctx) != nil {
			return
		}
		if failures == failuresBeforeWarning && !problem.Has(err, problem.RunEnded) {
			f.location.run.client.reporter.Say("the run gets no input for now: %s", problem.First(err).Message)
		}
	}
}

// readPieces returns what is read from input. The channel is closed at its end, or at an error.
func readPieces(input io.Reader) <-chan []byte {
	pieces := make(chan []byte)
	go func() {
		defer close(pieces)
		buffer := make([]byte, 32<<10)
		for {
			n, err := input.Read(buffer)
			if n > 0 {
				pieces <- bytes.Clone(buffer[:n])
			}
			if err != nil {
				return
			}
		}
	}()
	return pieces
}
