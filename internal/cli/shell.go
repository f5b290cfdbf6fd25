package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/env/display"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/attach"
	"github.com/sortie/sortie/internal/target"
)

type shellOptions struct {
	job jobOptions
	// beside is the process whose surroundings the shell gets.
	beside    plan.Process
	x11       bool
	noCollect bool
}

func newShellCommand(f *factory) *cobra.Command {
	var o shellOptions
	cmd := &cobra.Command{
		Use:   "shell [RUN | --on TARGET [FILE]] [flags] [-- COMMAND...]",
		Short: "Open a terminal beside a running process, or on a new allocation",
		Long: `Open a terminal, or run a command, beside a running process: on its node, in its container
and its folder, with its variables.

With --on, start a run that holds the project, its environment and the resources of the job
file and the flags. It ends when the shell does, and its files come home.

Exits with the shell's own code, or 125 if sortie itself failed or refused.

` + runHelp,
		Example: `  sortie shell
  sortie shell cartpole --role actor --index 7 -- nvidia-smi
  sortie shell --on cedar --gpus 1 --time 1h --x11`,
		ValidArgsFunction: completeRuns(f),
		PreRunE:           func(cmd *cobra.Command, _ []string) error { return checkShellFlags(cmd.Flags(), o) },
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runShell(cmd.Context(), f.console, f.client, o)
		},
	}
	addProcessFlags(cmd, &o.beside)
	cmd.Flags().BoolVar(&o.x11, "x11", false, "show its windows on this machine's display")
	addJobFlags(f, cmd, &o.job)
	cmd.Flags().BoolVar(&o.noCollect, "no-collect", false, "do not bring a new run's files home at the end")
	markAsPassingJobCode(cmd)
	return cmd
}

// checkShellFlags refuses flags that are for a new run together with those for one that exists.
func checkShellFlags(set *pflag.FlagSet, o shellOptions) error {
	isNewRun := o.job.on != ""
	var err error
	set.Visit(func(given *pflag.Flag) {
		switch given.Name {
		case "x11", "debug":
			// These go with either.
		case "json":
			err = usage("leave it out", "a shell has no JSON")
		case "role", "index":
			if isNewRun {
				err = usage("leave out one of them",
					"--%s picks a process of a run that exists, and --on starts a new one", given.Name)
			}
		default:
			if !isNewRun {
				err = usage("add --on TARGET to start one", "--%s is for a new run", given.Name)
			}
		}
	})
	return err
}

// A shellRequest is a session to open in a run.
type shellRequest struct {
	beside  plan.Process
	command plan.Command
	// screen, if set, shows the session's windows.
	screen *display.Screen
	// holdsRun is set if the run ends when the session does.
	holdsRun bool
}

func runShell(ctx context.Context, con *console, c *client.Client, o shellOptions) error {
	request := shellRequest{
		beside:   o.beside,
		command:  jobfile.CommandOf(o.job.flags.Command),
		holdsRun: o.job.on != "",
	}
	if o.x11 {
		screen, err := display.OwnScreen()
		if err != nil {
			return err
		}
		request.screen = screen
	}
	if request.holdsRun {
		return runShellInNewRun(ctx, con, c, request, o)
	}

	r, err := findRun(ctx, c, cmp.Or(o.job.subject, jobfile.Latest))
	if err != nil {
		return err
	}
	code, err := openSession(ctx, con, r, request)
	if err != nil {
		return err
	}
	return exitCode(code)
}

// openSession runs a session in a run, and returns its exit code.
func openSession(ctx context.Context, con *console, r *client.Run, request shellRequest) (int, error) {
	location, err := r.Locate(ctx, request.beside)
	if err != nil {
		return 0, err
	}
	node, err := location.Attach(ctx)
	if err != nil {
		return 0, err
	}
	defer node.Close()

	session := attach.Session{Index: location.Process.Index, Command: request.command, Holds: request.holdsRun}
	streams := attach.Streams{Stdin: con.stdin, Stdout: con.stdout, Stderr: con.stderr, Screen: request.screen}
	restore, err := con.lendTerminal(&session, &streams)
	if err != nil {
		return 0, err
	}
	defer restore()

	code, err := node.Run(ctx, session, streams)
	if errors.Is(err, attach.ErrHungUp) {
		return code, problem.Errorf(problem.ShellClosed, "%w: the run has ended or moved, or the network has failed", err).
			WithFix("see `sortie status %s`", r.ID())
	}
	return code, err
}

func runShellInNewRun(ctx context.Context, con *console, c *client.Client, request shellRequest, o shellOptions) error {
	checked, err := checkShellJob(ctx, c, o.job)
	if err != nil {
		return err
	}
	if err := requirePassed(ctx, con, checked); err != nil {
		return err
	}
	r, err := submit(ctx, con, checked)
	if err != nil {
		return err
	}

	forwarding, stopForwarding := context.WithCancel(ctx)
	defer stopForwarding()
	services := newServiceForwarder(con, r, checked.Plan)
	view, err := awaitStart(ctx, con, r, func(view run.View) { services.update(forwarding, view) })
	if err == nil && !view.State.Final() {
		con.Say("the run ends when you leave this shell")
		_, err = openSession(ctx, con, r, request)
	}
	// If the run has ended by itself, its own end says more than the session's error.
	if err != nil {
		if wasLive, cancelErr := releaseRun(ctx, con, r); wasLive {
			return errors.Join(err, cancelErr)
		}
	}

	view, err = r.Watch(ctx, client.Watcher{Follow: true})
	if err != nil {
		return err
	}
	announceEnd(con, view)
	var collectErr error
	if !o.noCollect {
		collectErr = collectAtEnd(ctx, con, r, view)
	}
	return exitWithRun(con, view, collectErr)
}

// checkShellJob checks a job whose processes a shell is to take the place of.
func checkShellJob(ctx context.Context, c *client.Client, o jobOptions) (*client.Checked, error) {
	all, _ := c.Targets() // The check reports what is wrong with them.
	if settings, err := all.Get(o.on); err == nil && settings.Traits.HidesNodes() {
		kind, _ := kinds.Get(settings.Kind) // The targets file has no other kinds.
		return nil, problem.Errorf(problem.PlatformAccess, "%s is on %s, which has its own way in", o.on, kind.Provider).
			WithFix("start a run, as with `sortie run -d --on %s --time 1h -- sleep 3600`; "+
				"`sortie shell` then says how to get into it", o.on)
	}
	o.flags.Interactive = true
	return checkJobFile(ctx, c, o)
}

// releaseRun cancels a run whose shell could not be opened or was lost, unless it has ended.
// It works even after a Ctrl-C, since the run would otherwise hold its nodes.
func releaseRun(ctx context.Context, con *console, r *client.Run) (wasLive bool, err error) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer stop()
	view, _ := r.Status(ctx) // A run that cannot be seen may be live.
	if view.State.Final() {
		return false, nil
	}
	con.Say("releasing run %s; `sortie collect %[1]s` brings its files", r.ID())
	return true, r.RequestCancel(ctx)
}

// awaitStart shows a run's wait and its setup, until its processes are due or it has ended.
func awaitStart(ctx context.Context, con *console, r *client.Run, onView func(run.View)) (run.View, error) {
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	progress := &progressPrinter{console: con}
	view, err := streamLogs(waiting, r, newLogPrinter(con, con.stderr, con.stderr), client.Watcher{
		Logs:   &target.LogQuery{},
		Follow: true,
		View: func(view run.View) {
			progress.update(view)
			onView(view)
			if hasStartedProcesses(view) {
				stopWaiting()
			}
		},
	})
	if waiting.Err() != nil {
		return view, ctx.Err()
	}
	return view, err
}

// hasStartedProcesses reports whether a run is running, and past its setup.
func hasStartedProcesses(view run.View) bool {
	return view.State == run.Running && view.HasReached(run.StepRun)
}
