package client

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/attach"
)

// A Forwarder leads ports of this machine's loopback to those of a run's nodes, in whichever attempt is running.
type Forwarder struct {
	run  *Run
	plan *plan.Plan

	// dialing is held through a slow dial, which must not hold up the run's views.
	dialing sync.Mutex

	mu   sync.Mutex
	view run.View
	// connections holds one for each node that has been reached, by the node's number.
	connections map[int]*attach.Client
	// lastFailure is not reported again, since a browser would cause it for each picture.
	lastFailure string
}

// NewForwarder returns a forwarder for the run with this plan. It must be given the run's views through Update.
func (r *Run) NewForwarder(p *plan.Plan) *Forwarder {
	return &Forwarder{run: r, plan: p, connections: map[int]*attach.Client{}}
}

// OpenForwarder returns a forwarder that is connected to the location, so that whatever is in the way is known at once.
func (l Location) OpenForwarder(ctx context.Context) (*Forwarder, error) {
	connection, view, err := l.dialWhenReady(ctx)
	if err != nil {
		return nil, err
	}
	f := l.run.NewForwarder(l.plan)
	f.view = view
	f.connections[l.node.Number] = connection
	return f, nil
}

// Update tells the forwarder where the run stands.
func (f *Forwarder) Update(view run.View) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if view.Attempt != f.view.Attempt || view.State != run.Running {
		// A node that is lost never hangs up.
		for _, connection := range f.connections {
			_ = connection.Close()
		}
		clear(f.connections)
	}
	f.view = view
}

// A Forward is a port here, and the one there that it leads to.
type Forward struct {
	// Local is any free port if it is 0.
	Local  int
	Remote int
	// To names the node. With no role, it is that of the service which has the port, or else the first.
	To plan.Process
}

// Listen forwards a port until ctx ends, and returns its URL.
func (f *Forwarder) Listen(ctx context.Context, forward Forward) (url string, err error) {
	if forward.To.Role == "" {
		forward.To.Role = roleServing(f.plan, forward.Remote)
	}
	location, err := f.run.locateIn(f.plan, forward.To)
	if err != nil {
		return "", err
	}

	address := "127.0.0.1:" + strconv.Itoa(forward.Local)
	if forward.Local == forward.Remote && f.isHere(ctx, location) {
		return "http://" + address, nil // A listener would take the job's own port, and forward to itself.
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", problem.Errorf(problem.PortInUse,
			"port %d of this machine is in use, or not yours to open: %w", forward.Local, errors.Unwrap(err)).
			WithFix("pick another, as in `sortie forward %s 0:%d`, where 0 is any free one", f.plan.ID, forward.Remote)
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go f.serve(ctx, listener, location, forward.Remote)
	return "http://" + listener.Addr().String(), nil
}

// ListenOnSamePortIfFree is Listen on the remote port's own number here, or else on any.
func (f *Forwarder) ListenOnSamePortIfFree(ctx context.Context, port int, to plan.Process) (url string, err error) {
	url, err = f.Listen(ctx, Forward{Local: port, Remote: port, To: to})
	if problem.Has(err, problem.PortInUse) {
		return f.Listen(ctx, Forward{Remote: port, To: to})
	}
	return url, err
}

// roleServing names the first role that has a service on a port, if any has.
func roleServing(p *plan.Plan, port int) string {
	for _, role := range p.Roles {
		if slices.ContainsFunc(role.Services, func(s plan.Service) bool { return s.Port == port }) {
			return role.Name
		}
	}
	return ""
}

// isHere reports whether a location is on this machine, as one that is reached by ssh or through Slurm may be too.
func (f *Forwarder) isHere(ctx context.Context, location Location) bool {
	if f.plan.Target.Traits.IsLocal {
		return true
	}
	if f.plan.Target.Traits.PlatformStartsNodes {
		return false
	}
	f.mu.Lock()
	attempt := f.view.Attempt
	f.mu.Unlock()
	server, err := location.findServer(ctx, attempt)
	return err == nil && server.IsHere()
}

func (f *Forwarder) serve(ctx context.Context, listener net.Listener, location Location, port int) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go f.relay(ctx, conn, location, port)
	}
}

// relay joins a connection here to a port of a node, until either side closes.
func (f *Forwarder) relay(ctx context.Context, conn net.Conn, location Location, port int) {
	defer conn.Close()
	node, err := f.connectTo(ctx, location)
	if err == nil {
		err = node.ForwardPort(conn, port)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil || ctx.Err() != nil {
		f.lastFailure = ""
		return
	}
	message := problem.First(err).Message
	if message != f.lastFailure {
		f.lastFailure = message
		f.run.client.reporter.Say("cannot forward to %s for now: %s", location.Process, message)
	}
}

// connectTo returns the connection to a location's node, and dials if there is none that works.
func (f *Forwarder) connectTo(ctx context.Context, location Location) (*attach.Client, error) {
	f.dialing.Lock()
	defer f.dialing.Unlock()

	f.mu.Lock()
	connection := f.connections[location.node.Number]
	view := f.view
	f.mu.Unlock()
	if connection != nil && !connection.IsGone() {
		return connection, nil
	}

	connection, err := location.dial(ctx, view)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if view.Attempt == f.view.Attempt {
		f.connections[location.node.Number] = connection
	}
	return connection, nil
}
