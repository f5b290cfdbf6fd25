package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

// autoCollectLimit is the most that comes home without being asked for.
const autoCollectLimit = units.GB

// follow shows a run that was just submitted, to its end. If it is interactive,
// the first Ctrl-C cancels it; any other detaches.
func (a *app) follow(interrupted context.Context, entry index.Entry, p *plan.Plan, interactive, collect bool) error {
	id := entry.Run.ID
	ctx, detach := context.WithCancel(context.WithoutCancel(interrupted))
	defer detach()
	defer context.AfterFunc(interrupted, func() {
		if interactive {
			again, stop := interruptible(ctx)
			defer stop()
			a.Say("cancelling; Ctrl-C again stops waiting for it")
			if err := a.RequestCancel(again, entry); err != nil {
				a.problems(problem.From(err))
			}
			<-again.Done()
		}
		detach()
	})()

	out := a.stdout
	if a.json {
		out = a.stderr
	}
	story, forward := &narrator{console: a.console, fromStart: true}, a.forwardServices(ctx, entry, p)
	view, err := a.stream(ctx, entry, target.LogQuery{}, out, a.stderr, func(v run.View) {
		story.tell(v)
		forward(v)
	})
	if errors.Is(err, context.Canceled) {
		a.Say("detached from run %s: `sortie logs -f %[1]s` follows it, `sortie cancel %[1]s` stops it, `sortie collect %[1]s` brings its files", id)
		return exitCode(run.ExitCancelled)
	}
	if err != nil {
		a.Say("stopped following run %s, which goes on: see `sortie status %[1]s`", id)
		return err
	}

	a.announceEnd(view, len(view.Roles) != 1 || view.Roles[0].Processes > 1 || view.Started == nil && view.Cause == nil)
	if collect && view.Started != nil {
		err = a.collect(ctx, entry, view, client.Wanted{Limit: autoCollectLimit}, false)
	}
	if a.explain(ctx, entry, view); a.json {
		err = errors.Join(err, a.printJSON(view))
	}
	if err != nil {
		a.problems(problem.From(err))
		a.Say("its files are safe on %s: `sortie collect %s` tries again", view.Target, id)
		return exitCode(cmp.Or(*view.ExitCode, run.ExitSortie))
	}
	return exitCode(*view.ExitCode)
}

// stream copies a run's logs to out, and that of its builds to builds. Given a
// function for the run's views, it follows the run.
func (a *app) stream(ctx context.Context, entry index.Entry, q target.LogQuery, out, builds io.Writer, following func(run.View)) (run.View, error) {
	printer := &logPrinter{out: a.jobOutput(out), builds: builds, onAttempt: func(n int) { a.Say("attempt %d", n) }}
	views, err := a.Watch(ctx, []index.Entry{entry}, client.Watcher{Logs: &q, Follow: following != nil, Chunk: printer.print, View: following})
	return views[entry.Run.ID], errors.Join(err, printer.flush())
}

// announceEnd says how a run ended; with lastLines, also how the log that explains it did.
func (a *app) announceEnd(v run.View, lastLines bool) {
	a.Say("run %s %s", v.ID, describeState(v.Summary))
	if lastLines && len(v.LastLines) > 0 {
		a.Say("%s:", lastLinesTitle(v))
		for _, line := range v.LastLines {
			a.Say("  %s", line)
		}
	}
}

func lastLinesTitle(v run.View) string {
	if v.Cause != nil && (len(v.Roles) != 1 || v.Roles[0].Processes > 1) {
		return "last lines of " + v.Cause.String()
	}
	return "last lines of output"
}

// describeState gives, for example, "failed after 7m: exited with 1".
func describeState(s run.Summary) string {
	var b strings.Builder
	b.WriteString(string(s.State))
	if s.Started != nil && s.Ended != nil {
		fmt.Fprintf(&b, " after %s", units.Duration(s.Ended.Sub(*s.Started)))
	}
	if s.Attempt > 1 {
		fmt.Fprintf(&b, " (attempt %d)", s.Attempt)
	}
	if s.Reason == run.ReasonSetupFailed {
		b.WriteString(" in setup")
	}
	if s.Message != "" && s.Message != string(s.State) {
		b.WriteString(": " + s.Message)
	}
	return b.String()
}
