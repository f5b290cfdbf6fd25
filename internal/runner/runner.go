// Package runner is the command line of the program that runs beside a job.
// Only sortie itself calls it, so it is no part of the public interface.
package runner

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/internal/target/ssh"
)

// A verb does the work of one command line, and returns the exit code.
type verb func(arguments) (int, error)

// verbs lists all that the runner does.
var verbs = map[string]verb{
	// probe shows that this file runs here.
	"probe": func(arguments) (int, error) { return 0, nil },
	// env writes its variables to a file, at the end of a job's setup.
	"env": dumpEnvironment,
	// serve answers a client over ssh.
	"serve": serve,
	// agent looks after a run while no client does.
	"agent": onRun(runAgent),
	// lead is what the backend of a host starts.
	"lead": onRun(runLeader),
	// guest is what a hold's leader starts for each run inside it.
	"guest": onRun(runGuest),
	// cloud is what a platform starts on each of a run's machines.
	"cloud": onRun(runInCloud),
	// machine is what a leader has a scheduler start on each machine.
	"machine": onRun(runMachine),
	// node runs one node of one attempt.
	"node": onRun(runNode),
}

// Main runs the verb in args and returns the exit code.
func Main(args []string) int {
	a, err := parse(args)
	if err != nil {
		return fail(a, err)
	}
	do, known := verbs[a.verb]
	if !known {
		return fail(a, errors.New("unknown verb"))
	}
	// That one runs inside the job's own shell, whose variables it must pass on as they are.
	if a.verb != "env" {
		setUpDebugLog()
	}

	code, err := do(a)
	if err != nil {
		return fail(a, err)
	}
	return code
}

func fail(a arguments, err error) int {
	fmt.Fprintf(os.Stderr, "sortie runner %s: %v\n", a.verb, err)
	return run.ExitSortie
}

// setUpDebugLog turns the log on if it is asked for. The variable then goes, so that a job is the same with and without it.
func setUpDebugLog() {
	if trace.IsWanted() {
		trace.Enable(os.Stderr, "side", "runner")
		_ = os.Unsetenv(trace.Variable) // Its name is valid.
	}
}

func dumpEnvironment(a arguments) (int, error) {
	path, err := a.operand()
	if err != nil {
		return 0, err
	}
	return 0, shell.Dump(path)
}

func serve(a arguments) (int, error) {
	surviveHangups()
	ssh.Serve(os.Stdin, os.Stdout, func() (*target.Site, error) {
		return a.openSite(plan.Target{Kind: a.kind, Cache: a.cache})
	})
	return 0, nil
}

// surviveHangups keeps a dropped connection from ending the runner. The signals
// are caught, not ignored, since children would inherit an ignored signal.
func surviveHangups() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
}
