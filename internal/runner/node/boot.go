package node

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/attach"
	"github.com/sortie/sortie/internal/runner/rendezvous"
)

// serviceTimeout is how long the processes wait for a service to open its port.
const serviceTimeout = time.Minute

// boot starts what must be up before the role's processes.
func (n *node) boot(ctx context.Context) (err error) {
	if n.self.Role.Framework == plan.Ray {
		n.step("start Ray")
		if err := n.startRay(ctx); err != nil {
			return err
		}
	}
	if err := n.startServices(ctx); err != nil {
		return err
	}

	if !n.Plan.Target.Traits.HidesNodes() {
		err := n.serveAttach(ctx)
		if err != nil && n.Plan.Interactive {
			return err
		}
		if err != nil && ctx.Err() == nil {
			n.note("`sortie shell` and `sortie forward` cannot reach %s: %v", n.self, err)
		}
	}

	// This comes before any node starts, or what another writes first would pass for old.
	n.lastMetrics, err = n.followMetrics(ctx)
	return err
}

// startServices starts the role's services, on its first node.
func (n *node) startServices(ctx context.Context) error {
	if n.self.Rank > 0 {
		return nil
	}
	for _, service := range n.self.Role.Services {
		n.step("start " + service.Name)
		if err := n.startService(ctx, service); err != nil {
			return err
		}
	}
	return nil
}

// startService never fails the run over the service itself: training outranks a viewer.
func (n *node) startService(ctx context.Context, s plan.Service) error {
	log, err := n.logs.open(plan.Process{Role: s.Name}, nil)
	if err != nil {
		return err
	}
	alive, ended := context.WithCancel(ctx)
	_, wait := n.start(ctx, program{command: s.Command, env: n.env, log: log})
	n.tasks.Go(func() {
		defer ended()
		if exit := wait(); exit.Code != 0 && ctx.Err() == nil {
			n.note("the service %s %s; the run goes on without it", s.Name, exit)
		}
	})
	if s.Port == 0 {
		return nil
	}

	opened := backoff.Until(alive, serviceTimeout, func() bool {
		conn, err := attach.DialPort(n.ownHosts(), s.Port)
		return err == nil && conn.Close() == nil
	})
	if !opened && alive.Err() == nil {
		n.note("the service %s has not opened port %d; the run starts without waiting longer", s.Name, s.Port)
	}
	return nil
}

// openRayLog opens the log of this node's Ray daemon, and watches it for the line that says it is up.
func (n *node) openRayLog() (*os.File, error) {
	up := sync.OnceFunc(func() { close(n.rayUp) })
	var recent []byte
	return n.logs.open(plan.Process{Role: plan.Ray, Index: n.Number}, func(data []byte) {
		// The line may come in two pieces.
		overlap := recent[max(0, len(recent)-len(rendezvous.RayReady)):]
		recent = slices.Concat(overlap, data)
		if bytes.Contains(recent, []byte(rendezvous.RayReady)) {
			up()
		}
	})
}

func (n *node) startRay(ctx context.Context) error {
	log, err := n.openRayLog()
	if err != nil {
		return err
	}
	command := plan.Command{Words: text.Convert[text.Raw](n.view.RayCommand(runtime.NumCPU()))}
	env := n.env.With(n.view.RayVariables()).Without("RAY_ADDRESS")
	env["PYTHONUNBUFFERED"] = "1"
	_, wait := n.start(ctx, program{command: command, env: env, log: log, worker: &plan.Process{Role: plan.Ray, Index: n.Number}})
	n.tasks.Go(func() {
		if exit := wait(); ctx.Err() == nil {
			n.fail(n.rayFailure(exit))
		}
	})

	select {
	case <-n.rayUp:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(n.Plan.Limits.Arrival):
		return fmt.Errorf("the node did not join the Ray cluster within %s", n.Plan.Limits.Arrival)
	}
}

// rayFailure returns the outcome for a Ray daemon that has exited. Once it has been up, that is the loss of a node.
func (n *node) rayFailure(exit process.Exit) run.Outcome {
	outcome := run.Imposed(run.ReasonSetupFailed, "`ray start` on %s %s", n.self, exit)
	outcome.Cause = &plan.Process{Role: plan.Ray, Index: n.Number}
	select {
	case <-n.rayUp:
		outcome.Reason = run.ReasonNodeLost
	default:
	}
	return outcome
}
