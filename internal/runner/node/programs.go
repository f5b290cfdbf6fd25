package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// A program is a command that the node runs in the job's folder.
type program struct {
	command plan.Command
	env     shell.Environ
	log     *os.File
	// worker is set if it does the job's work, as a service does not.
	worker *plan.Process
	// ofRole marks the role's own processes, which get the resume signal and any stdin.
	ofRole bool
	// input, if set, takes the place of that stdin.
	input *os.File
}

// start starts p, unless the node is stopping. A command that cannot start
// has no child, and fails as it would in a shell: with a line in its log, and 127 or 126.
func (n *node) start(ctx context.Context, p program) (child *process.Child, wait func() process.Exit) {
	argv := commandLine(p.command, p.env)
	n.mu.Lock()
	defer n.mu.Unlock()
	if ctx.Err() != nil {
		return nil, func() process.Exit { return process.Exit{Code: 128 + int(syscall.SIGTERM)} }
	}
	child, err := n.exec(argv, p)
	if errors.Is(err, syscall.ENOEXEC) { // It is a script with no #! line.
		child, err = n.exec(shell.ScriptCommand(p.env, text.Quote(argv...)), p)
	}
	if err != nil {
		exit, why := process.Unstartable(err)
		fmt.Fprintf(p.log, "sortie: %s\n", why)
		return nil, func() process.Exit { return exit }
	}
	n.started = append(n.started, child)
	n.workers[child] = p.worker
	if p.ofRole {
		n.programs = append(n.programs, child)
	}
	return child, func() process.Exit { return n.awaitExit(child) }
}

// awaitExit gives up on a child that outlasts KILL. It is stuck in the kernel,
// as after a GPU fault, and the files must still be saved.
func (n *node) awaitExit(child *process.Child) process.Exit {
	select {
	case <-child.Done():
	case <-n.killed:
	}
	select {
	case <-child.Done():
		return child.Wait()
	case <-time.After(time.Second):
		return process.Exit{Code: run.ExitKilled}
	}
}

func commandLine(c plan.Command, env shell.Environ) []string {
	argv := text.Convert[string](c.Words)
	if c.Script != "" {
		argv = append(shell.ScriptCommand(env, string(c.Script)), text.Convert[string](c.Args)...)
	}
	return shell.WithLimits(env, argv)
}

// command returns argv as it runs in the job's folder.
func (n *node) command(argv []string, env shell.Environ) (*exec.Cmd, error) {
	path, err := process.LookPath(argv[0], env["PATH"], n.folders.work)
	return &exec.Cmd{Path: path, Args: argv, Dir: n.folders.work, Env: env.List()}, err
}

func (n *node) exec(argv []string, p program) (*process.Child, error) {
	cmd, err := n.command(argv, p.env)
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = p.log, p.log
	if p.ofRole {
		cmd.Stdin = os.Stdin // It is empty, unless the client lent its own to a run's only process.
	}
	if p.input != nil {
		cmd.Stdin = p.input
	}
	return process.Start(cmd)
}

func (n *node) startPrograms(ctx context.Context) error {
	if n.Plan.Hold != nil {
		n.tasks.Go(func() { n.reportUse(ctx) })
		return nil
	}
	for local := range n.self.Procs() {
		id := plan.Process{Role: n.self.Role.Name, Index: n.self.FirstIndex() + local}
		if n.Plan.Interactive {
			n.tasks.Go(func() { n.awaitOwner(ctx, id) })
			continue
		}
		log, err := n.logs.open(id, n.watchOutput())
		if err != nil {
			return err
		}
		env := n.env.With(n.view.ProcessVariables(local))
		p := program{command: n.self.Role.Command, env: env, log: log, worker: &id, ofRole: true}
		if n.input != nil && local == 0 {
			p.input = n.input.File
		}
		n.tasks.Go(func() { n.supervise(ctx, id, p) })
	}
	return nil
}

// supervise runs one process of the role, again after a failure while its role allows.
func (n *node) supervise(ctx context.Context, id plan.Process, p program) {
	oomKills := process.OOMKills()
	pause := backoff.Backoff{Min: time.Second, Max: 30 * time.Second}
	for restarts := 0; ; restarts++ {
		child, wait := n.start(ctx, p)
		exit := wait()
		if exit.Code != 0 && restarts < n.self.Role.Restarts && n.mayRestart(ctx) {
			if child != nil {
				child.KillGroup() // Its data loaders would hold on to memory and ports.
			}
			n.report(run.Event{Kind: run.Restarted, Process: &id, Code: exit.Code})
			if pause.Wait(ctx) == nil && n.mayRestart(ctx) {
				continue
			}
		}

		outcome := run.Outcome{Reason: run.ReasonExited, ExitCode: exit.Code, Message: exit.String(), Cause: &id}
		if restarts > 0 {
			outcome.Message += " after " + text.Count(restarts, "restart")
		}
		if exit.Signal() == syscall.SIGKILL && process.OOMKills() > oomKills {
			outcome.Reason = run.ReasonOutOfMemory
			outcome.Message = "ran out of memory and was killed"
		}
		n.reportFinished()
		n.reportRequeue()
		n.report(run.Event{Kind: run.Exited, Process: &id, Code: exit.Code, Outcome: &outcome})
		return
	}
}

func (n *node) mayRestart(ctx context.Context) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return ctx.Err() == nil && !n.warned
}
