package cli

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

func (a *app) logsCommand() *cobra.Command {
	var q target.LogQuery
	var follow bool
	var tail, processIndex int
	cmd := &cobra.Command{
		Use:   "logs [RUN]",
		Short: "Print a run's output",
		Long:  "Print a run's output: one process's bytes unchanged, or with several, each line after its role/index.\n\n" + runHelp,
		Example: `  sortie logs -f
  sortie logs cartpole --role actor --index 7 --tail 20`,
	}
	f := cmd.Flags()
	f.BoolVarP(&follow, "follow", "f", false, "go on until the run ends")
	f.IntVar(&tail, "tail", 0, "only the last `N` lines of each process")
	f.StringVar(&q.Role, "role", "", "only this `role` or service")
	f.IntVar(&processIndex, "index", 0, "only the process with index `N` in its role")
	f.IntVar(&q.Attempt, "attempt", 0, "only attempt `N`, counted from 1")
	cmd.Args = cobra.MatchAll(cobra.MaximumNArgs(1), func(*cobra.Command, []string) error {
		if tail < 0 || processIndex < 0 || f.Changed("attempt") && q.Attempt < 1 {
			return usage("--tail and --index count from 0, and --attempt from 1", "a number is too small")
		}
		if f.Changed("tail") {
			q.Tail = &tail
		}
		if f.Changed("index") {
			q.Index = &processIndex
		}
		return nil
	})
	return a.withRuns(cmd, func(ctx context.Context, entries []index.Entry) error {
		if a.json {
			_, err := a.Watch(ctx, entries, client.Watcher{Logs: &q, Follow: follow, Chunk: a.printChunk})
			return err
		}
		var following func(run.View)
		if follow {
			following = (&narrator{console: a.console}).tell
		}
		view, err := a.stream(ctx, entries[0], q, a.stdout, a.stdout, following)
		switch {
		case err != nil:
		case follow:
			a.announceEnd(view, false)
		case view.Trials != nil:
			a.Say("run %s is a sweep; `sortie logs %[1]s.1` gives its first trial's output", view.ID)
		case view.Started == nil && view.State != run.Running && view.State != run.Preparing && view.Cause == nil:
			a.Say("run %s has no output, since it has not started; `sortie status %[1]s` says why", view.ID)
		}
		return err
	})
}

// printChunk prints a line of JSON for a piece of output, a public format.
func (a *app) printChunk(c target.Chunk) error {
	return json.NewEncoder(a.stdout).Encode(map[string]any{"attempt": c.Attempt, "role": c.Process.Role, "index": c.Process.Index, "text": string(c.Data)})
}
