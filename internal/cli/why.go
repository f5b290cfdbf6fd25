package cli

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
)

type whyOptions struct {
	// logs are files to read in place of a run.
	logs     []string
	exitCode int
	// hasExitCode is set if the user has given one, which may be 0.
	hasExitCode bool
}

func newWhyCommand(f *factory) *cobra.Command {
	var o whyOptions
	cmd := &cobra.Command{
		Use:   "why [RUN] | why --log FILE... [--exit-code N]",
		Short: "Say why a run failed, and how to fix it",
		Long: "Say why a run failed, with the evidence and the fix. With --log it reads any job's logs, whatever\n" +
			"started it; - is standard input. It works offline, and sends nothing anywhere.\n\n" + runHelp,
		Example: `  sortie why
  sortie why --log slurm-123.out
  kubectl logs trainer | sortie why --log - --exit-code 137`,
		ValidArgsFunction: completeRuns(f),
		Args: func(cmd *cobra.Command, args []string) error {
			o.hasExitCode = cmd.Flags().Changed("exit-code")
			if o.logs == nil && o.hasExitCode {
				return usage("add --log FILE; a run's own code is known", "--exit-code is for logs")
			}
			if o.logs == nil && len(args) > 1 {
				return usage("name one run, or write --log before the files", "there are %d arguments", len(args))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.logs == nil {
				return runWhy(cmd.Context(), f.console, f.client, args)
			}
			o.logs = append(o.logs, args...)
			return runWhyOnLogs(f.console, f.client.Home, o)
		},
	}
	cmd.Flags().StringArrayVar(&o.logs, "log", nil, "a log `file` to read in place of a run; more may follow")
	cmd.Flags().IntVar(&o.exitCode, "exit-code", 0, "the `code` that the logs' job exited with")
	return cmd
}

// runWhy diagnoses the run that args names, or else the latest.
func runWhy(ctx context.Context, con *console, c *client.Client, args []string) error {
	runs, err := findRuns(ctx, c, args, client.Here())
	if err != nil {
		if len(args) == 1 && fileExists(args[0]) {
			return problem.First(err).WithFix("for a file, write `sortie why --log %s`", text.Quote(args[0]))
		}
		return err
	}
	r := runs[0]

	view, err := r.Status(ctx)
	if err != nil {
		return err
	}
	verdict, err := r.Why(ctx, view)
	if err != nil {
		return err
	}
	if con.wantsJSON {
		return con.printJSON(verdict)
	}
	fmt.Fprintln(con.stdout, text.Printable("run "+view.ID+" "+describeState(view.Summary)))
	printVerdict(con, con.stdout, verdict)
	return nil
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func runWhyOnLogs(con *console, home config.Home, o whyOptions) error {
	rules, err := client.LoadRules(home)
	if err != nil {
		return err
	}
	book := diagnose.NewBook(rules)
	var readings []diagnose.Reading
	for i, path := range o.logs {
		if slices.Contains(o.logs[:i], path) {
			continue
		}
		reading, err := readLog(book, path, con.stdin)
		if err != nil {
			return err
		}
		readings = append(readings, reading)
	}

	verdict := client.Verdict{Diagnosis: judgeLogs(book, readings, o)}
	if con.wantsJSON {
		return con.printJSON(verdict)
	}
	printVerdict(con, con.stdout, verdict)
	return nil
}

func judgeLogs(book *diagnose.Book, readings []diagnose.Reading, o whyOptions) diagnose.Diagnosis {
	ending := diagnose.Untold
	if o.exitCode != 0 {
		ending = diagnose.Failed
	} else if o.hasExitCode {
		ending = diagnose.Succeeded
	}
	fromLogs := diagnose.Judge(ending, readings...)
	if fromLogs.Cause != diagnose.Unknown || fromLogs.Rule != "" {
		return fromLogs
	}

	// The exit code is all that there is to go by.
	line := fmt.Sprint("exited with exit code ", o.exitCode)
	ofCode, _ := book.Read("--exit-code", strings.NewReader(line)) // Reading a string cannot fail.
	fromCode := diagnose.Judge(ending, append(readings, ofCode)...)
	if fromCode.Cause == diagnose.Unknown {
		return fromLogs
	}
	return fromCode
}

const gzipMagic = "\x1f\x8b"

// readLog reads a file, gzipped or not, or else standard input.
func readLog(book *diagnose.Book, path string, stdin io.Reader) (reading diagnose.Reading, err error) {
	name, file, err := openArgument(path, stdin)
	if errors.Is(err, errIsFolder) {
		fix := "name the files in it, as in `sortie why --log " + text.Quote(path) + "/*.out`"
		return reading, usage(fix, "%s is a folder", path)
	}
	if err != nil {
		return reading, err
	}
	defer file.Close()

	log := bufio.NewReader(file)
	start, _ := log.Peek(len(gzipMagic)) // A file may be shorter than that.
	if string(start) != gzipMagic {
		return book.Read(name, log)
	}
	unpacked, err := gzip.NewReader(log)
	if err == nil {
		reading, err = book.Read(name, unpacked)
	}
	if err != nil {
		return reading, problem.Errorf(problem.BadValue, "cannot unpack %s: %w", name, err).
			WithFix("copy it again, or pipe `zcat` into `sortie why --log -`")
	}
	return reading, nil
}

// explainFailure prints the diagnosis of a run, if it has failed.
// Whatever goes wrong with that, the run's own exit code stands.
func explainFailure(ctx context.Context, con *console, r *client.Run, view run.View) {
	hasFailedTrial := slices.ContainsFunc(view.Trials, func(t run.TrialView) bool { return t.State == run.Failed })
	hasFailed := view.State == run.Failed || view.State == run.Lost || hasFailedTrial
	isOnTarget := len(view.Timeline) > 0
	if !hasFailed || !isOnTarget {
		return
	}
	verdict, err := r.Why(ctx, view)
	if err != nil {
		con.Say("could not read its logs for the cause (%v); `sortie why %s` tries again", err, view.ID)
		return
	}
	printVerdict(con, con.stderr, verdict)
}
