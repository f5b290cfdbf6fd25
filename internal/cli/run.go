package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/run"
)

// jobOptions are the flags that run, check and rerun share.
type jobOptions struct {
	jobfile.Flags
	on                        string
	detach, noCollect, dryRun bool
	// subject is the argument before --: a job file, or a run.
	subject string
}

func (a *app) jobFlags(cmd *cobra.Command, o *jobOptions) {
	a.onFlag(cmd, &o.on, "the `target` to run on")
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&o.Name, "name", "", "a `name` for the run")
	f.StringVar(&o.CPUs, "cpus", "", "`number` of CPUs on each node")
	f.StringVar(&o.Memory, "mem", "", "memory on each node, a `size` such as 32GB")
	f.StringVar(&o.GPUs, "gpus", "", "`accelerators` on each node: 4, A100, A100:4 or tpu-v2-8")
	f.StringVar(&o.Time, "time", "", "the `limit` for one attempt: 90s, 1h30m, 2d or 12:00:00")
	f.StringVar(&o.Nodes, "num-nodes", "", "`number` of nodes")
	f.StringVar(&o.ProcsPerNode, "procs-per-node", "", "`number` of processes on each node")
	f.StringVar(&o.Framework, "framework", "", "the `framework` whose processes find each other: torch, tensorflow, jax, ray or none")
	f.StringVar(&o.Image, "image", "", "a container `image`: a name, docker-archive:FILE, oci:DIR or a .sif")
	f.StringArrayVar(&o.Envs, "env", nil, "set `NAME=value` for the job; NAME alone passes on its value here")
	f.StringArrayVar(&o.EnvFiles, "env-file", nil, "read NAME=value lines from a `file`")
	f.StringVar(&o.Partition, "partition", "", "the Slurm `partition`")
	f.StringVar(&o.Account, "account", "", "the Slurm `account`")
	f.StringVar(&o.QOS, "qos", "", "the Slurm `QOS`")
	cmd.DisableFlagsInUseLine = true
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return usage("the job's own flags go after --, with its command; see `"+cmd.CommandPath()+" --help`", "%v", err)
	})
	cmd.Args = func(cmd *cobra.Command, args []string) (err error) {
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args, o.Command = args[:dash], args[dash:]
		}
		if len(args) > 1 {
			line := "-- " + text.Quote(args...)
			if cmd.ValidArgsFunction != nil && a.open() == nil { // it takes a run
				if _, err := a.find(args[0]); err == nil {
					line = text.Quote(args[0]) + " -- " + text.Quote(args[1:]...)
				}
			}
			return usage("put the command after --, as in `"+cmd.CommandPath()+" "+line+"`", "there are %d arguments before --, and only one can be", len(args))
		}
		o.subject = strings.Join(args, "")
		f.Visit(func(flag *pflag.Flag) {
			if flag.Value.String() == "" {
				err = usage("give it a value; a shell variable that is not set leaves it empty", "--%s is empty", flag.Name)
			}
		})
		return err
	}
}

func submitFlags(cmd *cobra.Command, o *jobOptions) {
	f := cmd.Flags()
	f.BoolVarP(&o.detach, "detach", "d", false, "print the run's id and return, without following it")
	f.BoolVar(&o.noCollect, "no-collect", false, "do not bring the files home at the end")
	f.BoolVar(&o.dryRun, "dry-run", false, "only check, as sortie check does")
}

func (a *app) runCommand() *cobra.Command {
	var o jobOptions
	cmd := &cobra.Command{
		Use:   "run [FILE] [flags] [-- COMMAND...]",
		Short: "Submit a job, follow its log and collect its files",
		Long: `Submit a job, follow its log and collect its files.

FILE defaults to sortie.yaml if there is one, and flags beat it. Words after -- reach the
program byte for byte; a single word that holds spaces is run by the shell.

Exits with the job's own code; 124 for a time limit; 130 if cancelled or detached; 125 if
sortie itself failed or refused.`,
		Example: `  sortie run -- python train.py --lr 3e-4
  sortie run --on cedar --gpus A100:2 --mem 64GB --time 12h -- python train.py
  sortie run -d experiment.yaml --env SEED=7
  sortie run -- 'python train.py | tee train.log'`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.checkAndSubmit(cmd.Context(), o, a.checkFile) },
	}
	a.jobFlags(cmd, &o)
	submitFlags(cmd, &o)
	return cmd
}

func (a *app) checkCommand() *cobra.Command {
	o := jobOptions{dryRun: true}
	cmd := &cobra.Command{
		Use:   "check [FILE] [flags] [-- COMMAND...]",
		Short: "Run every check and print the exact request, without submitting",
		Example: `  sortie check --on cedar --gpus 1 --time 2h -- python train.py
  sortie check experiment.yaml --json`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.checkAndSubmit(cmd.Context(), o, a.checkFile) },
	}
	a.jobFlags(cmd, &o)
	return cmd
}

func (a *app) rerunCommand() *cobra.Command {
	var o jobOptions
	var resume bool
	check := func(ctx context.Context, o jobOptions) (*client.Checked, error) {
		entry, err := a.find(cmp.Or(o.subject, jobfile.Latest))
		if err != nil {
			return nil, err
		}
		return a.CheckRerun(ctx, entry, o.Flags, o.on, resume)
	}
	cmd := &cobra.Command{
		Use:   "rerun [RUN] [flags] [-- COMMAND...]",
		Short: "Run an earlier run's code again",
		Long:  "Run an earlier run's frozen code and settings again, as a new run. Flags and a command\nchange the settings.\n\n" + runHelp,
		Example: `  sortie rerun
  sortie rerun cartpole --resume --time 24h
  sortie rerun cartpole --resume --on local -- python evaluate.py`,
		ValidArgsFunction: a.completeRuns,
		RunE:              func(cmd *cobra.Command, _ []string) error { return a.checkAndSubmit(cmd.Context(), o, check) },
	}
	cmd.Flags().BoolVar(&resume, "resume", false, "also start from that run's working files and outputs")
	a.jobFlags(cmd, &o)
	submitFlags(cmd, &o)
	return cmd
}

func (a *app) checkFile(ctx context.Context, o jobOptions) (*client.Checked, error) {
	job, problems := jobfile.Load(o.subject, o.Flags)
	if job == nil {
		return nil, problems
	}
	checked := a.Check(ctx, job, o.on)
	checked.Problems = append(problems, checked.Problems...)
	return checked, nil
}

func (a *app) checkAndSubmit(ctx context.Context, o jobOptions, check func(context.Context, jobOptions) (*client.Checked, error)) error {
	a.passesJobCode = !o.dryRun
	checked, err := check(ctx, o)
	if err != nil {
		checked = &client.Checked{Problems: problem.From(err)}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if o.dryRun {
		return a.reportCheck(checked)
	}
	p := checked.Plan
	interactive := p != nil && !o.detach && p.Target.Traits.IsLocal && len(p.Roles) == 1 && p.Roles[0].Count() == 1 && p.Sweep == nil
	entry, err := a.submit(ctx, checked, interactive)
	switch {
	case err != nil:
		return err
	case o.detach && a.json:
		return a.printJSON(entry.Run)
	case o.detach:
		_, err := fmt.Fprintln(a.stdout, p.ID)
		return err
	case !p.Target.Traits.IsLocal:
		a.Say("it goes on without this terminal: Ctrl-C detaches, and `sortie logs -f %s` comes back", p.ID)
	}
	return a.follow(ctx, entry, p, interactive, !o.noCollect)
}

// submit reports on the checks and, if they have passed, submits.
func (a *app) submit(ctx context.Context, checked *client.Checked, lendStdin bool) (index.Entry, error) {
	if checked.Problems.Err() != nil {
		a.problems(checked.Problems)
		a.Say("nothing was submitted")
		return index.Entry{}, exitCode(run.ExitSortie)
	}
	if a.reportPassed(checked); lendStdin {
		checked.LendStdin(a.stdin)
	}
	entry, err := a.Submit(ctx, checked)
	if err != nil {
		return entry, err
	}
	p, where := checked.Plan, checked.Plan.Target.Name
	if kind, _ := kinds.Get(p.Target.Kind); kind.Platform != "" && entry.Run.NativeID != "" {
		where += " as " + kind.Platform + " job " + entry.Run.NativeID
	}
	a.Say("submitted run %s (%s) to %s", p.ID, p.Name, where)
	return entry, nil
}

func (a *app) reportPassed(checked *client.Checked) {
	a.problems(checked.Problems)
	a.Say("checks passed for %s", checked.Plan.Target.Name)
	for _, note := range checked.Notes {
		a.Say("  %s", note)
	}
}

// A checkResult is the JSON of `sortie check`, a public format.
type checkResult struct {
	Problems problem.List `json:"problems"`
	Request  string       `json:"request"`
	Notes    []string     `json:"notes"`
}

func (a *app) reportCheck(checked *client.Checked) (err error) {
	result := checkResult{append(problem.List{}, checked.Problems...), string(checked.Report.Request.Text), append([]string{}, checked.Notes...)}
	failed := checked.Problems.Err() != nil
	if a.json {
		err = a.printJSON(result)
	} else if _, err = fmt.Fprint(a.stdout, result.Request); failed {
		a.problems(checked.Problems)
	} else {
		a.reportPassed(checked)
	}
	if err == nil && failed {
		return exitCode(exitFailure)
	}
	return err
}
