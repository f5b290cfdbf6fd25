package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/units"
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
	var maxBytes string
	cmd := &cobra.Command{
		Use:   "logs [RUN]",
		Short: "Print a run's output",
		Long: "Print a run's output: one process's bytes unchanged, or with several, each line after its role/index.\n\n" +
			runHelp,
		Example: `  sortie logs -f
  sortie logs cartpole --role actor --index 7 --tail 20
  sortie logs cartpole --max-bytes 8KB`,
	}
	set := cmd.Flags()
	set.BoolVarP(&o.follow, "follow", "f", false, "go on until the run ends")
	set.IntVar(&tail, "tail", 0, "only the last `N` lines of each process")
	set.StringVar(&maxBytes, "max-bytes", "", "only the last lines, up to this `size` for all processes together, such as 8KB")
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
		if set.Changed("max-bytes") {
			return o.setMaxBytes(maxBytes)
		}
		return nil
	})
	return withRun(f, cmd, func(ctx context.Context, r *client.Run) error { return runLogs(ctx, f.console, r, o) })
}

func (o *logsOptions) setMaxBytes(value string) error {
	if o.follow {
		return usage("use `sortie wait` first, and then leave out -f", "--max-bytes and --follow do not go together")
	}
	size, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		size, err = units.ParseSize(value)
	}
	if err != nil || size < 1 {
		return usage("write a number of bytes, or a size such as 8KB", "--max-bytes cannot be %q", value)
	}
	o.query.MaxBytes = size
	return nil
}

func runLogs(ctx context.Context, con *console, r *client.Run, o logsOptions) error {
	var skipped int64
	defer func() {
		if skipped > 0 {
			con.Say("left out %s of earlier output, to stay within --max-bytes", units.Size(skipped))
		}
	}()
	watcher := client.Watcher{Logs: &o.query, Follow: o.follow, Skipped: func(bytes int64) { skipped += bytes }}
	if con.wantsJSON {
		printer := jsonLogPrinter{out: con.stdout, partial: map[string][]byte{}}
		watcher.Chunk = printer.print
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

// A jsonLogPrinter writes a line of JSON for each piece of output, a public format.
type jsonLogPrinter struct {
	out io.Writer
	// partial holds, for each log, the start of a character that its last piece ended in.
	partial map[string][]byte
}

func (p jsonLogPrinter) print(chunk target.Chunk) error {
	data := slices.Concat(p.partial[chunk.Source()], chunk.Data)
	whole := len(data)
	for i := max(0, len(data)-utf8.UTFMax+1); i < len(data); i++ {
		if !utf8.FullRune(data[i:]) {
			whole = i
			break
		}
	}
	p.partial[chunk.Source()] = bytes.Clone(data[whole:])

	return json.NewEncoder(p.out).Encode(map[string]any{
		"attempt": chunk.Attempt,
		"role":    chunk.Process.Role,
		"index":   chunk.Process.Index,
		"text":    string(data[:whole]),
	})
}
