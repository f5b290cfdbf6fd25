package cli

import (
	"context"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/run"
)

func newCollectCommand(f *factory) *cobra.Command {
	var wanted client.Wanted
	cmd := &cobra.Command{
		Use:   "collect [RUN]",
		Short: "Bring a run's files home",
		Long: `Bring a run's files home, and print the folder: outputs/ from $SORTIE_OUTPUT, work/ for what the
job made or changed beside its code, parent/ for what it wrote through .., logs/ and run.json.
A failed run has them too, and one that is still going gives them as they are now. A file that
you have edited is never replaced. A sweep's trial goes into trials/<n>/.

` + patternHelp + "\n\n" + runHelp,
		Example: `  sortie collect
  sortie collect cartpole --to results/cartpole
  sortie collect my-sweep --trials 3,7
  sortie collect cartpole --include '*.json' --include plots/
  sortie collect cartpole --exclude '*.pt'
  sortie collect cartpole --code`,
		Args: cobra.MatchAll(cobra.MaximumNArgs(1), checkSelection(&wanted)),
	}
	cmd.Flags().StringVar(&wanted.Dir, "to", "", "the `folder` to fill, instead of sortie-runs/<id>")
	addWantedFlags(cmd, &wanted)
	cobra.CheckErr(cmd.MarkFlagDirname("to"))
	return withRun(f, cmd, func(ctx context.Context, r *client.Run) error {
		return runCollect(ctx, f.console, r, wanted)
	})
}

func runCollect(ctx context.Context, con *console, r *client.Run, wanted client.Wanted) error {
	view, err := r.Status(ctx)
	if err != nil {
		return err
	}
	if !view.State.Final() && !wanted.Code {
		con.Say("run %s is still %s; these are its files so far", view.ID, view.State)
	}
	done, err := r.Collect(ctx, view, wanted)
	if err != nil {
		return err
	}
	if done.Files == 0 && !wanted.IsAll() {
		con.Say("only logs match; they are in %s", done.Dir)
	} else {
		announceCollected(con, view, done)
	}
	return con.printResult(done.Dir, done)
}

// autoCollectLimit is the most that comes home without being asked for.
const autoCollectLimit = units.GB

// collectAtEnd brings home the files of a followed run that has ended, as far as they are not too large.
func collectAtEnd(ctx context.Context, con *console, r *client.Run, view run.View) error {
	if view.Started == nil {
		return nil
	}
	done, err := r.Collect(ctx, view, client.Wanted{Limit: autoCollectLimit})
	if err != nil {
		return err
	}
	announceCollected(con, view, done)
	return nil
}

func announceCollected(con *console, view run.View, done client.Collected) {
	amount := text.Count(done.Files, "file") + ", " + units.Size(done.Bytes)
	switch {
	case done.Trials != nil:
		into := filepath.Join(done.Dir, "trials")
		if len(done.Trials) == 1 {
			into = filepath.Join(into, strconv.Itoa(done.Trials[0]))
		}
		con.Say("collected %s, of %s into %s", amount, text.Count(len(done.Trials), "trial"), into)
	case done.Files == 0 && done.LeftFiles > 0:
		con.Say("its log is in %s", done.Dir)
	case done.Files == 0:
		con.Say("it wrote no files; its log is in %s", done.Dir)
	default:
		con.Say("collected %s, into %s", amount, done.Dir)
	}

	for _, folder := range done.Outside[:min(len(done.Outside), 3)] {
		con.Say("what it wrote above its working folder, through .., is in %s", filepath.Join(done.Dir, folder))
	}
	if done.LeftFiles > 0 {
		con.Say("left %s, %s, on %s as too large; `sortie collect %s` brings the rest",
			text.Count(done.LeftFiles, "file"), units.Size(done.LeftBytes), view.Target, view.ID)
	}
}
