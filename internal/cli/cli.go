// Package cli is sortie's command line. Data goes to stdout, and progress to stderr.
//
// Every command has one shape: a struct of its options, a constructor that parses the command line into
// them, and a function that does the work. Only the constructors see the factory.
package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/run"
)

// A factory holds what the commands of one invocation share. A constructor passes on only what its command needs.
type factory struct {
	console *console
	// client is set before any command runs. Completions and checks of arguments come earlier, and call openClient.
	client *client.Client
	// wantsDebug is set by --debug.
	wantsDebug bool
	// hasParsed is set once the command line has been accepted.
	hasParsed bool
}

func (f *factory) openClient() error {
	if f.client != nil {
		return nil
	}
	home, err := config.FindHome()
	if err != nil {
		return err
	}
	f.client = client.New(home, f.console)
	f.client.HasNoTerminal = !f.console.hasTerminal()
	return nil
}

func (f *factory) close() {
	if f.client != nil {
		f.client.Close()
	}
	trace.Disable()
}

// Main runs a command line and returns its exit code.
func Main(args []string, stdin *os.File, stdout, stderr io.Writer) int {
	ctx, stop := interruptible(context.Background())
	defer stop()
	return execute(ctx, &factory{console: newConsole(stdin, stdout, stderr)}, args)
}

// execute runs a command line. The end of ctx stands for a Ctrl-C.
func execute(ctx context.Context, f *factory, args []string) int {
	root := newRootCommand(f)
	root.SetArgs(args)
	root.SetOut(f.console.stdout)
	root.SetErr(f.console.stderr)
	cmd, err := root.ExecuteContextC(ctx)
	f.close()
	if err == nil {
		return 0
	}
	if code, hasCode := errors.AsType[exitCode](err); hasCode {
		return int(code)
	}

	// After a Ctrl-C an error is only its echo, unless it leaves a submit in doubt.
	isInterrupted := ctx.Err() != nil
	if isInterrupted && !problem.Has(err, problem.SubmitUnconfirmed) {
		f.console.Say("interrupted")
		return run.ExitCancelled
	}
	if !f.hasParsed && !isUsageError(err) {
		err = usage("see `"+cmd.CommandPath()+" --help`", "%w", err)
	}
	if !f.hasParsed && asksForJSON(args) {
		f.console.wantsJSON = true
	}
	f.console.printProblems(problem.From(err))
	f.console.printRefusalIfJSON(problem.From(err))

	switch {
	case isInterrupted:
		return run.ExitCancelled
	case passesJobCode(cmd):
		return run.ExitSortie
	case isUsageError(err):
		return exitUsage
	}
	return exitFailure
}

// interruptible returns a context that the next Ctrl-C ends.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt)
}

func newRootCommand(f *factory) *cobra.Command {
	root := &cobra.Command{
		Use:   "sortie",
		Short: "Run a training job here, on an SSH host, on Slurm, Kubernetes or Google Cloud, and bring the results back",
		Example: `  sortie run -- python train.py
  sortie target add cedar --kind slurm --host cedar --setup 'source ~/venv/bin/activate'
  sortie run --on cedar --gpus 1 --time 2h -- python train.py`,
		Version:       version().String(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			f.hasParsed = true
			if f.wantsDebug || trace.IsWanted() {
				startDebugLog(f.console)
			}
			return f.openClient()
		},
	}
	// No template of cobra's is set, here or below: that would keep the linker from dropping 3 MB of unused methods.
	root.PersistentFlags().BoolVar(&f.console.wantsJSON, "json", false, "print the result as JSON")
	root.PersistentFlags().BoolVar(&f.wantsDebug, "debug", false,
		"log every ssh, scheduler, store and cloud call to stderr, as "+trace.Variable+"=1 does")

	addCommands(f, root)
	return root
}

// addCommands lists the commands as --help does: by task, and in the order in which a user meets them.
func addCommands(f *factory, root *cobra.Command) {
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Set up",
		newInitCommand(f),
		newImportCommand(f),
		newTargetCommand(f),
		newConnectCommand(f),
	)
	group("Start a job",
		newRunCommand(f),
		newCheckCommand(f),
		newRerunCommand(f),
	)
	group("Follow or stop it",
		newLsCommand(f),
		newStatusCommand(f),
		newLogsCommand(f),
		newWaitCommand(f),
		newCancelCommand(f),
	)
	group("Find out what is wrong",
		newWhyCommand(f),
		newStacksCommand(f),
	)
	group("Look at results",
		newMetricsCommand(f),
		newTrialsCommand(f),
		newViewCommand(f),
		newUICommand(f),
		newFilesCommand(f),
		newCatCommand(f),
		newCollectCommand(f),
	)
	group("Work on a node",
		newHoldCommand(f),
		newShellCommand(f),
		newNotebookCommand(f),
		newForwardCommand(f),
		newSSHConfigCommand(f),
		newSSHProxyCommand(f),
	)
	group("Free space",
		newRmCommand(f),
		newGCCommand(f),
	)
	root.AddCommand(
		newSchemaCommand(f),
		newSkillCommand(f),
		newVersionCommand(f),
	)
}

// Cobra would sort each group by name, and has only a global setting for that.
func init() { cobra.EnableCommandSorting = false }
