package cli

import (
	"context"
	"encoding/json"
	"io"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

type logsOptions struct {
	query  target.LogQuery
	follow bool
}

func newLogsCommand(f *factory) *cobra.Command {
	var o logsOptions
	var tail, processIndex int
	cmd := &cobra.Command{
		Use:   "logs [RUN]",
		Short: "Print a run's output",
		Long: "Print a run's output: one process's bytes unchanged, or with several, each line after its role/index.\n\n" +
			runHelp,
		Example: `  sortie logs -f
  sortie logs cartpole --role actor --index 7 --tail 20`,
	}
	set := cmd.Flags()
	set.BoolVarP(&o.follow, "follow", "f", false, "go on until the run ends")
	set.IntVar(&tail, "tail", 0, "only the last `N` lines of each process")
	set.StringVar(&o.query.Role, "role", "", "only this `role` or service")
	set.IntVar(&processIndex, "index", 0, "only the process with index `N` in its role")
	set.IntVar(&o.query.Attempt, "attempt", 0, "only attempt `N`, counted from 1")

	cmd.Args = cobra.MatchAll(cobra.MaximumNArgs(1), func(*cobra.Command, []string) error {
		if tail < 0 || processIndex < 0 || set.Changed("attempt") && o.query.Attempt < 1 {
			return usage("--tail and --index count from 0, and --attempt from 1", "a number is too small")
		}
		if set.Changed("tail") {
			o.query.Tail = &tail
		}
		if set.Changed("index") {
			o.query.Index = &processIndex
		}
		return nil
	})
	return withRun(f, cmd, func(ctx context.Context, r *client.Run) error { return runLogs(ctx, f.console, r, o) })
}

func runLogs(ctx context.Context, con *console, r *client.Run, o logsOptions) error {
	watcher := client.Watcher{Logs: &o.query, Follow: o.follow}
	if con.wantsJSON {
		watcher.Chunk = func(chunk target.Chunk) error { return writeChunkAsJSON(con.stdout, chunk) }
		_, err := r.Watch(ctx, watcher)
		return err
	}

	if o.follow {
		progress := &progressPrinter{console: con}
		watcher.View = progress.update
	}
	view, err := streamLogs(ctx, r, newLogPrinter(con, con.stdout, con.stdout), watcher)
	if err != nil {
		return err
	}

	mayHaveOutput := view.Started != nil || view.Cause != nil || view.State == run.Running || view.State == run.Preparing
	switch {
	case o.follow:
		announceEnd(con, view)
	case view.Trials != nil:
		con.Say("run %s is a sweep; `sortie logs %[1]s.1` gives its first trial's output", view.ID)
	case !mayHaveOutput:
		con.Say("run %s has no output, since it has not started; `sortie status %[1]s` says why", view.ID)
	}
	return nil
}

// writeChunkAsJSON writes a line of JSON for a piece of output, a public format.
func writeChunkAsJSON(to io.Writer, chunk target.Chunk) error {
	return json.NewEncoder(to).Encode(map[string]any{
		"attempt": chunk.Attempt,
		"role":    chunk.Process.Role,
		"index":   chunk.Process.Index,
		"text":    string(chunk.Data),
	})
}
