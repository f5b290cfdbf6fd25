// Package node is the runner's part on each node: it unpacks, sets up, runs the
// processes and saves. It reports to the leader, and leaves every decision to it.
package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backoff"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/process"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/rendezvous"
	"github.com/sortie/sortie/internal/shell"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/supply"
)

// Config is what a node is told when it is started.
type Config struct {
	Store   store.Store
	Plan    *plan.Plan
	Attempt int
	Number  int
	// Leader lists the leader's addresses.
	Leader []string
	Key    link.Key
	// EvictionGrace is how long processes may take once the platform has sent TERM.
	EvictionGrace time.Duration
	// Box, inside a container, is the host's folder behind its home and /tmp.
	Box string
}

type node struct {
	Config
	self   plan.Node
	folder run.Folder
	conn   *link.Conn
	// orders holds the leader's Roster, Boot and Start, which come in that order.
	orders chan link.Message
	// killed is closed once every process has been sent KILL.
	killed chan struct{}

	seat     rendezvous.Seat
	supplies supply.Supplies
	space    *workspace
	logs     logs
	env      shell.Environ
	rayUp    chan struct{}
	meter    meter
	hold     *hold
	// lastMetrics, once the processes have ended, stores the rest of theirs.
	lastMetrics func()

	mu       sync.Mutex
	started  []*process.Child // every child so far
	programs []*process.Child // the role's own processes among them
	warned   bool
	tasks    sync.WaitGroup
}

// A stopOrder is why the node's context ended, and how to stop.
type stopOrder struct {
	grace      time.Duration
	checkpoint bool
}

func (stopOrder) Error() string { return "the node was told to stop" }

// Run runs one node of one attempt. evicted ends when the node is sent TERM.
func Run(evicted context.Context, c Config) error {
	n := &node{Config: c, self: c.Plan.Nodes()[c.Number], folder: run.Folder(c.Plan.ID), orders: make(chan link.Message, 3), killed: make(chan struct{})}
	n.logs = logs{store: c.Store, folder: n.folder, attempt: c.Attempt}
	ports, release, err := reservePorts(1 + rendezvous.Ports(n.self))
	if err != nil {
		return err
	}
	defer release()
	if n.conn, err = c.Key.Dial(evicted, c.Leader, c.Plan.Limits.Silence); err != nil {
		excuse(context.WithoutCancel(evicted), c, fmt.Errorf("it cannot reach the leader, so the network must let the run's machines talk: %w", err))
		return fmt.Errorf("%s cannot reach the leader: %w", n.self, err)
	}
	defer n.conn.Close()
	host, _ := os.Hostname()
	n.conn.Send(link.Message{Kind: link.Hello, Node: c.Number, Member: link.Member{Host: host, Port: ports[0], FrameworkPorts: ports[1:]}})

	ctx, stop := context.WithCancelCause(context.WithoutCancel(evicted))
	defer stop(nil)
	context.AfterFunc(evicted, func() {
		n.fail(run.Imposed(backend.NodeLost, "the runner of %s on %s was sent TERM", n.self, host))
		stop(stopOrder{c.EvictionGrace, true})
	})
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		n.listen(stop)
	}()

	if err := n.work(ctx); err != nil && ctx.Err() == nil {
		n.fail(n.setupFailure(err))
	}
	<-ctx.Done()
	order, _ := errors.AsType[stopOrder](context.Cause(ctx))
	saved, err := n.finish(context.WithoutCancel(ctx), order)
	done := link.Message{Kind: link.Done, Count: saved}
	if err != nil {
		done.Text = strings.ReplaceAll(err.Error(), "\n", "; ")
	}
	n.conn.Send(done)
	<-hungUp
	return err
}

// listen takes the leader's orders. A node that loses its leader stops itself.
func (n *node) listen(stop context.CancelCauseFunc) {
	for {
		m, err := n.conn.Receive()
		switch {
		case err != nil:
			stop(stopOrder{grace: link.StopGrace})
			return
		case m.Kind == link.Stop:
			stop(stopOrder{m.Grace, m.Checkpoint})
		case m.Kind == link.Warn:
			n.conn.Send(link.Message{Kind: link.Warned, Count: n.warn()})
		default:
			n.orders <- m
		}
	}
}

// work takes the node as far as its running processes.
func (n *node) work(ctx context.Context) error {
	await := func(reply link.Kind) (m link.Message, err error) {
		if reply != link.Hello {
			n.conn.Send(link.Message{Kind: reply})
		}
		select {
		case m = <-n.orders:
		case <-ctx.Done():
		}
		return m, ctx.Err()
	}
	roster, err := await(link.Hello)
	if err != nil {
		return err
	}
	n.step(run.StepUnpack)
	if n.supplies, err = supply.Read(ctx, n.Store, n.Plan, n.self); err != nil {
		return err
	}
	if n.inside() {
		n.supplies, _ = n.supplies.Inside()
	}
	if n.space, err = openWorkspace(ctx, n.Config, n.supplies); err != nil {
		return err
	}
	if err := n.setUp(ctx, roster.Members); err != nil {
		return err
	}
	if _, err := await(link.Ready); err != nil {
		return err
	}
	if err := n.boot(ctx); err != nil {
		return err
	}
	if !n.Plan.Target.IsCloud() {
		if err := n.openDoor(ctx); err != nil && n.Plan.Interactive {
			return err
		} else if err != nil && ctx.Err() == nil {
			n.note("`sortie shell` and `sortie forward` cannot reach %s: %v", n.self, err)
		}
	}
	if _, err := await(link.Booted); err != nil {
		return err
	}
	n.step(run.StepRun)
	n.tasks.Go(func() { n.space.mirrorPeriodically(ctx, n.Plan.Limits, n.note) })
	if n.lastMetrics, err = n.followMetrics(ctx); err != nil {
		return err
	}
	n.meter.sample()
	n.tasks.Go(func() { n.measure(ctx) })
	return n.startPrograms(ctx)
}

// finish stops the processes and saves, returning how many files changed.
func (n *node) finish(ctx context.Context, order stopOrder) (saved int, err error) {
	n.mu.Lock() // waits out a start that is under way; none begins after this
	started, programs := n.started, n.programs
	n.mu.Unlock()
	if order.checkpoint && n.warn() > 0 {
		order.grace /= 2
		backoff.Until(ctx, order.grace, func() bool { return allEnded(programs) })
	}
	process.StopAll(order.grace, started...)
	close(n.killed)
	if n.tasks.Wait(); programs != nil && n.meter.sample().Memory > 0 {
		n.report(run.Event{Kind: run.Used, Usage: &n.meter.usage})
	}
	if n.self.Role.Framework == plan.Ray {
		_ = os.RemoveAll(rendezvous.RayTempDir(n.Plan.ID)) // several nodes may share it
	}

	if n.lastMetrics != nil {
		n.lastMetrics()
	}
	err = n.logs.close()
	if n.space != nil {
		n.step(run.StepSave)
		saved, saveErr := n.space.saveAndRemove(ctx)
		return saved, errors.Join(saveErr, err)
	}
	return 0, err
}

func allEnded(children []*process.Child) bool {
	for _, child := range children {
		select {
		case <-child.Done():
		default:
			return false
		}
	}
	return true
}

// warn sends the resume signal, once, and returns how many processes got it.
func (n *node) warn() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.warned || n.Plan.Resume == nil || n.Plan.Resume.Signal == "" {
		return 0
	}
	n.warned = true
	return process.Notify(process.SignalNumber(n.Plan.Resume.Signal), n.programs)
}

func (n *node) report(e run.Event) {
	if e.Kind == run.Exited {
		e.Text = n.markFinished()
	}
	n.conn.Send(link.Message{Kind: link.Happened, Event: e})
}

func (n *node) step(name string) { n.report(run.Event{Kind: run.Stepped, Text: name}) }

func (n *node) note(format string, args ...any) {
	n.report(run.Event{Kind: run.Noted, Text: fmt.Sprintf(format, args...)})
}

func (n *node) fail(o run.Outcome) { n.conn.Send(link.Message{Kind: link.Failed, Outcome: o}) }

func (n *node) setupFailure(err error) run.Outcome {
	o := run.Imposed(backend.SetupFailed, "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	if step, ok := errors.AsType[*shell.StepError](err); ok && step.Exit.Code != 0 {
		o.ExitCode = step.Exit.Code
	}
	if len(n.Plan.Nodes()) > 1 {
		host, _ := os.Hostname()
		o.Message = fmt.Sprintf("%s on %s: %s", n.self, host, o.Message)
	}
	o.Cause = new(n.firstProcess())
	return o
}

// firstProcess is the one whose log also takes the node's setup.
func (n *node) firstProcess() plan.Process {
	if n.self.Procs() == 0 {
		return plan.Process{Role: plan.Ray, Index: n.Number}
	}
	return plan.Process{Role: n.self.Role.Name, Index: n.self.FirstIndex()}
}
