package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/env/display"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/attach"
	"github.com/sortie/sortie/internal/target"
)

type shellOptions struct {
	jobOptions
	beside plan.Process
	x11    bool
	screen *display.Screen
}

func (a *app) shellCommand() *cobra.Command {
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
		ValidArgsFunction: a.completeRuns,
	}
	processFlags(cmd, &o.beside)
	cmd.Flags().BoolVar(&o.x11, "x11", false, "show its windows on this machine's display")
	a.jobFlags(cmd, &o.jobOptions)
	cmd.Flags().BoolVar(&o.noCollect, "no-collect", false, "do not bring a new run's files home at the end")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		cmd.Flags().Visit(func(flag *pflag.Flag) {
			switch picksProcess := flag.Name == "role" || flag.Name == "index"; {
			case flag.Name == "x11":
			case flag.Name == "json":
				err = usage("leave it out", "a shell has no JSON")
			case picksProcess && o.on != "":
				err = usage("leave out one of them", "--%s picks a process of a run that exists, and --on starts a new one", flag.Name)
			case !picksProcess && o.on == "":
				err = usage("add --on TARGET to start one", "--%s is for a new run", flag.Name)
			}
		})
		if err == nil && o.x11 {
			o.screen, err = display.OwnScreen()
		}
		switch {
		case err != nil:
			return err
		case o.on != "":
			return a.shellInNewRun(cmd.Context(), o)
		}
		entry, err := a.find(cmp.Or(o.subject, jobfile.Latest))
		if err != nil {
			return err
		}
		code, err := a.attach(cmd.Context(), entry, o)
		return cmp.Or(err, error(exitCode(code)))
	}
	return cmd
}

// attach runs a session in a run, and returns its exit code.
func (a *app) attach(ctx context.Context, entry index.Entry, o shellOptions) (int, error) {
	place, err := a.Locate(ctx, entry, o.beside)
	if err != nil {
		return 0, err
	}
	visitor, err := a.Enter(ctx, place)
	if err != nil {
		return 0, err
	}
	defer visitor.Close()
	session := attach.Session{Index: place.Process.Index, Command: jobfile.CommandOf(o.Command), Holds: o.Interactive}
	desk := attach.Desk{Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr, Screen: o.screen}
	restore, err := a.lendTerminal(&session, &desk)
	if err != nil {
		return 0, err
	}
	code, err := visitor.Run(ctx, session, desk)
	if restore(); errors.Is(err, attach.ErrHungUp) {
		err = problem.Errorf(problem.ShellClosed, "%v: the run has ended or moved, or the network has failed", err).WithFix("see `sortie status %s`", entry.Run.ID)
	}
	return code, err
}

func (a *app) shellInNewRun(ctx context.Context, o shellOptions) error {
	all, _ := a.Targets() // the check reports what is wrong with them
	if config, err := all.Get(o.on); err == nil && config.Traits.PlatformStartsNodes {
		return problem.Errorf(problem.PlatformAccess, "%s is on Google Cloud, which has its own way in", o.on).
			WithFix("start a run, as with `sortie run -d --on %s --time 1h -- sleep 3600`; `sortie shell` then says how to get into it", o.on)
	}
	o.Interactive = true
	checked, err := a.checkFile(ctx, o.jobOptions)
	if err != nil {
		return err
	}
	entry, err := a.submit(ctx, checked, false)
	if err != nil {
		return err
	}
	forwarding, stopForwarding := context.WithCancel(ctx)
	defer stopForwarding()
	view, err := a.awaitStart(ctx, entry, a.forwardServices(forwarding, entry, checked.Plan))
	if err == nil && !view.State.Final() {
		a.Say("the run ends when you leave this shell")
		_, err = a.attach(ctx, entry, o)
	}
	if err != nil {
		releasing, stop := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer stop()
		if view, _ = a.Status(releasing, entry); !view.State.Final() {
			a.Say("releasing run %s; `sortie collect %[1]s` brings its files", entry.Run.ID)
			return errors.Join(err, a.RequestCancel(releasing, entry))
		}
	}
	views, err := a.Watch(ctx, []index.Entry{entry}, client.Watcher{Follow: true})
	if err != nil {
		return err
	}
	view = views[entry.Run.ID]
	a.announceEnd(view, false)
	return a.exitAs(view, a.collectUnasked(ctx, entry, view, !o.noCollect))
}

// awaitStart shows a run's wait and its setup, until its processes are due or it has ended.
func (a *app) awaitStart(ctx context.Context, entry index.Entry, see func(run.View)) (run.View, error) {
	waiting, started := context.WithCancel(ctx)
	defer started()
	story := &narrator{console: a.console}
	view, err := a.stream(waiting, entry, target.LogQuery{}, a.stderr, a.stderr, func(v run.View) {
		story.tell(v)
		if see(v); v.State == run.Running && v.HasReached(run.StepRun) {
			started()
		}
	})
	if waiting.Err() != nil {
		err = ctx.Err()
	}
	return view, err
}
