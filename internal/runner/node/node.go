// Package node is the runner's part on each node: it sets up and runs the processes, and on a machine
// of its own it also unpacks and saves. It reports to the leader, and leaves every decision to it.
package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/runner/attach"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/progress"
	"github.com/sortie/sortie/internal/runner/rendezvous"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/save"
)

// Config is what a node is told when it is started.
type Config struct {
	// CheckMachine, if set, finds what keeps this machine from running the node.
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

// A node is one node of one attempt.
type node struct {
	Config
	self   plan.Node
	folder run.Folder
	conn   *link.Conn
	// orders holds the leader's Roster, Boot and Start, which come in that order.
	orders chan link.Message
	// saveOrders holds the leader's Save and Committed. It sends no second Save before the first is answered.
	saveOrders chan link.Kind
	// killed is closed once every process has been sent KILL.
	killed chan struct{}

	view     rendezvous.View
	supplies provision.Supplies
	folders  folders
	// saver is nil where the job works in the store itself.
	saver  *save.Saver
	writes writes
	logs   logs
	env    shell.Environ
	// rayUp is closed once this node has joined the Ray cluster.
	rayUp chan struct{}
	meter meter
	news  news
	// watcher is set once the processes are about to start.
	watcher atomic.Pointer[progress.Watcher]
	// owner is set once the attach server runs.
	owner *ownerSession
	// clients counts those of the attach server, and input is set if they feed the first process.
	clients atomic.Int32
	input   *attach.Input
	// printed finds metrics in the processes' output.
	printed *metrics.Printed
	// lastMetrics, once the processes have ended, stores the rest of their metrics.
	lastMetrics func()

	// tasks has the goroutines that must end before the node saves.
	tasks sync.WaitGroup

	mu sync.Mutex
	// started has every child so far, and programs the role's own processes among them.
	started  []*process.Child
	programs []*process.Child
	// workers says, of the children that do the job's work, which process each is.
	workers map[*process.Child]*plan.Process
	// warned is set once the resume signal has been sent, and notices says who got it.
	warned  bool
	notices []notice
}

// planned returns the node as the plan has it.
func (c Config) planned() plan.Node { return c.Plan.Nodes()[c.Number] }

func newNode(c Config) *node {
	folder := run.Folder(c.Plan.ID)
	return &node{
		Config:     c,
		self:       c.planned(),
		folder:     folder,
		orders:     make(chan link.Message, 3),
		saveOrders: make(chan link.Kind, 2),
		workers:    map[*process.Child]*plan.Process{},
		killed:     make(chan struct{}),
		rayUp:      make(chan struct{}),
		logs:       logs{store: c.Store, folder: folder, attempt: c.Attempt},
	}
}

// runHere runs the node in this process. evicted ends when the node is sent TERM.
func runHere(evicted context.Context, c Config) error {
	n := newNode(c)
	ports, release, err := reservePorts(1 + rendezvous.Ports(n.self))
	if err != nil {
		return err
	}
	defer release()

	n.conn, err = c.Key.Dial(evicted, c.Leader, c.Plan.Limits.Silence)
	if err != nil {
		const format = "it cannot reach the leader, so the network must let the run's machines talk: %w"
		c.storeJoinError(evicted, fmt.Errorf(format, err))
		return fmt.Errorf("%s cannot reach the leader: %w", n.self, err)
	}
	defer n.conn.Close()

	host, _ := os.Hostname()
	member := link.Member{Host: host, Port: ports[0], FrameworkPorts: ports[1:]}
	n.conn.Send(link.Message{Kind: link.Hello, Node: c.Number, Member: member})
	return n.serve(evicted, host)
}

// serve works until the node is told to stop, finishes, and waits for the leader to hang up.
func (n *node) serve(evicted context.Context, host string) error {
	ctx, stop := context.WithCancelCause(context.WithoutCancel(evicted))
	defer stop(nil)
	context.AfterFunc(evicted, func() {
		n.fail(run.Imposed(run.ReasonNodeLost, "the runner of %s on %s was sent TERM", n.self, host))
		stop(stopOrder{grace: n.EvictionGrace, checkpoint: true})
	})
	var listening sync.WaitGroup
	listening.Go(func() { n.listen(ctx, stop) })

	if err := n.work(ctx); err != nil && ctx.Err() == nil {
		n.fail(n.setupFailure(err))
	}
	<-ctx.Done()

	order, _ := errors.AsType[stopOrder](context.Cause(ctx))
	n.writes.await(evicted, order.finish)
	saved, err := n.finish(context.WithoutCancel(ctx), order)
	done := link.Message{Kind: link.Done, Count: saved}
	if err != nil {
		done.Text = oneLine(err)
	}
	n.conn.Send(done)
	listening.Wait()
	return err
}

// listen takes the leader's orders. A node that loses its leader stops itself.
func (n *node) listen(ctx context.Context, stop context.CancelCauseFunc) {
	for {
		m, err := n.conn.Receive()
		if err != nil {
			stop(stopOrder{grace: link.StopGrace})
			return
		}
		switch m.Kind {
		case link.Stop:
			stop(stopOrder{grace: m.Grace, checkpoint: m.Checkpoint, finish: m.Finish})
		case link.Save, link.Committed:
			n.saveOrders <- m.Kind
		case link.Warn:
			n.conn.Send(link.Message{Kind: link.Warned, Count: n.warn()})
			go n.reportPauses(ctx)
		case link.TakeStacks:
			go n.sendStacks()
		case link.Finished:
			n.continueScripts()
		default:
			n.orders <- m
		}
	}
}

// work takes the node as far as its running processes, one order of the leader's at a time.
func (n *node) work(ctx context.Context) error {
	roster, err := n.awaitOrder(ctx)
	if err != nil {
		return err
	}
	if err := n.prepare(ctx, roster); err != nil {
		return err
	}
	n.conn.Send(link.Message{Kind: link.Ready})

	if _, err := n.awaitOrder(ctx); err != nil {
		return err
	}
	if err := n.boot(ctx); err != nil {
		return err
	}
	n.conn.Send(link.Message{Kind: link.Booted})

	if _, err := n.awaitOrder(ctx); err != nil {
		return err
	}
	n.step(run.StepRun)
	n.startWatching(ctx)
	return n.startPrograms(ctx)
}

// awaitOrder returns the leader's next order, or an error once the node is stopping.
func (n *node) awaitOrder(ctx context.Context) (link.Message, error) {
	select {
	case m := <-n.orders:
		return m, ctx.Err()
	case <-ctx.Done():
		return link.Message{}, ctx.Err()
	}
}

// prepare gets the job's folders and variables ready.
func (n *node) prepare(ctx context.Context, roster link.Message) (err error) {
	n.supplies, err = provision.Read(ctx, n.Store, n.Plan, n.self)
	if err != nil {
		return err
	}
	if n.isInContainer() {
		n.supplies, _ = n.supplies.Inside(n.self.Role)
	}
	if err := n.openFolders(ctx, roster.Text); err != nil {
		return err
	}
	if err := n.setUp(ctx, roster.Members); err != nil {
		return err
	}
	return n.takeRequeues(ctx)
}

// startWatching starts the tasks that follow the job's files and its usage.
func (n *node) startWatching(ctx context.Context) {
	if n.saver != nil {
		n.tasks.Go(func() { n.keepSaving(ctx) })
	}
	if n.saver != nil || n.Plan.Resume != nil {
		n.writes.begin(n.folders.top)
		n.tasks.Go(func() { n.writes.follow(ctx) })
	}
	if n.self.Rank == 0 {
		n.tasks.Go(func() { n.recordPackages(ctx) })
	}
	n.watchProgress(ctx)
	n.meter.sample()
	n.tasks.Go(func() { n.measure(ctx) })
}
