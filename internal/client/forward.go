package client

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/attach"
)

// A Forwarder leads ports of this machine's loopback to those of a run's nodes, in whichever attempt is running.
type Forwarder struct {
	client *Client
	run    Place

	// knocking is held through a slow dial, which must not hold up the run's views.
	knocking sync.Mutex

	mu       sync.Mutex
	view     run.View
	visitors map[int]*attach.Visitor // by node
	// complaint is the last one made, since a browser would repeat it for each picture.
	complaint string
}

// NewForwarder returns a forwarder, which must be shown the run's views.
func (c *Client) NewForwarder(entry index.Entry, p *plan.Plan) *Forwarder {
	return &Forwarder{client: c, run: Place{Plan: p, entry: entry}, visitors: map[int]*attach.Visitor{}}
}

// OpenForwarder returns one that has entered a place, so that whatever is in the way is known at once.
func (c *Client) OpenForwarder(ctx context.Context, place Place) (*Forwarder, error) {
	visitor, view, err := c.enter(ctx, place)
	if err != nil {
		return nil, err
	}
	f := c.NewForwarder(place.entry, place.Plan)
	f.view, f.visitors[place.node.Number] = view, visitor
	return f, nil
}

// See tells the forwarder where the run stands.
func (f *Forwarder) See(v run.View) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if v.Attempt != f.view.Attempt || v.State != run.Running { // a lost node never hangs up
		for _, visitor := range f.visitors {
			_ = visitor.Close()
		}
		clear(f.visitors)
	}
	f.view = v
}

// A Forward is a port here, and the one there that it leads to.
type Forward struct {
	// Local is any free port if it is 0.
	Local, Remote int
	// To names the node. With no role, it is that of the service which has the port, or else the first.
	To plan.Process
}

// Listen forwards a port until ctx ends, and returns its URL.
func (f *Forwarder) Listen(ctx context.Context, forward Forward) (url string, err error) {
	for _, role := range f.run.Plan.Roles {
		if forward.To.Role == "" && slices.ContainsFunc(role.Services, func(s plan.Service) bool { return s.Port == forward.Remote }) {
			forward.To.Role = role.Name
		}
	}
	place, err := f.run.Of(forward.To)
	if err != nil {
		return "", err
	}
	address := "127.0.0.1:" + strconv.Itoa(forward.Local)
	if forward.Local == forward.Remote && f.isHere(ctx, place) { // a listener would take the job's own port, and forward to itself
		return "http://" + address, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", problem.Errorf(problem.PortInUse, "port %d of this machine is in use, or not yours to open: %v", forward.Local, errors.Unwrap(err)).
			WithFix("pick another, as in `sortie forward %s 0:%d`, where 0 is any free one", f.run.Plan.ID, forward.Remote)
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go f.carry(ctx, conn, place, forward.Remote)
		}
	}()
	return "http://" + listener.Addr().String(), nil
}

// isHere reports whether a place is on this machine, as one that is reached by ssh or through Slurm may be too.
func (f *Forwarder) isHere(ctx context.Context, place Place) bool {
	if f.run.Plan.Target.Traits.IsLocal {
		return true
	}
	f.mu.Lock()
	attempt := f.view.Attempt
	f.mu.Unlock()
	sign, err := f.client.readSign(ctx, place, attempt)
	return err == nil && sign.IsHere()
}

func (f *Forwarder) carry(ctx context.Context, conn net.Conn, place Place, port int) {
	defer conn.Close()
	visitor, err := f.visitor(ctx, place)
	if err == nil {
		err = visitor.Carry(conn, port)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil || ctx.Err() != nil {
		f.complaint = ""
	} else if message := problem.First(err).Message; message != f.complaint {
		f.complaint = message
		f.client.report.Say("cannot forward to %s for now: %s", place.Process, message)
	}
}

func (f *Forwarder) visitor(ctx context.Context, place Place) (*attach.Visitor, error) {
	f.knocking.Lock()
	defer f.knocking.Unlock()
	f.mu.Lock()
	visitor, view := f.visitors[place.node.Number], f.view
	f.mu.Unlock()
	if visitor != nil && !visitor.IsGone() {
		return visitor, nil
	}
	visitor, err := f.client.knock(ctx, place, view)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil && view.Attempt == f.view.Attempt {
		f.visitors[place.node.Number] = visitor
	}
	return visitor, err
}
