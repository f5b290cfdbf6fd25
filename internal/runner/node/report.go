package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
)

func (n *node) report(e run.Event) { n.conn.Send(link.Message{Kind: link.Happened, Event: e}) }

func (n *node) step(name string) { n.report(run.Event{Kind: run.Stepped, Text: name}) }

func (n *node) note(format string, args ...any) {
	n.report(run.Event{Kind: run.Noted, Text: fmt.Sprintf(format, args...)})
}

func (n *node) fail(o run.Outcome) { n.conn.Send(link.Message{Kind: link.Failed, Outcome: o}) }

// setupFailure returns the outcome for an error that came before the job's processes started.
func (n *node) setupFailure(err error) run.Outcome {
	o := run.Imposed(run.ReasonSetupFailed, "%s", oneLine(err))
	o.Cause = new(n.firstProcess())
	if len(n.Plan.Nodes()) > 1 {
		host, _ := os.Hostname()
		o.Message = fmt.Sprintf("%s on %s: %s", n.self, host, o.Message)
	}

	step, isStep := errors.AsType[*shell.StepError](err)
	if !isStep {
		return o
	}
	if step.Exit.Code != 0 {
		o.ExitCode = step.Exit.Code
	}
	if n.Plan.RepeatsSetup(n.self) {
		o.Message += "; the same setup had already run in this folder, " +
			"and if each node needs a folder of its own, set `workspace: per-node`"
	}
	return o
}

func oneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }

// firstProcess is the one whose log also takes the node's setup.
func (n *node) firstProcess() plan.Process {
	if n.self.Procs() == 0 {
		return plan.Process{Role: plan.Ray, Index: n.Number}
	}
	return plan.Process{Role: n.self.Role.Name, Index: n.self.FirstIndex()}
}

// tellLeader gives the leader the failure of a node that has no link of its own.
func (c Config) tellLeader(ctx context.Context, o run.Outcome) {
	conn, err := c.Key.Dial(ctx, c.Leader, c.Plan.Limits.Silence)
	if err != nil {
		return // The leader finds out when the node does not arrive.
	}
	defer conn.Close()
	conn.Send(link.Message{Kind: link.Failed, Node: c.Number, Outcome: o})
	_, _ = conn.Receive() // This waits until the leader, having heard, hangs up.
}

// storeJoinError tells the leader, which may be out of reach, why a node is not coming. The first reason stands.
func (c Config) storeJoinError(ctx context.Context, why error) {
	if !c.Plan.Target.Traits.PlatformStartsNodes {
		return
	}
	key := run.Folder(c.Plan.ID).JoinErrors(c.Attempt) + "/" + strconv.Itoa(c.Number)
	_ = c.Store.Create(context.WithoutCancel(ctx), key, []byte(why.Error())) // Without it, the leader gives up in time.
}
