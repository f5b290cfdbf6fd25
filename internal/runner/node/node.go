// Package node is the runner's part on each node: it sets up and runs the processes, and on a machine
// of its own it also unpacks and saves. It reports to the leader, and leaves every decision to it.
package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/rendezvous"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/save"
)

// Config is what a node is told when it is started.
type Config struct {
	// CheckMachine, if set, is that of the target's kind.
	CheckMachine func(ctx context.Context, node plan.Node) error
	Store        store.Store
	Plan         *plan.Plan
	Attempt      int
	Number       int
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
	// saveOrders holds its Save and Committed. It sends no second Save before the first is answered.
	saveOrders chan link.Kind
	// killed is closed once every process has been sent KILL.
	killed chan struct{}

	seat     rendezvous.Seat
	supplies provision.Supplies
	folders  folders
	// saver is nil where the job works in the store itself.
	saver  *save.Saver
	writes writes
	logs   logs
	env    shell.Environ
	rayUp  chan struct{}
	meter  meter
	hold   *hold
	// lastMetrics, once the processes have ended, stores the rest of theirs.
	lastMetrics func()

	mu       sync.Mutex
	started  []*process.Child // every child so far
	programs []*process.Child // the role's own processes among them
	warned   bool
	notices  []notice
	tasks    sync.WaitGroup
}

// A stopOrder is why the node's context ended, and how to stop.
type stopOrder struct {
	grace      time.Duration
	checkpoint bool
	// finish is how long files that are being written may take to be closed.
	finish time.Duration
}

func (stopOrder) Error() string { return "the node was told to stop" }

// Run runs one node of one attempt. evicted ends when the node is sent TERM.
func Run(evicted context.Context, c Config) error {
	n := &node{Config: c, self: c.Plan.Nodes()[c.Number], folder: run.Folder(c.Plan.ID), orders: make(chan link.Message, 3), killed: make(chan struct{})}
	n.saveOrders = make(chan link.Kind, 2)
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
		n.fail(run.Imposed(run.ReasonNodeLost, "the runner of %s on %s was sent TERM", n.self, host))
		stop(stopOrder{grace: c.EvictionGrace, checkpoint: true})
	})
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		n.listen(ctx, stop)
	}()

	if err := n.work(ctx); err != nil && ctx.Err() == nil {
		n.fail(n.setupFailure(err))
	}
	<-ctx.Done()
	order, _ := errors.AsType[stopOrder](context.Cause(ctx))
	n.writes.await(evicted, order.finish)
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
func (n *node) listen(ctx context.Context, stop context.CancelCauseFunc) {
	for {
		m, err := n.conn.Receive()
		switch {
		case err != nil:
			stop(stopOrder{grace: link.StopGrace})
			return
		case m.Kind == link.Stop:
			stop(stopOrder{grace: m.Grace, checkpoint: m.Checkpoint, finish: m.Finish})
		case m.Kind == link.Save || m.Kind == link.Committed:
			n.saveOrders <- m.Kind
		case m.Kind == link.Warn:
			n.conn.Send(link.Message{Kind: link.Warned, Count: n.warn()})
			go n.reportPauses(ctx)
		case m.Kind == link.Finished:
			n.releaseScripts(true)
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
	if n.supplies, err = provision.Read(ctx, n.Store, n.Plan, n.self); err != nil {
		return err
	}
	if n.inside() {
		n.supplies, _ = n.supplies.Inside(n.self.Role)
	}
	if err := n.openFolders(ctx, roster.Text); err != nil {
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
	if !n.Plan.Target.Traits.PlatformStartsNodes {
		if err := n.openDoor(ctx); err != nil && n.Plan.Interactive {
			return err
		} else if err != nil && ctx.Err() == nil {
			n.note("`sortie shell` and `sortie forward` cannot reach %s: %v", n.self, err)
		}
	}
	// This comes before any node starts, or what another writes first would pass for old.
	if n.lastMetrics, err = n.followMetrics(ctx); err != nil {
		return err
	}
	if _, err := await(link.Booted); err != nil {
		return err
	}
	n.step(run.StepRun)
	if n.saver != nil {
		n.tasks.Go(func() { n.keepSaving(ctx) })
	}
	if n.saver != nil || n.Plan.Resume != nil {
		n.writes.begin(n.folders.top)
		n.tasks.Go(func() { n.writes.follow(ctx) })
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
		n.awaitCheckpoints(ctx, order.grace)
	}
	n.nameLeftovers(ctx, programs)
	open, stoppedAt := n.writes.recent(), time.Now()
	unsaved := n.withoutSaved(programs)
	n.releaseScripts(false)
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
	if n.saver != nil {
		n.step(run.StepSave)
	}
	err = n.logs.close()
	if n.saver != nil {
		err = errors.Join(n.saveLast(ctx, open, stoppedAt, slices.ContainsFunc(unsaved, wasKilled)), err)
		saved = n.saver.Changes()
	}
	n.folders.removePrivate()
	return saved, err
}

// leftoverPatience is how long a program's helpers may take to notice that it has ended.
const leftoverPatience = 300 * time.Millisecond

// nameLeftovers tells the user what a command that succeeded has left running, since that may be the training itself.
func (n *node) nameLeftovers(ctx context.Context, programs []*process.Child) {
	succeeded := slices.DeleteFunc(slices.Clone(programs), func(child *process.Child) bool {
		return !hasEnded(child) || child.Wait().Code != 0
	})
	var left []string
	backoff.Until(ctx, leftoverPatience, func() bool {
		left = process.LeftBy(succeeded)
		return left == nil
	})
	if left != nil {
		n.note("stopped %s, which the command of %s had left running; to let that finish, end the command with `wait`", text.Some(left, 5), n.self)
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

func (n *node) report(e run.Event) { n.conn.Send(link.Message{Kind: link.Happened, Event: e}) }

func (n *node) step(name string) { n.report(run.Event{Kind: run.Stepped, Text: name}) }

func (n *node) note(format string, args ...any) {
	n.report(run.Event{Kind: run.Noted, Text: fmt.Sprintf(format, args...)})
}

func (n *node) fail(o run.Outcome) { n.conn.Send(link.Message{Kind: link.Failed, Outcome: o}) }

func (n *node) setupFailure(err error) run.Outcome {
	o := run.Imposed(run.ReasonSetupFailed, "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	if step, ok := errors.AsType[*shell.StepError](err); ok && step.Exit.Code != 0 {
		o.ExitCode = step.Exit.Code
	}
	if len(n.Plan.Nodes()) > 1 {
		host, _ := os.Hostname()
		o.Message = fmt.Sprintf("%s on %s: %s", n.self, host, o.Message)
	}
	if _, isStep := errors.AsType[*shell.StepError](err); isStep && n.Plan.RepeatsSetup(n.self) {
		o.Message += "; the same setup had already run in this folder, and if each node needs a folder of its own, set `workspace: per-node`"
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
