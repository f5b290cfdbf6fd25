package node

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/env/display"
	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/rendezvous"
	"github.com/sortie/sortie/internal/store/secret"
)

// bootNote is the variable in which a machine's startup script says what it could not do.
const bootNote = "SORTIE_BOOT_NOTE"

// setUp runs the target's setup and then the job's, and keeps the variables that they leave.
func (n *node) setUp(ctx context.Context, members []link.Member) (err error) {
	role, base := n.self.Role, withoutDeadDisplay(shell.Current().Without(link.KeyVariable, bootNote))
	if note := os.Getenv(bootNote); note != "" && n.self.Rank == 0 {
		n.note("on %s, %s", n.self, note)
	}
	if n.logs.secrets, err = secret.Read(ctx, n.Store, n.folder.Secrets()); err != nil {
		return err
	}
	if len(role.Secrets) > 0 && n.logs.secrets == nil {
		return errors.New("the run's secrets were deleted when it was stopped; `sortie rerun --resume` goes on with new ones")
	}
	n.seat = rendezvous.Seat{Plan: n.Plan, Attempt: n.Attempt, Node: n.self, Members: members, Token: n.Key.Derive("framework")}
	if role.Framework != "" || role.Display != "" {
		n.seat.GPUs, n.seat.Interface = countGPUs(ctx, base), interfaceOf(members[n.Number].IP)
	}
	own := n.seat.NodeVariables().With(base.Only(gpu.Visible)).With(n.folderVariables())

	steps := n.setupSteps()
	session := shell.Session{
		Login: n.Plan.Target.Traits.LoginShell && !n.inside(), Dir: n.folders.work,
		Env: n.seat.Defaults().With(base).With(own).With(n.logs.secrets.Of(role)), OnStep: n.step,
		OnStart: func(child *process.Child) { n.started = append(n.started, child) },
	}
	if session.Login || len(steps) > 0 {
		session.Steps = append([]shell.Step{shell.Export(own)}, steps...)
	}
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

	// A login may have set one too. One that the setup has started may not be up yet.
	if !slices.ContainsFunc(steps, func(step shell.Step) bool { return strings.Contains(step.Script, "DISPLAY") }) {
		n.env = withoutDeadDisplay(n.env)
	}
	n.env["PWD"] = n.folders.work
	if n.supplies.Environment != "" {
		n.env[provision.CodeVariable] = n.folders.work
	}
	if n.Plan.PythonPath != "" { // ahead of an editable install, which would unfreeze the code
		n.env["PYTHONPATH"] = strings.TrimSuffix(filepath.Join(n.folders.work, n.Plan.PythonPath)+":"+n.env["PYTHONPATH"], ":")
	}
	return n.openDisplay()
}

func (n *node) setupSteps() []shell.Step {
	site, job := n.Plan.Target.Setup, n.self.Role.Setup
	modules := plan.Setup{Modules: job.Modules}
	if job.Modules = nil; n.inside() { // modules and the target's steps were for the host, and have found the engine
		site, modules = plan.Setup{Envs: site.Envs}, plan.Setup{}
	}
	steps := append(shell.Steps("target setup", site), shell.Steps("setup", modules)...)
	if n.supplies.Environment != "" {
		steps = append(steps, provision.Activation(n.supplies.Environment))
	}
	// Like the job's other variables, its secrets beat those that a login or the target has set.
	if secrets := n.logs.secrets.Of(n.self.Role); len(secrets) > 0 && (n.Plan.Target.Traits.LoginShell || len(steps) > 0) {
		steps = append(steps, shell.Export(secrets))
	}
	return append(steps, shell.Steps("setup", job)...)
}

func withoutDeadDisplay(env shell.Environ) shell.Environ {
	if value, set := env["DISPLAY"]; set && !display.IsAlive(value) {
		return env.Without("DISPLAY")
	}
	return env
}

func (n *node) openDisplay() (err error) {
	switch n.self.Role.Display {
	case plan.EGLDisplay:
		n.env = display.EGL(n.seat.GPUs > 0).With(n.env).Without("DISPLAY")
	case plan.VirtualDisplay:
		n.step("start the display")
		if path, set := n.env["LD_LIBRARY_PATH"]; set {
			n.env["LD_LIBRARY_PATH"], err = display.Unshadow(path, n.folders.private)
		}
		var server shell.Environ
		if err == nil && !n.supplies.HostDisplay {
			server, err = display.Start(n.env, n.folders.private)
		}
		n.env = n.env.With(display.Software).With(server)
	}
	return err
}

func countGPUs(ctx context.Context, env shell.Environ) int {
	if visible, limited := env[gpu.Visible]; limited {
		return len(gpu.Split(visible))
	}
	return len(gpu.List(ctx, env))
}
