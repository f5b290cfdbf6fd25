package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/cli/browser"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/run"
)

func newNotebookCommand(f *factory) *cobra.Command {
	var o holdOptions
	cmd := &cobra.Command{
		Use:     "notebook [RUN | --on TARGET [FILE]] [flags]",
		Aliases: []string{"jupyter"},
		Short:   "Open JupyterLab in a hold or a running job, or on a new allocation",
		Long: `Start JupyterLab on the run's first node, in its container and its folder, and open it here.
It must be in the job's environment or image. The notebooks are files of the run.
After Ctrl-C it goes on with its kernels until the run ends, and this command opens it again.

With --on, first get a hold, as ` + "`sortie hold`" + ` does.

` + runHelp,
		Example: `  sortie notebook dev
  sortie notebook --on cedar --name lab --gpus 1 --time 4h`,
		ValidArgsFunction: completeRuns(f),
		PreRunE:           func(cmd *cobra.Command, _ []string) error { return checkNotebookFlags(cmd.Flags(), o) },
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			r, err := findOrHold(ctx, f.console, f.client, o)
			if err != nil {
				return err
			}
			return runNotebook(ctx, f.console, r)
		},
	}
	addHoldFlags(f, cmd, &o)
	return cmd
}

// checkNotebookFlags refuses the flags of a new hold for a run that exists.
func checkNotebookFlags(set *pflag.FlagSet, o holdOptions) error {
	if len(o.job.flags.Command) > 0 {
		return usage("leave out what follows --", "a notebook takes no command")
	}
	var err error
	set.Visit(func(given *pflag.Flag) {
		if o.job.on == "" && given.Name != "json" && given.Name != "debug" {
			err = usage("add --on TARGET to get one", "--%s is for a new hold", given.Name)
		}
	})
	return err
}

func findOrHold(ctx context.Context, con *console, c *client.Client, o holdOptions) (*client.Run, error) {
	if o.job.on != "" {
		return startHold(ctx, con, c, o)
	}
	return findRun(ctx, c, cmp.Or(o.job.subject, jobfile.Latest))
}

// A notebookResult is the JSON of `sortie notebook`, a public format.
type notebookResult struct {
	Run string `json:"run"`
	URL string `json:"url"`
	// Folder is where the notebooks are, on the target.
	Folder string `json:"folder"`
}

func runNotebook(ctx context.Context, con *console, r *client.Run) error {
	location, err := r.Locate(ctx, plan.Process{})
	if err != nil {
		return err
	}
	if err := awaitStartIfQueued(ctx, con, r); err != nil {
		return err
	}
	forwarder, err := location.OpenForwarder(ctx)
	if err != nil {
		return err
	}
	jupyter, err := forwarder.EnsureJupyter(ctx, location)
	if err != nil {
		return err
	}
	origin, err := forwarder.ListenOnSamePortIfFree(ctx, jupyter.Port, location.Process)
	if err != nil {
		return err
	}

	page := jupyter.Page(origin)
	con.Say("the notebooks are kept in %s on %s, as files of run %s; `sortie collect %[3]s` brings them home",
		jupyter.Dir, r.Entry.Where.Name, r.ID())
	if err := con.printResult(page, notebookResult{Run: r.ID(), URL: page, Folder: jupyter.Dir}); err != nil {
		return err
	}
	if !con.wantsJSON && con.isAtDesktop() {
		go openInBrowser(browser.OpenURL, page)
	}

	view, err := r.Watch(ctx, client.Watcher{Follow: true, View: forwarder.Update})
	if errors.Is(err, context.Canceled) {
		con.Say("JupyterLab goes on: `sortie notebook %s` opens it again, and `sortie cancel %[1]s` ends the run", r.ID())
		return exitCode(run.ExitCancelled)
	}
	if err != nil {
		return err
	}
	announceEnd(con, view)
	return nil
}

// awaitStartIfQueued shows the wait and the setup of a run that has yet to start.
func awaitStartIfQueued(ctx context.Context, con *console, r *client.Run) error {
	view, err := r.Status(ctx)
	if err != nil || view.State.Final() || hasStartedProcesses(view) {
		return err
	}
	view, err = awaitStart(ctx, con, r, func(run.View) {})
	if err == nil && view.State.Final() {
		return problem.Errorf(problem.RunEnded, "run %s %s", view.ID, describeState(view.Summary)).
			WithFix("see `sortie why %s`", view.ID)
	}
	return err
}
