package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/run"
)

func (a *app) collectCommand() *cobra.Command {
	var to, trials string
	cmd := &cobra.Command{
		Use:   "collect [RUN]",
		Short: "Bring a run's files home",
		Long: `Bring a run's files home, and print the folder: outputs/ from $SORTIE_OUTPUT, work/ for what the
job made or changed beside its code, parent/ for what it wrote through .., logs/ and run.json.
A failed run has them too, and one that is still going gives them as they are now. A file that
you have edited is never replaced. A sweep's trial goes into trials/<n>/.

` + runHelp,
		Example: "  sortie collect\n  sortie collect cartpole --to results/cartpole\n  sortie collect my-sweep --trials 3,7",
		Args:    cobra.MaximumNArgs(1),
	}
	cmd.Flags().StringVar(&to, "to", "", "the `folder` to fill, instead of sortie-runs/<id>")
	cmd.Flags().StringVar(&trials, "trials", "", "`which` of a sweep's trials: best (the default), all, or numbers such as 3,7")
	cobra.CheckErr(cmd.MarkFlagDirname("to"))
	return a.withRuns(cmd, func(ctx context.Context, entries []index.Entry) error {
		view, err := a.Status(ctx, entries[0])
		if err != nil {
			return err
		}
		if !view.State.Final() {
			a.Say("run %s is still %s; these are its files so far", view.ID, view.State)
		}
		return a.collect(ctx, entries[0], view, client.Wanted{Dir: to, Trials: trials}, true)
	})
}

// collect brings a run's files home. With asResult, the folder is also the command's result.
func (a *app) collect(ctx context.Context, entry index.Entry, view run.View, wanted client.Wanted, asResult bool) error {
	done, err := a.Collect(ctx, entry, view, wanted)
	switch {
	case err != nil:
		return err
	case done.Trials != nil:
		into := filepath.Join(done.Dir, "trials")
		if len(done.Trials) == 1 {
			into = filepath.Join(into, strconv.Itoa(done.Trials[0]))
		}
		a.Say("collected %s, %s, of %s into %s", text.Count(done.Files, "file"), units.Size(done.Bytes), text.Count(len(done.Trials), "trial"), into)
	case done.Files == 0 && done.LeftFiles > 0:
		a.Say("its log is in %s", done.Dir)
	case done.Files == 0:
		a.Say("it wrote no files; its log is in %s", done.Dir)
	default:
		a.Say("collected %s, %s, into %s", text.Count(done.Files, "file"), units.Size(done.Bytes), done.Dir)
	}
	for _, folder := range done.Outside[:min(len(done.Outside), 3)] {
		a.Say("what it wrote above its working folder, through .., is in %s", filepath.Join(done.Dir, folder))
	}
	if done.LeftFiles > 0 {
		a.Say("left %s, %s, on %s as too large; `sortie collect %s` brings the rest", text.Count(done.LeftFiles, "file"), units.Size(done.LeftBytes), view.Target, view.ID)
	}
	if asResult && a.json {
		return a.printJSON(done)
	}
	if asResult {
		_, err = fmt.Fprintln(a.stdout, done.Dir)
	}
	return err
}

// collectUnasked brings home the files of a followed run that has ended, if it is to, as far as they are not too large.
func (a *app) collectUnasked(ctx context.Context, entry index.Entry, view run.View, wanted bool) error {
	if !wanted || view.Started == nil {
		return nil
	}
	return a.collect(ctx, entry, view, client.Wanted{Limit: autoCollectLimit}, false)
}

// exitAs ends a command with its run's code. A failure to collect is reported, and changes only a code of 0.
func (a *app) exitAs(view run.View, collecting error) error {
	if collecting == nil {
		return exitCode(*view.ExitCode)
	}
	a.problems(problem.From(collecting))
	a.Say("its files are safe on %s: `sortie collect %s` tries again", view.Target, view.ID)
	return exitCode(cmp.Or(*view.ExitCode, run.ExitSortie))
}
