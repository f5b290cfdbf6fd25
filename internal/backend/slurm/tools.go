package slurm

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/trace"
)

// toolTimeout outlasts the retries that Slurm's commands make when the controller is down.
const toolTimeout = 90 * time.Second

// tools runs Slurm's commands.
type tools struct {
	// env returns the variables that they run with.
	env func() (shell.Environ, error)
	// execute is process.Output, except in tests.
	execute func(ctx context.Context, cmd *exec.Cmd) (stdout, stderr string, err error)
}

func newTools(env func() (shell.Environ, error)) tools {
	return tools{env: env, execute: process.Output}
}

// command returns one of Slurm's commands, ready to run.
func (t tools) command(name string, args ...string) (*exec.Cmd, error) {
	env, err := t.env()
	if err != nil {
		return nil, err
	}
	path, err := process.LookPath(name, env["PATH"], "")
	if err != nil {
		return nil, problem.Errorf(problem.CommandNotFound, "%s is not on the PATH of a login shell", name).
			WithFix("set the target's host to a login node of the cluster, or use --kind ssh for a host without Slurm")
	}

	// A user's display settings would filter and reformat the answers.
	env = env.Without("SQUEUE_*", "SINFO_*", "SACCT_*", "SCANCEL_*", "SLURM_TIME_FORMAT")
	// A job's runner would fill the log in which Slurm says why the job ended.
	env = env.Without(trace.Variable)

	cmd := exec.Command(path, args...)
	cmd.Env = env.List()
	return cmd, nil
}

// output runs a command and returns its standard output.
func (t tools) output(ctx context.Context, name string, args ...string) (string, error) {
	cmd, err := t.command(name, args...)
	if err != nil {
		return "", err
	}
	stdout, _, err := t.run(ctx, cmd)
	return stdout, err
}

// run runs cmd for at most toolTimeout, and logs it for --debug.
func (t tools) run(ctx context.Context, cmd *exec.Cmd) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()

	call := beginTrace(cmd)
	stdout, stderr, err = t.execute(ctx, cmd)
	failure, hasFailed := errors.AsType[*process.Failure](err)
	switch {
	case err == nil:
		call.End(nil, "exit", 0)
	case hasFailed: // This error holds what the command printed, which may quote the script.
		call.End(nil, "exit", failure.Exit.Code)
	default:
		call.End(err)
	}
	return stdout, stderr, err
}

func beginTrace(cmd *exec.Cmd) trace.Call {
	if !trace.IsEnabled() {
		return trace.Call{}
	}
	args := strings.Join(hideExports(cmd.Args[1:]), " ")
	return trace.Begin(trace.Scheduler, filepath.Base(cmd.Path), "args", args)
}

// hideExports returns args without the value of any --export, which may set variables.
func hideExports(args []string) []string {
	shown := make([]string, len(args))
	for i, arg := range args {
		switch {
		case strings.HasPrefix(arg, "--export="):
			shown[i] = "--export=(hidden)"
		case i > 0 && args[i-1] == "--export":
			shown[i] = "(hidden)"
		default:
			shown[i] = arg
		}
	}
	return shown
}

// unreachableForm matches Slurm's words for a controller that is silent, and the exit codes that stand for signals.
var unreachableForm = text.Pattern(`(?i)timed out|did not answer|unable to contact|zero bytes|` +
	`connection (refused|reset)|communication (connection|shutdown) failure|message (send|receive) failure|` +
	`temporarily un|backup controller|exited with (129|1[3-5]\d)`)

// isUnreachable reports whether a command failed without hearing the controller's answer.
func isUnreachable(err error) bool {
	return err != nil && unreachableForm().MatchString(err.Error())
}

// unreachable returns the problem of a question that Slurm has not answered.
func unreachable(err error) problem.Problem {
	return problem.Errorf(problem.SchedulerUnreachable, "Slurm does not answer: %w", err).
		WithFix("try again later, or see whether the site has announced an outage")
}
