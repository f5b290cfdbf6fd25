package node

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/rendezvous"
)

// A stopOrder is why the node's context ended, and how to stop.
type stopOrder struct {
	// grace is how long processes have between TERM and KILL.
	grace time.Duration
	// checkpoint is set if they get the resume signal first.
	checkpoint bool
	// finish is how long files that are being written may take to be closed.
	finish time.Duration
}

func (stopOrder) Error() string { return "the node was told to stop" }

// An interruption is what the last save must know of how the job was stopped.
type interruption struct {
	at time.Time
	// open lists the files that were being written then.
	open []text.Raw
	// unsaved lists the role's processes, less those that had saved after the resume signal.
	unsaved []*process.Child
}

// finish stops the processes, stores the rest of what they wrote, and returns how many files changed.
func (n *node) finish(ctx context.Context, order stopOrder) (saved int, err error) {
	defer n.folders.removePrivate()
	stopped := n.stopProcesses(ctx, order)
	logsErr := n.logs.close() // This comes first, since the last lines may hold metrics.
	if n.lastMetrics != nil {
		n.lastMetrics()
	}
	if n.saver == nil {
		return 0, logsErr
	}

	n.step(run.StepSave)
	saveErr := n.saveLast(ctx, stopped) // The files are saved even if the logs are not.
	return n.saver.Changes(), errors.Join(saveErr, logsErr)
}

// stopProcesses returns once every process and every task of the node has ended.
func (n *node) stopProcesses(ctx context.Context, order stopOrder) interruption {
	n.mu.Lock() // This waits out a start that is under way, and none begins after it.
	started, programs := n.started, n.programs
	n.mu.Unlock()

	if order.checkpoint && n.warn() > 0 {
		order.grace /= 2
		n.awaitCheckpoints(ctx, order.grace)
	}
	n.nameLeftovers(ctx, programs)
	stopped := interruption{open: n.writes.recent(), at: time.Now(), unsaved: n.withoutSaved(programs)}

	n.endScripts()
	process.StopAll(order.grace, started...)
	close(n.killed)
	n.tasks.Wait()

	if programs != nil && n.meter.sample().Memory > 0 {
		n.report(run.Event{Kind: run.Used, Usage: &n.meter.usage})
	}
	if n.self.Role.Framework == plan.Ray {
		_ = os.RemoveAll(rendezvous.RayTempDir(n.Plan.ID)) // Several nodes may share it.
	}
	return stopped
}

// leftoverTimeout is how long a program's helpers may take to notice that it has ended.
const leftoverTimeout = 300 * time.Millisecond

// nameLeftovers tells the user what a command that succeeded has left running, since that may be the training itself.
func (n *node) nameLeftovers(ctx context.Context, programs []*process.Child) {
	succeeded := slices.DeleteFunc(slices.Clone(programs), func(child *process.Child) bool {
		return !hasEnded(child) || child.Wait().Code != 0
	})
	var left []string
	backoff.Until(ctx, leftoverTimeout, func() bool {
		left = process.LeftBy(succeeded)
		return left == nil
	})
	if left != nil {
		n.note("stopped %s, which the command of %s had left running; "+
			"to let that finish, end the command with `wait`", text.Some(left, 5), n.self)
	}
}

func wasKilled(child *process.Child) bool {
	return !hasEnded(child) || child.Wait().Signal() != 0
}

func hasEnded(child *process.Child) bool {
	select {
	case <-child.Done():
		return true
	default:
		return false
	}
}
