package node

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/gpu"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/process"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/rendezvous"
	"github.com/sortie/sortie/internal/shell"
)

// setUp runs the target's setup and then the job's, and keeps the variables that they leave.
func (n *node) setUp(ctx context.Context, members []link.Member) error {
	base := shell.Current().Without(link.KeyVariable)
	n.seat = rendezvous.Seat{Plan: n.Plan, Attempt: n.Attempt, Node: n.self, Members: members, Token: n.Key.Derive("framework")}
	if n.self.Role.Framework != "" {
		n.seat.GPUs, n.seat.Interface = countGPUs(ctx, base), interfaceOf(members[n.Number].IP)
	}
	own := n.seat.NodeVariables().With(base.Only(gpu.Visible))
	own["SORTIE_OUTPUT"] = n.Store.Path(n.folder.Key(run.Outputs))

	steps := slices.Concat(shell.Steps("target setup", n.Plan.Target.Setup), shell.Steps("setup", n.self.Role.Setup))
	session := shell.Session{
		Login: n.Plan.Target.Kind != plan.Local, Dir: n.space.dir,
		Env: n.seat.Defaults().With(base).With(own), OnStep: n.step,
		OnStart: func(child *process.Child) { n.started = append(n.started, child) },
	}
	if session.Login || len(steps) > 0 {
		session.Steps = append([]shell.Step{shell.Export(own)}, steps...)
	}
	var err error
	if n.self.Procs() == 0 {
		_, err = n.openRayLog()
	}
	if err == nil {
		session.Output, err = n.logs.open(n.firstProcess(), nil)
	}
	if err == nil {
		n.env, err = session.Run(ctx)
	}
	if err != nil {
		return err
	}

	n.env["PWD"] = n.space.dir
	if n.Plan.PythonPath != "" { // ahead of an editable install, which would unfreeze the code
		n.env["PYTHONPATH"] = strings.TrimSuffix(filepath.Join(n.space.dir, n.Plan.PythonPath)+":"+n.env["PYTHONPATH"], ":")
	}
	return nil
}

func countGPUs(ctx context.Context, env shell.Environ) int {
	if visible, limited := env[gpu.Visible]; limited {
		return len(gpu.Split(visible))
	}
	return len(gpu.List(ctx, env))
}
