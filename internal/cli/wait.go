package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/run"
)

func (a *app) waitCommand() *cobra.Command {
	var timeout string
	cmd := &cobra.Command{
		Use:   "wait [RUN...]",
		Short: "Wait for runs to end, and exit with their code",
		Long: "Wait for runs to end. Exits with the code of the first that did not succeed, as `sortie run`\n" +
			"would have, or with 124 if --timeout comes first.\n\n" + runHelp,
		Example: "  sortie wait && sortie collect\n  sortie wait seed1 seed2 --timeout 2h",
	}
	cmd.Flags().StringVar(&timeout, "timeout", "", "give up after this `time`, such as 90s or 2h; the runs go on")
	return a.withRuns(cmd, func(ctx context.Context, entries []index.Entry) error {
		if timeout != "" {
			limit, err := units.ParseDuration(timeout)
			if err != nil {
				return usageError{fmt.Errorf("--timeout: %w", err)}
			}
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, max(limit, time.Second))
			defer cancel()
		}
		narrate := (&narrator{console: a.console}).tell
		views, err := a.Watch(ctx, entries, client.Watcher{Follow: true, View: func(v run.View) {
			if len(entries) == 1 {
				narrate(v)
			}
			if v.State.Final() {
				a.announceEnd(v, true)
				a.explain(ctx, entries[slices.IndexFunc(entries, func(e index.Entry) bool { return e.Run.ID == v.ID })], v)
			}
		}})
		code := 0
		if errors.Is(err, context.DeadlineExceeded) {
			a.Warn(problem.Errorf(problem.Timeout, "gave up waiting after %s", timeout).WithFix("the runs go on: wait again, or `sortie cancel` them"))
			code, err = run.ExitTimeLimit, nil
		}
		if err == nil {
			err = a.printViews(entries, views)
		}
		for _, e := range entries {
			if own := views[e.Run.ID].ExitCode; own != nil {
				code = cmp.Or(code, *own)
			}
		}
		return cmp.Or(err, error(exitCode(code)))
	})
}

// printViews prints, for --json, the one run that was named or a list of several.
func (a *app) printViews(entries []index.Entry, views map[string]run.View) error {
	if !a.json {
		return nil
	}
	summaries := make([]run.Summary, len(entries))
	for i, e := range entries {
		if summaries[i] = e.Run; views[e.Run.ID].ID != "" {
			summaries[i] = views[e.Run.ID].Summary
		}
	}
	if len(summaries) == 1 {
		return a.printJSON(summaries[0])
	}
	return a.printJSON(summaries)
}
