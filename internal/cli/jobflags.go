package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/project/jobfile"
)

// jobOptions say which job is meant, and where it is to run. run, check, rerun and shell share them.
type jobOptions struct {
	flags jobfile.Flags
	on    string
	// subject is the argument before --: a job file, or a run.
	subject string
}

func addJobFlags(f *factory, cmd *cobra.Command, o *jobOptions) {
	addOnFlag(f, cmd, &o.on, "the `target` to run on")
	set := cmd.Flags()
	job := &o.flags
	set.SortFlags = false
	set.StringVar(&job.Name, "name", "", "a `name` for the run")
	set.StringVar(&job.CPUs, "cpus", "", "`number` of CPUs on each node")
	set.StringVar(&job.Memory, "mem", "", "memory on each node, a `size` such as 32GB")
	set.StringVar(&job.GPUs, "gpus", "", "`accelerators` on each node: 4, A100, A100:4 or tpu-v2-8")
	set.StringVar(&job.Time, "time", "", "the `limit` for one attempt: 90s, 1h30m, 2d or 12:00:00")
	set.StringVar(&job.Nodes, "num-nodes", "", "`number` of nodes")
	set.StringVar(&job.ProcsPerNode, "procs-per-node", "", "`number` of processes on each node")
	set.StringVar(&job.Framework, "framework", "",
		"the `framework` whose processes find each other: torch, lightning, tensorflow, jax, ray or none")
	set.StringVar(&job.Image, "image", "", "a container `image`: a name, docker-archive:FILE, oci:DIR or a .sif")
	set.StringArrayVar(&job.Inputs, "input", nil, "read-only data, as `NAME=SOURCE`: a path, run:RUN/PATH, target:/path or a bucket's URL")
	set.StringArrayVar(&job.After, "after", nil, "start once this `RUN` has succeeded")
	set.StringVar(&job.From, "from", "", "start from copies of the files of this `RUN`, once it has ended")
	set.StringVar(&job.Notify, "notify", "", "tell this webhook's `URL`, or mail address, of the run's end; none for nobody")
	set.StringArrayVar(&job.Envs, "env", nil, "set `NAME=value` for the job; NAME alone passes on its value here")
	set.StringArrayVar(&job.EnvFiles, "env-file", nil, "read NAME=value lines from a `file`")
	addSlurmFlags(set, &job.Slurm)

	cmd.DisableFlagsInUseLine = true
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return usage("the job's own flags go after --, with its command; see `"+cmd.CommandPath()+" --help`", "%w", err)
	})
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			job.Command = args[dash:]
			args = args[:dash]
		}
		if len(args) > 1 {
			return missingDashError(f, cmd, args)
		}
		if len(args) == 1 {
			o.subject = args[0]
		}
		if !isTerminal(f.console.stdin) { // Nobody types a job there, so sortie does not wait for one.
			job.Stdin = f.console.stdin
		}
		return refuseEmptyFlags(set)
	}
}

func addSlurmFlags(set *pflag.FlagSet, slurm *jobfile.SlurmFlags) {
	set.StringVar(&slurm.Partition, "partition", "", "the Slurm `partition`")
	set.StringVar(&slurm.Account, "account", "", "the Slurm `account`")
	set.StringVar(&slurm.QOS, "qos", "", "the Slurm `QOS`")
	set.StringVar(&slurm.Constraint, "constraint", "", "the `features` that Slurm's nodes must have, such as 'a100&ib'")
	set.StringVar(&slurm.Exclude, "exclude", "", "Slurm `nodes` to keep away from, such as 'gpu[01-03]'")
	set.StringVar(&slurm.Reservation, "reservation", "", "the Slurm `reservation`")
	set.StringArrayVar(&slurm.Options, "sbatch-option", nil, "one more `option` for sbatch, such as --exclusive")
	set.BoolVar(&slurm.SkipTest, "skip-sbatch-test", false, "do not ask sbatch --test-only before the submit")
}

// missingDashError shows where the -- belongs in a command line that lacks it.
func missingDashError(f *factory, cmd *cobra.Command, args []string) error {
	mended := "-- " + text.Quote(args...)
	takesRun := cmd.ValidArgsFunction != nil
	if takesRun && f.openClient() == nil {
		if _, err := findRun(cmd.Context(), f.client, args[0]); err == nil {
			mended = text.Quote(args[0]) + " -- " + text.Quote(args[1:]...)
		}
	}
	fix := "put the command after --, as in `" + cmd.CommandPath() + " " + mended + "`"
	return usage(fix, "there are %d arguments before --, and only one can be", len(args))
}

func refuseEmptyFlags(set *pflag.FlagSet) error {
	var err error
	set.Visit(func(given *pflag.Flag) {
		if given.Value.String() == "" {
			err = usage("give it a value; a shell variable that is not set leaves it empty", "--%s is empty", given.Name)
		}
	})
	return err
}
