package leader

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/node"
	"github.com/sortie/sortie/internal/store"
)

// A launcher connects the nodes of one attempt to their leader, and owns the processes that run them.
type launcher interface {
	// listen returns the addresses that nodes dial. It calls serve for each link, in a goroutine of its own.
	listen(key link.Key, serve func(*link.Conn)) ([]string, error)
	// start starts the nodes that are the leader's to start. It calls exited whenever one of its processes ends.
	start(key link.Key, args []string, exited func(process.Exit)) error
	// wait turns away any node that comes late, waits for the processes to leave, and ends those that do not.
	wait()
	// interrupt is wait for processes that cannot have heard the order to stop.
	interrupt()
}

// startNodes opens the leader's port, and starts or calls every node.
func (a *attempt) startNodes(l launcher) error {
	key := link.NewKey()
	addresses, err := l.listen(key, a.relay)
	if err != nil {
		return err
	}
	args := slices.Concat(a.StoreFlags, []string{
		"--run", a.Plan.ID,
		"--attempt", strconv.Itoa(a.number),
		"--leader", strings.Join(addresses, ","),
		"--eviction-grace", a.EvictionGrace.String(),
	})

	if a.Plan.Target.Traits.PlatformStartsNodes && len(a.nodes) > 1 {
		if err := a.callNodes(key, args); err != nil {
			return err
		}
	}
	return l.start(key, args, func(exit process.Exit) {
		detail := fmt.Sprintf("; a runner %s, and %s may say why", exit, a.folder.RunnerLog())
		a.inbox.post(func() { a.failAbsentNodes(detail) })
	})
}

// callNodes tells the machines that the platform has started, through the store, how to join the attempt.
func (a *attempt) callNodes(key link.Key, args []string) error {
	native, _ := a.Allocation.Job()
	call := node.Call{Native: native, Run: a.Plan.ID, Attempt: a.number, Args: args, Key: key}
	return store.PutJSON(a.ctx, a.Store, a.folder.Call(a.Worker), call)
}

func (a *attempt) dismissNodes(l launcher) {
	isGettingSupplies := a.Plan.Target.Traits.PlatformStartsNodes && a.nodes[0].stage == absent
	if isGettingSupplies {
		l.interrupt()
		return
	}
	l.wait()
}

// A processLauncher runs each node as a process, beside the leader or through the platform's own launcher.
type processLauncher struct {
	Config
	held     resources
	listener net.Listener
	children []*process.Child
	// beside lists the nodes that run on the leader's machine.
	beside []int
}

func newProcessLauncher(c Config, held resources) launcher {
	return &processLauncher{Config: c, held: held}
}

func (l *processLauncher) listen(key link.Key, serve func(*link.Conn)) (addresses []string, err error) {
	l.listener, addresses, err = l.openPort()
	if err != nil {
		return nil, err
	}
	return addresses, key.Serve(l.listener, l.Plan.Limits.Silence, serve)
}

func (l *processLauncher) openPort() (net.Listener, []string, error) {
	traits := l.Plan.Target.Traits
	hasOtherMachines := l.Allocation.Distributed() || traits.PlatformStartsNodes && len(l.Plan.Nodes()) > 1
	if !hasOtherMachines {
		return link.ListenOnLoopback()
	}
	if name := l.Plan.Target.Interface; name != "" { // Each node is then known by its address on that network.
		return link.ListenOnInterface(name)
	}
	if traits.LeaderPort > 0 {
		// If that port is taken, another may still be open.
		if listener, addresses, err := link.ListenOnPort(traits.LeaderPort); err == nil {
			return listener, addresses, nil
		}
	}
	return link.ListenOnNetwork()
}

func (l *processLauncher) start(key link.Key, args []string, exited func(process.Exit)) (err error) {
	secret := shell.Environ{link.KeyVariable: string(key)}
	if l.Allocation.Distributed() {
		err = l.spread(args, secret)
	} else {
		err = l.startBeside(args, secret)
	}
	if err != nil {
		return err
	}

	for _, child := range l.children {
		go func() { exited(child.Wait()) }()
	}
	return nil
}

// startBeside starts nodes on the leader's machine: all of them, or only the first if the platform starts the others.
func (l *processLauncher) startBeside(args []string, secret shell.Environ) (err error) {
	for _, n := range l.Plan.Nodes() {
		if n.Number == 0 || !l.Plan.Target.Traits.PlatformStartsNodes {
			l.beside = append(l.beside, n.Number)
		}
	}
	nodes := node.Launcher{
		Plan: l.Plan,
		Args: args,
		Env:  l.held.limit(l.Env).With(secret),
		Hold: l.held.lockFiles(),
	}
	l.children, err = nodes.Start(l.beside)
	return err
}

// spread has the platform start a runner on each machine, which starts that machine's nodes.
func (l *processLauncher) spread(args []string, secret shell.Environ) error {
	argv, err := process.Runner(append([]string{"machine"}, args...)...)
	if err != nil {
		return err
	}
	commands, err := l.Allocation.Spread(argv)
	if err != nil {
		return err
	}

	for _, cmd := range commands {
		cmd.Env = shell.Parse(cmd.Env).With(secret).List()
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		child, err := process.Start(cmd)
		if err != nil {
			return err
		}
		l.children = append(l.children, child)
	}
	return nil
}

func (l *processLauncher) wait() {
	l.closePort()
	l.reap()
}

func (l *processLauncher) interrupt() {
	l.closePort()
	process.StopAll(time.Second, l.children...)
	l.reap()
}

func (l *processLauncher) closePort() {
	if l.listener != nil {
		_ = l.listener.Close() // Nothing is written to a listener.
	}
}

func (l *processLauncher) reap() {
	// Only a node that the leader has lost can still be busy, stopping by itself.
	ctx, cancel := context.WithTimeout(context.Background(), link.StopGrace+5*time.Second)
	defer cancel()
	for _, child := range l.children {
		child.WaitOrKill(ctx)
	}

	process.StopAll(0, l.children...)
	for _, number := range l.beside {
		node.ClearUp(l.Plan, number)
	}
}
