package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/project/jobfile"
)

func (a *app) targetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "target",
		Short:   "Add, list and remove the places where jobs run",
		Example: "  sortie target add box --kind ssh --host gpu-box\n  sortie target ls",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(a.targetAddCommand(), a.targetLsCommand(), a.targetRmCommand())
	return cmd
}

func (a *app) targetAddCommand() *cobra.Command {
	var e config.Entry
	var envs []string
	var sshArgs string
	var force, makeDefault, noCheck, yes bool
	cmd := &cobra.Command{
		Use:   "add NAME --kind " + strings.Join(config.AddableKinds(), "|") + " [flags]",
		Short: "Add a target, report what it has, and propose settings",
		Long: "Add a target to the targets file, then connect, report what is there and propose settings.\n" +
			"The target is added even if it cannot be reached. Proposals are stored only if you accept them.",
		Example: `  sortie target add box --kind ssh --host gpu-box
  sortie target add cedar --kind slurm --host cedar --setup 'source ~/venv/bin/activate'
  sortie target add here --kind slurm --root '$SCRATCH/sortie' --account def-lab   # on a login node
  sortie target add cloud --kind vertex --project my-project --region us-central1
  sortie target add tpus --kind gce --project my-project --zone us-west4-a`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), func(cmd *cobra.Command, _ []string) error { return cmd.ValidateRequiredFlags() }),
		RunE: func(cmd *cobra.Command, args []string) error {
			if yes && noCheck {
				return usage("leave one of them out", "--yes accepts proposals, and with --no-check there are none")
			}
			line, err := config.SplitArgs(sshArgs)
			if err != nil {
				return err
			}
			e.SSHArgs, e.Envs = append(line, e.SSHArgs...), map[string]string{}
			for _, pair := range envs {
				env, err := jobfile.ParseEnv(pair)
				if err != nil {
					return err
				}
				e.Envs[env.Name] = string(env.Value)
			}
			e.Own = ownValues(cmd.Flags())
			if err := config.Add(a.Home, args[0], e, force, makeDefault); err != nil {
				return err
			}
			a.Say("added %s to %s", args[0], a.Home.TargetsFile())
			if !noCheck {
				if err := a.improveTarget(cmd, args[0], &e, yes); err != nil {
					return err
				}
			}
			a.Say("try it with `sortie check --on %s -- python train.py`", args[0])
			return a.printTargetsJSON()
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&e.Kind, "kind", "", "the `kind`: "+config.KindNames())
	f.StringVar(&e.Host, "host", "", "the `host` as ssh knows it; leave it out on a login node")
	f.StringVar(&sshArgs, "ssh-args", "", "more `arguments` for ssh, as one line")
	f.StringArrayVar(&e.SSHArgs, "ssh-arg", nil, "one more `argument` for ssh")
	f.StringVar(&e.Root, "root", "", "the `folder` there in which runs are kept (default ~/.sortie)")
	f.StringVar(&e.Cache, "cache", "", "the `folder` there for images, environments and inputs (default: the root)")
	f.StringVar(&e.Engine, "engine", "", "the container `engine`, if not the first of apptainer, singularity, podman and docker")
	f.StringVar(&e.Build, "build", "", "`job`, if the site forbids builds on its login nodes")
	f.StringArrayVar(&e.Setup, "setup", nil, "a shell `step` to run before each job's own setup")
	f.StringSliceVar(&e.Modules, "module", nil, "a `module` to load for each job")
	f.StringArrayVar(&envs, "env", nil, "set `NAME=value` for each job")
	addOwnFlags(f)
	f.BoolVar(&makeDefault, "default", false, "use it when --on is not given")
	f.BoolVar(&force, "force", false, "replace a target of this name")
	f.BoolVarP(&yes, "yes", "y", false, "accept the proposed settings without asking")
	f.BoolVar(&noCheck, "no-check", false, "only write the file: do not connect")
	cobra.CheckErr(cmd.MarkFlagRequired("kind"))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("kind", cobra.FixedCompletions(config.AddableKinds(), cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

// addOwnFlags adds a flag for each of the kinds' own keys.
func addOwnFlags(f *pflag.FlagSet) {
	for _, key := range kinds.Keys() {
		switch key.Form {
		case backend.Word:
			f.String(key.FlagName(), "", key.Usage)
		case backend.Switch:
			f.Bool(key.FlagName(), false, key.Usage)
		case backend.List:
			f.StringArray(key.FlagName(), nil, key.Usage)
		}
	}
}

// ownValues returns the values of those flags that are set, by their keys.
func ownValues(f *pflag.FlagSet) map[string]any {
	values := map[string]any{}
	for _, key := range kinds.Keys() {
		flag := f.Lookup(key.FlagName())
		if flag.Value.String() == flag.DefValue {
			continue
		}
		switch key.Form {
		case backend.Word:
			values[key.Name] = flag.Value.String()
		case backend.Switch:
			values[key.Name] = true
		case backend.List:
			values[key.Name] = flag.Value.(pflag.SliceValue).GetSlice()
		}
	}
	return values
}

// listedTarget is an item of the JSON of `sortie target ls`, a public format.
type listedTarget struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	Host    string `json:"host"`
	Root    string `json:"root"`
	Default bool   `json:"default"`
}

func (a *app) listTargets() (listed []listedTarget, err error) {
	all, err := config.Load(a.Home)
	for _, c := range all.All {
		listed = append(listed, listedTarget{c.Name, c.Kind, c.Host, c.Root, c.Name == all.Default})
	}
	return listed, err
}

func (a *app) printTargetsJSON() error {
	if !a.json {
		return nil
	}
	listed, err := a.listTargets()
	if err != nil {
		return err
	}
	return a.printJSON(listed)
}

func (a *app) targetLsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ls",
		Short:   "List the targets",
		Example: "  sortie target ls",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			listed, err := a.listTargets()
			if err != nil || a.json {
				return cmp.Or(err, a.printTargetsJSON())
			}
			rows := [][]string{{"NAME", "KIND", "HOST", "ROOT"}}
			for _, t := range listed {
				if t.Default {
					t.Name += " (default)"
				}
				rows = append(rows, []string{t.Name, t.Kind, t.Host, t.Root})
			}
			return a.printTable(rows)
		},
	}
}

func (a *app) targetRmCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "rm NAME",
		Short:             "Remove a target from the targets file; its runs stay, and can still be reached",
		Example:           "  sortie target rm box",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeTargets,
		RunE: func(_ *cobra.Command, args []string) error {
			if err := config.Remove(a.Home, args[0]); err != nil {
				return err
			}
			a.Say("removed %s from %s", args[0], a.Home.TargetsFile())
			return a.printTargetsJSON()
		},
	}
}
