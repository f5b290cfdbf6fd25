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
func (n *node) setUp(ctx context.Context, members []link.Member) error {
	base := withoutDeadDisplay(shell.Current().Without(link.KeyVariable, bootNote))
	if note := os.Getenv(bootNote); note != "" && n.self.Rank == 0 {
		n.note("on %s, %s", n.self, note)
	}
	if err := n.readSecrets(ctx); err != nil {
		return err
	}
	n.view = n.findView(ctx, members, base)
	base = n.view.Inherit(base)

	steps := n.setupSteps()
	if err := n.runSetup(ctx, base, steps); err != nil {
		return err
	}

	// A login may have set a dead display too. One that the setup has started may not be up yet.
	mentionsDisplay := func(step shell.Step) bool { return strings.Contains(step.Script, "DISPLAY") }
	if !slices.ContainsFunc(steps, mentionsDisplay) {
		n.env = withoutDeadDisplay(n.env)
	}
	n.pointAtCode()
	n.env = bypassProxy(n.env, members)
	return n.openDisplay()
}

func (n *node) readSecrets(ctx context.Context) (err error) {
	n.logs.secrets, err = secret.Read(ctx, n.Store, n.folder.Secrets())
	if err != nil {
		return err
	}
	if len(n.self.Role.Secrets) > 0 && n.logs.secrets == nil {
		return errors.New("the run's secrets were deleted when it was stopped; " +
			"`sortie rerun --resume` goes on with new ones")
	}
	return nil
}

func (n *node) findView(ctx context.Context, members []link.Member, env shell.Environ) rendezvous.View {
	view := rendezvous.View{
		Plan:    n.Plan,
		Attempt: n.Attempt,
		Node:    n.self,
		Members: members,
		Token:   n.Key.Derive("framework"),
		Slurm:   env.Only("SLURM_*"),
	}
	if n.self.Role.Framework != "" || n.self.Role.Display != "" {
		view.GPUs = gpu.Count(ctx, env)
		view.Interface = interfaceOf(members[n.Number].IP)
	}
	return view
}

// runSetup runs the steps in one shell, and sets n.env to the variables that they leave.
func (n *node) runSetup(ctx context.Context, base shell.Environ, steps []shell.Step) error {
	if n.self.Procs() == 0 { // The setup goes into Ray's log, which must be watched from when it is opened.
		if _, err := n.openRayLog(); err != nil {
			return err
		}
	}
	log, err := n.logs.open(n.firstProcess(), nil)
	if err != nil {
		return err
	}

	own := n.view.NodeVariables().With(base.Only(gpu.Variables...)).With(n.folderVariables())
	defaults := n.view.Defaults().With(interfaceDefaults(n.Plan.Target.Interface, n.view.Members[n.Number].IP))
	session := shell.Session{
		Login:   n.Plan.Target.Traits.LoginShell && !n.isInContainer(),
		Dir:     n.folders.work,
		Env:     defaults.With(base).With(own).With(n.logs.secrets.Of(n.self.Role)),
		Output:  log,
		OnStep:  n.step,
		OnStart: func(child *process.Child) { n.started = append(n.started, child) },
	}
	if session.Login || len(steps) > 0 {
		session.Steps = append([]shell.Step{shell.Export(own)}, steps...)
	}
	n.env, err = session.Run(ctx)
	return err
}

// setupSteps lists, in order: the target's setup, the job's modules, its environment, its secrets and its own setup.
func (n *node) setupSteps() []shell.Step {
	site := n.Plan.Target.Setup
	job := n.self.Role.Setup
	modules := plan.Setup{Modules: job.Modules}
	job.Modules = nil
	job.Envs = n.supplies.Envs(n.Plan, n.self.Role)
	if n.isInContainer() { // Modules and the target's steps were for the host, and have found the engine.
		site = plan.Setup{Envs: site.Envs}
		modules = plan.Setup{}
	}

	steps := append(shell.Steps("target setup", site), shell.Steps("setup", modules)...)
	if n.supplies.Environment != "" {
		steps = append(steps, provision.Activation(n.supplies.Environment))
	}
	// Like the job's other variables, its secrets beat those that a login or the target has set.
	secrets := n.logs.secrets.Of(n.self.Role)
	if len(secrets) > 0 && (n.Plan.Target.Traits.LoginShell || len(steps) > 0) {
		steps = append(steps, shell.Export(secrets))
	}
	return append(steps, shell.Steps("setup", job)...)
}

// pointAtCode sets the variables that lead to the run's own copy of the code.
func (n *node) pointAtCode() {
	n.env["PWD"] = n.folders.work
	if n.supplies.Environment != "" {
		n.env[provision.CodeVariable] = n.folders.work
	}
	if n.Plan.PythonPath != "" { // It goes ahead of an editable install, which would unfreeze the code.
		own := filepath.Join(n.folders.work, n.Plan.PythonPath)
		n.env["PYTHONPATH"] = strings.TrimSuffix(own+":"+n.env["PYTHONPATH"], ":")
	}
}

func withoutDeadDisplay(env shell.Environ) shell.Environ {
	if value, set := env["DISPLAY"]; set && !display.IsAlive(value) {
		return env.Without("DISPLAY")
	}
	return env
}

func (n *node) openDisplay() error {
	switch n.self.Role.Display {
	case plan.EGLDisplay:
		hasGPUs := n.view.GPUs > 0
		n.env = display.EGL(hasGPUs).With(n.env).Without("DISPLAY")
	case plan.VirtualDisplay:
		n.step("start the display")
		return n.startVirtualDisplay()
	}
	return nil
}

func (n *node) startVirtualDisplay() error {
	if libraries, set := n.env["LD_LIBRARY_PATH"]; set {
		unshadowed, err := display.Unshadow(libraries, n.folders.private)
		if err != nil {
			return err
		}
		n.env["LD_LIBRARY_PATH"] = unshadowed
	}
	if n.supplies.HostDisplay { // The process outside the container has started it.
		n.env = n.env.With(display.Software)
		return nil
	}

	server, err := display.Start(n.env, n.folders.private)
	if err != nil {
		return err
	}
	n.env = n.env.With(display.Software).With(server)
	return nil
}
