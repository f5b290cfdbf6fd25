package client

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/attach"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/target"
)

// A Place is a process of a run, and the node that it is on.
type Place struct {
	Plan    *plan.Plan
	Process plan.Process
	entry   index.Entry
	node    plan.Node
}

// Locate finds a process, or a service, of a run. An empty role is the first.
func (c *Client) Locate(ctx context.Context, entry index.Entry, process plan.Process) (Place, error) {
	t, err := c.reach(c.whereIs(entry))
	if err != nil {
		return Place{}, err
	}
	p, err := fetch(ctx, c, func() (*plan.Plan, error) { return kinds.Runs(t.Store()).Plan(ctx, entry.Run.ID) })
	if err != nil {
		return Place{}, err
	}
	if p.Sweep != nil && !p.IsTrial() {
		return Place{}, problem.Errorf(problem.BadValue, "run %s is a sweep, whose processes are its trials'", p.ID).WithFix("name one, such as %s.1; `sortie trials %[1]s` lists them", p.ID)
	}
	return Place{Plan: p, entry: entry}.Of(process)
}

// Of returns the place of another process of the same run.
func (p Place) Of(process plan.Process) (Place, error) {
	var names []string
	for _, node := range p.Plan.Nodes() {
		role := node.Role
		if process.Role == "" || slices.ContainsFunc(role.Services, func(s plan.Service) bool { return s.Name == process.Role }) {
			process.Role = role.Name
		}
		first, count := node.FirstIndex(), node.Procs()
		if role.Count() == 0 { // Ray's workers have no processes of their own, and count by node
			first, count = node.Rank, 1
		}
		if role.Name == process.Role && first <= process.Index && process.Index < first+count {
			p.Process, p.node = process, node
			return p, nil
		}
		if node.Rank == 0 {
			names = append(names, role.Name)
		}
	}
	if slices.Contains(names, process.Role) {
		return p, problem.Errorf(problem.BadValue, "run %s has no process %s", p.Plan.ID, process).WithFix("--index counts from 0; `sortie status %s` gives each role's size", p.Plan.ID)
	}
	return p, problem.Errorf(problem.UnknownRole, "run %s has no role %s", p.Plan.ID, process.Role).WithFix("pick one of %s", strings.Join(names, ", "))
}

// Enter connects to a place's node, and waits out its setup for that. The connection lasts no longer than ctx.
func (c *Client) Enter(ctx context.Context, p Place) (*attach.Visitor, error) {
	visitor, _, err := c.enter(ctx, p)
	return visitor, err
}

// enter also returns the view of the attempt that it has entered.
func (c *Client) enter(ctx context.Context, p Place) (*attach.Visitor, run.View, error) {
	for said := false; ; said = true {
		view, err := c.Status(ctx, p.entry)
		if err != nil {
			return nil, view, err
		}
		visitor, err := c.knock(ctx, p, view)
		if !problem.Has(err, problem.RunSettingUp) {
			return visitor, view, err
		}
		if !said {
			c.report.Say("%s; waiting for it", problem.First(err).Message)
		}
		if err := backoff.Sleep(ctx, time.Second); err != nil {
			return nil, view, err
		}
	}
}

// knock tries a node's door once, in the attempt that view shows.
func (c *Client) knock(ctx context.Context, p Place, view run.View) (*attach.Visitor, error) {
	t, err := c.reach(c.whereIs(p.entry))
	if err != nil {
		return nil, err
	}
	dialer, reachable := t.(target.Dialer)
	switch {
	case view.State.Final():
		return nil, problem.Errorf(problem.RunEnded, "run %s has ended (%s), and nothing of it runs any more", view.ID, view.State).
			WithFix("`sortie collect %s` brings its files, and `sortie shell --on %s` starts a new shell", view.ID, view.Target)
	case view.State != run.Running:
		return nil, problem.Errorf(problem.RunNotStarted, "run %s is still %s, and has no node yet", view.ID, view.State).WithFix("try again once `sortie status %s` says running", view.ID)
	case !reachable || p.Plan.Target.Traits.PlatformStartsNodes:
		return nil, platformsWayIn(p, view)
	}
	sign, err := c.readSign(ctx, p, view.Attempt)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !view.HasReached(run.StepRun):
		return nil, problem.Errorf(problem.RunSettingUp, "run %s is still being set up", view.ID).WithFix("try again in a moment")
	case errors.Is(err, fs.ErrNotExist):
		return nil, problem.Errorf(problem.RunEnded, "run %s lets nobody in: it is ending, or an older sortie submitted it", view.ID).WithFix("see `sortie status %s`", view.ID)
	case err != nil:
		return nil, err
	}
	var failures []string
	for _, address := range sign.Addresses {
		var visitor *attach.Visitor
		raw, err := dialer.Dial(ctx, address)
		if err == nil {
			visitor, err = attach.Enter(raw, sign)
		}
		if err == nil || ctx.Err() != nil || problem.Has(err, problem.ConnectionLost) {
			return visitor, err
		}
		failures = append(failures, problem.First(err).Message)
	}
	return nil, problem.Errorf(problem.NodeUnreachable, "cannot reach %s from %s: %s", p.node, view.Target, text.Some(failures, 3)).
		WithFix("see whether the run still runs; if so, the site's firewall keeps its login node from the nodes' ports")
}

func (c *Client) readSign(ctx context.Context, p Place, attempt int) (sign attach.Sign, err error) {
	t, err := c.reach(c.whereIs(p.entry))
	if err == nil {
		err = store.GetJSON(ctx, t.Store(), run.Folder(p.entry.Run.ID).Door(attempt, p.node.Number), &sign)
	}
	return sign, err
}

// platformsWayIn says how to get into a machine that sortie has no path to.
func platformsWayIn(p Place, view run.View) problem.Problem {
	return kindOf(backend.Config{Target: p.Plan.Target}).WayIn(p.Plan, p.node, view.Console)
}
