package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

type followOptions struct {
	plan *plan.Plan
	// isInteractive makes the first Ctrl-C cancel the run. Any other Ctrl-C detaches from it.
	isInteractive bool
	noCollect     bool
}

// follow shows a run that was just submitted, to its end, and exits with its code. A Ctrl-C ends interrupted.
func follow(interrupted context.Context, con *console, r *client.Run, o followOptions) error {
	ctx, detach := context.WithCancel(context.WithoutCancel(interrupted))
	defer detach()
	ignoreInterrupt := context.AfterFunc(interrupted, func() {
		if o.isInteractive {
			cancelUntilInterrupted(ctx, con, r)
		}
		detach()
	})
	defer ignoreInterrupt()

	view, err := showUntilEnd(ctx, con, r, o.plan)
	if errors.Is(err, context.Canceled) {
		con.Say("detached from run %s: `sortie logs -f %[1]s` follows it, `sortie cancel %[1]s` stops it, "+
			"`sortie collect %[1]s` brings its files", r.ID())
		return exitCode(run.ExitCancelled)
	}
	if err != nil {
		con.Say("stopped following run %s, which goes on: see `sortie status %[1]s`", r.ID())
		return err
	}

	announceEnd(con, view)
	// With one process, the end of its log is on the screen already. A run that never began has shown nothing.
	neverBegan := view.Started == nil && view.Cause == nil
	if !isOneProcess(view) || neverBegan {
		announceLastLines(con, view)
	}

	var collectErr error
	if !o.noCollect {
		collectErr = collectAtEnd(ctx, con, r, view)
	}
	explainFailure(ctx, con, r, view)
	// A script gets the run's view even if its files have not come home.
	printErr := con.printIfJSON(view)
	return exitWithRun(con, view, errors.Join(collectErr, printErr))
}

// cancelUntilInterrupted asks a run to stop, and returns at the next Ctrl-C or when ctx ends.
func cancelUntilInterrupted(ctx context.Context, con *console, r *client.Run) {
	ctx, stop := interruptible(ctx)
	defer stop()
	con.Say("cancelling; Ctrl-C again stops waiting for it")
	if err := r.RequestCancel(ctx); err != nil {
		con.printProblems(problem.From(err))
	}
	<-ctx.Done()
}

// showUntilEnd prints a new run's progress and its output, forwards its services, and feeds it any input.
func showUntilEnd(ctx context.Context, con *console, r *client.Run, p *plan.Plan) (run.View, error) {
	out := con.stdout
	if con.wantsJSON {
		out = con.stderr
	}
	progress := &progressPrinter{console: con, isFromStart: true}
	services := newServiceForwarder(con, r, p)
	input := r.NewInputFeeder(p, con.stdin)
	return streamLogs(ctx, r, newLogPrinter(con, out, con.stderr), client.Watcher{
		Logs:   &target.LogQuery{},
		Follow: true,
		View: func(view run.View) {
			progress.update(view)
			services.update(ctx, view)
			input.Update(ctx, view)
		},
	})
}

// exitWithRun ends a command with its run's code. A failure to collect is reported, and changes only a code of 0.
func exitWithRun(con *console, view run.View, collectErr error) error {
	if collectErr == nil {
		return exitCode(*view.ExitCode)
	}
	con.printProblems(problem.From(collectErr))
	con.Say("its files are safe on %s: `sortie collect %s` tries again", view.Target, view.ID)
	return exitCode(cmp.Or(*view.ExitCode, run.ExitSortie))
}
