// Package cli is sortie's command line. Data goes to stdout, and progress to stderr.
package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/run"
)

// The exit codes of the commands that do not pass on a job's own.
const (
	exitFailure = 1
	exitUsage   = 2
)

// exitCode ends a command with a code, when all has already been said.
type exitCode int

func (c exitCode) Error() string { return "exit code " + strconv.Itoa(int(c)) }

// A usageError is a command line that makes no sense.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usage(fix, format string, args ...any) error {
	return usageError{problem.Errorf(problem.Usage, format, args...).WithFix("%s", fix)}
}

// An app is one invocation.
type app struct {
	// doesHarm is set for a command that must not guess at another project's run.
	doesHarm bool
	*client.Client
	*console
	stdin *os.File
	json  bool
	// passesJobCode is set while a command exits with a job's code, and so with 125 for its own faults.
	passesJobCode bool
	// began is set once the command line has been accepted.
	began bool
}

// Main runs a command line and returns its exit code.
func Main(args []string, stdin *os.File, stdout, stderr io.Writer) int {
	a := &app{console: newConsole(stdout, stderr), stdin: stdin}
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if cmd, _, err := root.Find(args); err == nil {
		a.passesJobCode = slices.Contains([]string{"run", "rerun", "wait", "shell"}, cmd.Name())
	}
	ctx, stop := interruptible(context.Background())
	defer stop()
	cmd, err := root.ExecuteContextC(ctx)
	if a.Client != nil {
		a.Close()
	}

	code, hasCode := errors.AsType[exitCode](err)
	_, isUsage := errors.AsType[usageError](err)
	switch {
	case err == nil || hasCode:
		return int(code)
	case ctx.Err() != nil && !problem.Has(err, problem.SubmitUnconfirmed):
		a.Say("interrupted")
		return run.ExitCancelled
	case !a.began && !isUsage:
		err, isUsage = usage("see `"+cmd.CommandPath()+" --help`", "%v", err), true
	}
	a.problems(problem.From(err))
	switch {
	case ctx.Err() != nil:
		return run.ExitCancelled
	case a.passesJobCode:
		return run.ExitSortie
	case isUsage:
		return exitUsage
	}
	return exitFailure
}

// interruptible returns a context that the next Ctrl-C ends.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "sortie",
		Short: "Run a training job here, on an SSH host, on Slurm or on Google Cloud, and bring the results back",
		Example: `  sortie run -- python train.py
  sortie target add cedar --kind slurm --host cedar --setup 'source ~/venv/bin/activate'
  sortie run --on cedar --gpus 1 --time 2h -- python train.py`,
		Version:       version().String(),
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			a.began = true
			return a.open()
		},
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as JSON")
	root.AddCommand(
		a.initCommand(), a.importCommand(), a.schemaCommand(),
		a.runCommand(), a.checkCommand(), a.rerunCommand(), a.lsCommand(), a.statusCommand(), a.logsCommand(), a.waitCommand(), a.whyCommand(),
		a.metricsCommand(), a.trialsCommand(), a.viewCommand(), a.uiCommand(),
		a.shellCommand(), a.forwardCommand(), a.connectCommand(),
		a.cancelCommand(), a.collectCommand(), a.targetCommand(), a.rmCommand(), a.gcCommand(), a.versionCommand(),
	)
	return root
}

func (a *app) open() error {
	h, err := config.FindHome()
	if err == nil {
		a.Client = client.New(h, a.console)
	}
	return err
}

// runHelp explains the RUN argument.
const runHelp = "RUN is an id, a unique prefix of one, a name (its newest run) or `latest`, the default:\nthe newest run of the project that you are in. RUN.7 is trial 7 of a sweep."

// find returns the run that ref stands for in the user's folder.
func (a *app) find(ref string) (index.Entry, error) {
	scope := client.Here()
	scope.Strict = a.doesHarm
	return a.Index.Find(ref, scope)
}

// findRuns returns the runs that args name, or else the latest.
func (a *app) findRuns(args []string) (entries []index.Entry, err error) {
	if len(args) == 0 {
		args = []string{jobfile.Latest}
	}
	for _, ref := range args {
		e, findErr := a.find(ref)
		if err = errors.Join(err, findErr); !slices.ContainsFunc(entries, func(o index.Entry) bool { return o.Run.ID == e.Run.ID }) {
			entries = append(entries, e)
		}
	}
	return entries, err
}

// withRuns makes the body of a command whose arguments name runs.
func (a *app) withRuns(cmd *cobra.Command, body func(context.Context, []index.Entry) error) *cobra.Command {
	cmd.ValidArgsFunction = a.completeRuns
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		entries, err := a.findRuns(args)
		if err != nil {
			return err
		}
		return body(cmd.Context(), entries)
	}
	return cmd
}

func (a *app) completeRuns(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var refs []cobra.Completion
	if a.open() == nil {
		rows, _ := a.Index.Rows()
		for _, r := range rows[:min(len(rows), 50)] {
			refs = append(refs, cobra.CompletionWithDesc(r.ID, r.Name+", "+string(r.State)))
		}
	}
	return refs, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func (a *app) completeTargets(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	if a.open() == nil {
		all, _ := a.Targets()
		for _, config := range all.All {
			names = append(names, cobra.CompletionWithDesc(config.Name, config.Kind))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// onFlag adds --on to a command.
func (a *app) onFlag(cmd *cobra.Command, into *string, help string) {
	cmd.Flags().StringVar(into, "on", "", help)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("on", a.completeTargets))
}
