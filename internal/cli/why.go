package cli

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
)

func (a *app) whyCommand() *cobra.Command {
	var logs []string
	var code int
	cmd := &cobra.Command{
		Use:   "why [RUN] | why --log FILE... [--exit-code N]",
		Short: "Say why a run failed, and how to fix it",
		Long: "Say why a run failed, with the evidence and the fix. With --log it reads any job's logs, whatever\n" +
			"started it; - is standard input. It works offline, and sends nothing anywhere.\n\n" + runHelp,
		Example:           "  sortie why\n  sortie why --log slurm-123.out\n  kubectl logs trainer | sortie why --log - --exit-code 137",
		ValidArgsFunction: a.completeRuns,
	}
	f := cmd.Flags()
	f.StringArrayVar(&logs, "log", nil, "a log `file` to read in place of a run; more may follow")
	f.IntVar(&code, "exit-code", 0, "the `code` that the logs' job exited with")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if logs == nil && f.Changed("exit-code") {
			return usage("add --log FILE; a run's own code is known", "--exit-code is for logs")
		}
		if logs == nil && len(args) > 1 {
			return usage("name one run, or write --log before the files", "there are %d arguments", len(args))
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if logs != nil {
			ending := diagnose.Untold
			if code != 0 {
				ending = diagnose.Failed
			} else if f.Changed("exit-code") {
				ending = diagnose.Succeeded
			}
			return a.whyLogs(append(logs, args...), ending, code)
		}
		entries, err := a.findRuns(args)
		if _, statErr := os.Stat(strings.Join(args, "")); err != nil && statErr == nil {
			return problem.First(err).WithFix("for a file, write `sortie why --log %s`", text.Quote(args...))
		} else if err != nil {
			return err
		}
		return a.whyRun(cmd.Context(), entries[0])
	}
	return cmd
}

func (a *app) whyRun(ctx context.Context, entry index.Entry) error {
	view, err := a.Status(ctx, entry)
	if err != nil {
		return err
	}
	verdict, err := a.Why(ctx, entry, view)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(verdict)
	}
	fmt.Fprintln(a.stdout, text.Printable(fmt.Sprintf("run %s %s", view.ID, describeState(view.Summary))))
	a.printVerdict(a.stdout, verdict)
	return nil
}

// readLog reads a file, gzipped or not, or else standard input.
func (a *app) readLog(book *diagnose.Book, path string) (reading diagnose.Reading, err error) {
	name, file, err := a.openArgument(path)
	if errors.Is(err, errFolder) {
		return reading, usage("name the files in it, as in `sortie why --log "+text.Quote(path)+"/*.out`", "%s is a folder", path)
	} else if err != nil {
		return reading, err
	}
	defer file.Close()
	log := bufio.NewReader(file)
	if magic, _ := log.Peek(2); string(magic) != "\x1f\x8b" {
		return book.Read(name, log)
	}
	plain, err := gzip.NewReader(log)
	if err == nil {
		reading, err = book.Read(name, plain)
	}
	if err != nil {
		return reading, problem.Errorf(problem.BadValue, "cannot unpack %s: %v", name, err).WithFix("copy it again, or pipe `zcat` into `sortie why --log -`")
	}
	return reading, nil
}

func (a *app) whyLogs(names []string, ending diagnose.Ending, code int) error {
	rules, err := a.Rules()
	if err != nil {
		return err
	}
	book := diagnose.NewBook(rules)
	var readings []diagnose.Reading
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue
		}
		reading, err := a.readLog(book, name)
		if err != nil {
			return err
		}
		readings = append(readings, reading)
	}
	verdict := client.Verdict{Diagnosis: diagnose.Judge(ending, readings...)}
	if verdict.Cause == diagnose.Unknown && len(verdict.Evidence) == 0 { // the code is all that there is to go by
		said, _ := book.Read("--exit-code", strings.NewReader(fmt.Sprint("exited with exit code ", code)))
		if d := diagnose.Judge(ending, append(readings, said)...); d.Cause != diagnose.Unknown {
			verdict.Diagnosis = d
		}
	}
	if a.json {
		return a.printJSON(verdict)
	}
	a.printVerdict(a.stdout, verdict)
	return nil
}

// explain prints the diagnosis of a run that has failed. Whatever goes wrong with that, the run's own exit code stands.
func (a *app) explain(ctx context.Context, entry index.Entry, view run.View) {
	hasFailedTrial := slices.ContainsFunc(view.Trials, func(t run.TrialView) bool { return t.State == run.Failed })
	if view.State != run.Failed && view.State != run.Lost && !hasFailedTrial || len(view.Timeline) == 0 {
		return
	}
	verdict, err := a.Why(ctx, entry, view)
	if err != nil {
		a.Say("could not read its logs for the cause (%v); `sortie why %s` tries again", err, view.ID)
		return
	}
	a.printVerdict(a.stderr, verdict)
}
