package cli

import (
	"context"

	"github.com/spf13/cobra"

	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// submitOptions say what run and rerun do with a job that has been checked.
type submitOptions struct {
	detach    bool
	noCollect bool
	dryRun    bool
}

func addSubmitFlags(cmd *cobra.Command, o *submitOptions) {
	set := cmd.Flags()
	set.BoolVarP(&o.detach, "detach", "d", false, "print the run's id and return, without following it")
	set.BoolVar(&o.noCollect, "no-collect", false, "do not bring the files home at the end")
	set.BoolVar(&o.dryRun, "dry-run", false, "only check, as sortie check does")

	markAsPassingJobCode(cmd)
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if o.dryRun { // It then exits as `sortie check` does.
			delete(cmd.Annotations, jobCodeAnnotation)
		}
	}
}

type runOptions struct {
	job    jobOptions
	submit submitOptions
	// in names the hold to run in, if any.
	in string
}

func newRunCommand(f *factory) *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run [FILE] [flags] [-- COMMAND...]",
		Short: "Submit a job, follow its log and collect its files",
		Long: `Submit a job, follow its log and collect its files.

FILE defaults to sortie.yaml if there is one, and flags beat it. With - for FILE, the job is
read from standard input, as YAML or JSON. Words after -- reach the program byte for byte; a
single word that holds spaces is run by the shell.

With --in, the job starts at once inside a hold, and gets this terminal's input. Ctrl-C then
stops the run, and keeps the hold.

Exits with the job's own code; 124 for a time limit; 130 if cancelled or detached; 125 if
sortie itself failed or refused.`,
		Example: `  sortie run -- python train.py --lr 3e-4
  sortie run --on cedar --gpus A100:2 --mem 64GB --time 12h -- python train.py
  sortie run --in dev -- python -m pdb train.py
  sortie run -d experiment.yaml --env SEED=7
  sortie run -- 'python train.py | tee train.log'`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			checked, err := checkRun(ctx, f.console, f.client, o)
			return runChecked(ctx, f.console, orFailed(checked, err), o.submit)
		},
	}
	addJobFlags(f, cmd, &o.job)
	cmd.Flags().StringVar(&o.in, "in", "", "run inside this `hold`, with no wait in the queue")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("in", completeRuns(f)))
	addSubmitFlags(cmd, &o.submit)
	return cmd
}

func checkRun(ctx context.Context, con *console, c *client.Client, o runOptions) (*client.Checked, error) {
	if o.in != "" {
		return checkGuest(ctx, con, c, o)
	}
	return checkJobFile(ctx, c, o.job)
}

// runChecked submits a checked job, and follows it to its end.
func runChecked(ctx context.Context, con *console, checked *client.Checked, o submitOptions) error {
	if o.dryRun {
		return printCheck(ctx, con, checked)
	}
	if err := requirePassed(ctx, con, checked); err != nil {
		return err
	}

	p := checked.Plan
	isGuest := p.In != ""
	isInteractive := !o.detach && (isGuest || isOneLocalProcess(p))
	if isInteractive && !isGuest {
		checked.LendStdin(con.stdin)
	}
	r, err := submit(ctx, con, checked)
	if err != nil {
		return err
	}
	if o.detach {
		return con.printResult(r.ID(), r.Entry.Run)
	}

	if isGuest {
		con.Say("Ctrl-C stops this run, and keeps the hold")
	} else if !p.Target.Traits.IsLocal {
		con.Say("it goes on without this terminal: Ctrl-C detaches, and `sortie logs -f %s` comes back", r.ID())
	}
	return follow(ctx, con, r, followOptions{plan: p, isInteractive: isInteractive, noCollect: o.noCollect})
}

// isOneLocalProcess reports whether a job is like a program that the user has started in this terminal.
func isOneLocalProcess(p *plan.Plan) bool {
	return p.Target.Traits.IsLocal && len(p.Roles) == 1 && p.Roles[0].Count() == 1 && p.Sweep == nil
}

// requirePassed reports on the checks, and ends the command unless they have passed.
func requirePassed(ctx context.Context, con *console, checked *client.Checked) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	announceCheck(con, checked)
	if checked.Problems.Err() != nil {
		con.Say("nothing was submitted")
		con.printRefusalIfJSON(checked.Problems)
		return exitCode(run.ExitSortie)
	}
	return nil
}

// submit submits a job that has passed its checks, and says where it has gone.
func submit(ctx context.Context, con *console, checked *client.Checked) (*client.Run, error) {
	r, err := checked.Submit(ctx)
	if err != nil {
		return nil, err
	}

	p := checked.Plan
	where := p.Target.Name
	kind, _ := kinds.Get(p.Target.Kind) // The check has opened a target of this kind.
	if p.In != "" {
		where += ", in the hold " + p.In
	} else if native := r.Entry.Run.NativeID; kind.Platform != "" && native != "" {
		where += " as " + kind.Platform + " job " + native
	}
	con.Say("submitted run %s (%s) to %s", p.ID, p.Name, where)
	return r, nil
}
