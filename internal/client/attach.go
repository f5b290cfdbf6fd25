package client

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/attach"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/target"
)

// A Location is a process of a run, and the node that it is on.
type Location struct {
	Process plan.Process

	run  *Run
	plan *plan.Plan
	node plan.Node
}

// Locate finds a process, or a service, of the run. An empty role is the first.
func (r *Run) Locate(ctx context.Context, process plan.Process) (Location, error) {
	stored, err := r.Load(ctx)
	if err != nil {
		return Location{}, err
	}
	p := stored.Plan
	if p.Sweep != nil && !p.IsTrial() {
		return Location{}, problem.Errorf(problem.BadValue, "run %s is a sweep, whose processes are its trials'", p.ID).
			WithFix("name one, such as %s.1; `sortie trials %[1]s` lists them", p.ID)
	}
	return r.locateIn(p, process)
}

// locateIn is Locate with the run's plan at hand.
func (r *Run) locateIn(p *plan.Plan, process plan.Process) (Location, error) {
	var roles []string
	for _, node := range p.Nodes() {
		role := node.Role
		isService := slices.ContainsFunc(role.Services, func(s plan.Service) bool { return s.Name == process.Role })
		if process.Role == "" || isService {
			process.Role = role.Name
		}
		if role.Name == process.Role && holdsIndex(node, process.Index) {
			return Location{Process: process, run: r, plan: p, node: node}, nil
		}
		if node.Rank == 0 {
			roles = append(roles, role.Name)
		}
	}

	if slices.Contains(roles, process.Role) {
		return Location{}, problem.Errorf(problem.BadValue, "run %s has no process %s", p.ID, process).
			WithFix("--index counts from 0; `sortie status %s` gives each role's size", p.ID)
	}
	return Location{}, problem.Errorf(problem.UnknownRole, "run %s has no role %s", p.ID, process.Role).
		WithFix("pick one of %s", strings.Join(roles, ", "))
}

// holdsIndex reports whether a node has the process with this index in its role.
func holdsIndex(node plan.Node, index int) bool {
	if node.Role.Count() == 0 { // Ray's workers have no processes of their own, and count by node.
		return index == node.Rank
	}
	first := node.FirstIndex()
	return first <= index && index < first+node.Procs()
}

// Attach connects to the location's node, and waits out its setup for that. The connection lasts no longer than ctx.
func (l Location) Attach(ctx context.Context) (*attach.Client, error) {
	connection, _, err := l.dialWhenReady(ctx)
	return connection, err
}

// dialWhenReady is Attach, and also returns the view of the attempt that it has connected to.
func (l Location) dialWhenReady(ctx context.Context) (attached *attach.Client, view run.View, err error) {
	view, err = l.reachWhenReady(ctx, func(conn net.Conn, server attach.Endpoint) (err error) {
		attached, err = attach.NewClient(conn, server)
		return err
	})
	return attached, view, err
}

// dial tries once to connect to the node, in the attempt that view shows.
func (l Location) dial(ctx context.Context, view run.View) (attached *attach.Client, err error) {
	err = l.reach(ctx, view, func(conn net.Conn, server attach.Endpoint) (err error) {
		attached, err = attach.NewClient(conn, server)
		return err
	})
	return attached, err
}

// A connUser takes a connection to an attach server. If it fails, the server's next address is tried.
type connUser func(conn net.Conn, server attach.Endpoint) error

// reachWhenReady is reach, in the attempt that is running once any setup is over. It returns that attempt's view.
func (l Location) reachWhenReady(ctx context.Context, use connUser) (run.View, error) {
	hasSaidSo := false
	for {
		view, err := l.run.Status(ctx)
		if err != nil {
			return view, err
		}
		err = l.reach(ctx, view, use)
		if !problem.Has(err, problem.RunSettingUp) {
			return view, err
		}

		if !hasSaidSo {
			hasSaidSo = true
			l.run.client.reporter.Say("%s; waiting for it", problem.First(err).Message)
		}
		if err := backoff.Sleep(ctx, time.Second); err != nil {
			return view, err
		}
	}
}

// reach tries once to open a connection to the node's attach server, in the attempt that view shows.
func (l Location) reach(ctx context.Context, view run.View, use connUser) error {
	connection, err := l.run.connect()
	if err != nil {
		return err
	}
	if err := requireRunning(view); err != nil {
		return err
	}
	dialer, canDial := connection.(target.Dialer)
	if !canDial || l.plan.Target.Traits.HidesNodes() {
		// sortie has no path to the machine, so the kind says how to get in.
		return kindOf(l.plan.Target).ShellAdvice(l.plan, l.node, view.Console)
	}

	server, err := l.findServer(ctx, view.Attempt)
	if errors.Is(err, fs.ErrNotExist) {
		return whyNoServer(view)
	}
	if err != nil {
		return err
	}

	var failures []string
	for _, address := range server.Addresses {
		conn, err := dialer.Dial(ctx, address)
		if err == nil {
			err = use(conn, server)
		}
		if err == nil || ctx.Err() != nil || problem.Has(err, problem.ConnectionLost) {
			return err
		}
		failures = append(failures, problem.First(err).Message)
	}
	advice := "the site's firewall keeps its login node from the nodes' ports"
	if l.plan.Target.Traits.PlatformForwards {
		advice = "ask the cluster's owner whether you may forward ports"
	}
	return problem.Errorf(problem.NodeUnreachable,
		"cannot reach %s from %s: %s", l.node, view.Target, text.Some(failures, 3)).
		WithFix("see whether the run still runs; if so, %s", advice)
}

func requireRunning(view run.View) error {
	if view.State.Final() {
		return problem.Errorf(problem.RunEnded,
			"run %s has ended (%s), and nothing of it runs any more", view.ID, view.State).
			WithFix("`sortie collect %s` brings its files, and `sortie shell --on %s` starts a new shell",
				view.ID, view.Target)
	}
	if view.State != run.Running {
		return problem.Errorf(problem.RunNotStarted, "run %s is still %s, and has no node yet", view.ID, view.State).
			WithFix("try again once `sortie status %s` says running", view.ID)
	}
	return nil
}

// findServer reads where the node's attach server listens in an attempt.
func (l Location) findServer(ctx context.Context, attempt int) (attach.Endpoint, error) {
	var server attach.Endpoint
	connection, err := l.run.connect()
	if err != nil {
		return server, err
	}
	err = store.GetJSON(ctx, connection.Store(), run.Folder(l.run.ID()).AttachEndpoint(attempt, l.node.Number), &server)
	return server, err
}

// whyNoServer explains why a node of a running run has announced no attach server.
func whyNoServer(view run.View) error {
	if !view.HasReached(run.StepRun) {
		return problem.Errorf(problem.RunSettingUp, "run %s is still being set up", view.ID).
			WithFix("try again in a moment")
	}
	return problem.Errorf(problem.RunEnded,
		"run %s lets nobody in: it is ending, or an older sortie submitted it", view.ID).
		WithFix("see `sortie status %s`", view.ID)
}
