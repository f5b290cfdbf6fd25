package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/project/jobfile"
)

type targetAddOptions struct {
	name string
	// flags is bound to the fields below, so a proposal is taken up by setting its flag.
	// It also holds the values of the kinds' own keys.
	flags *pflag.FlagSet

	entry       config.Entry
	envs        []string
	sshArgsLine string
	force       bool
	makeDefault bool
	noCheck     bool
	yes         bool
}

func newTargetAddCommand(f *factory) *cobra.Command {
	var o targetAddOptions
	// A required flag that is missing counts as wrong usage only if it is found along with the arguments.
	checkRequired := func(cmd *cobra.Command, _ []string) error { return cmd.ValidateRequiredFlags() }
	cmd := &cobra.Command{
		Use:   "add NAME --kind " + strings.Join(config.AddableKinds(), "|") + " [flags]",
		Short: "Add a target, report what it has, and propose settings",
		Long: "Add a target to the targets file, then connect, report what is there and propose settings.\n" +
			"The target is added even if it cannot be reached. Proposals are stored only if you accept them.",
		Example: `  sortie target add box --kind ssh --host gpu-box
  sortie target add cedar --kind slurm --host cedar --setup 'source ~/venv/bin/activate'
  sortie target add here --kind slurm --root '$SCRATCH/sortie' --account def-lab   # on a login node
  sortie target add cloud --kind vertex --project my-project --region us-central1
  sortie target add tpus --kind gce --project my-project --zone us-west4-a
  sortie target add lab --kind kubernetes --volume shared`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), checkRequired),
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.yes && o.noCheck {
				return usage("leave one of them out", "--yes accepts proposals, and with --no-check there are none")
			}
			o.name = args[0]
			return runTargetAdd(cmd.Context(), f.console, f.client, &o)
		},
	}
	o.bind(cmd.Flags())
	cobra.CheckErr(cmd.MarkFlagRequired("kind"))
	completeFlag(cmd, "kind", config.AddableKinds())
	return cmd
}

func (o *targetAddOptions) bind(set *pflag.FlagSet) {
	o.flags = set
	e := &o.entry
	set.SortFlags = false
	set.StringVar(&e.Kind, "kind", "", "the `kind`: "+config.KindNames())
	set.StringVar(&e.Host, "host", "", "the `host` as ssh knows it; leave it out on a login node")
	set.StringVar(&o.sshArgsLine, "ssh-args", "", "more `arguments` for ssh, as one line")
	set.StringArrayVar(&e.SSHArgs, "ssh-arg", nil, "one more `argument` for ssh")
	set.StringVar(&e.Root, "root", "", "the `folder` there in which runs are kept (default ~/.sortie)")
	set.StringVar(&e.Cache, "cache", "", "the `folder` there for images, environments and inputs (default: the root)")
	set.StringVar(&e.Engine, "engine", "",
		"the container `engine`: pyxis, or if not the first of them, "+strings.Join(container.Engines, ", "))
	set.StringVar(&e.Build, "build", "", "`job`, if the site forbids builds on its login nodes")
	set.StringVar(&e.Installer, "installer", "", "the `installer` of Python packages: pip or uv")
	set.StringVar(&e.Interface, "interface", "", "the network `interface` between nodes, or the start of its name")
	set.StringVar(&e.NodeScratch, "node-scratch", "", "the `folder` for each node's temporary files")
	set.StringVar(&e.BusyGPUs, "busy-gpus", "", "the `choice` for GPUs that other programs use: wait or share")
	set.StringArrayVar(&e.Setup, "setup", nil, "a shell `step` to run before each job's own setup")
	set.StringSliceVar(&e.Modules, "module", nil, "a `module` to load for each job")
	set.StringArrayVar(&o.envs, "env", nil, "set `NAME=value` for each job")
	set.StringVar(&e.Notify, "notify", "", "tell this webhook's `URL`, or mail address, of the end of each run")
	set.StringToStringVar(&e.Limits, "limits", nil, "`limits` on your own runs there, such as gpus=8,runs=20,time=24h")
	addKindFlags(set)
	set.BoolVar(&o.makeDefault, "default", false, "use it when --on is not given")
	set.BoolVar(&o.force, "force", false, "replace a target of this name")
	set.BoolVarP(&o.yes, "yes", "y", false, "accept the proposed settings without asking")
	set.BoolVar(&o.noCheck, "no-check", false, "only write the file: do not connect")
}

// addKindFlags adds a flag for each of the kinds' own keys.
func addKindFlags(set *pflag.FlagSet) {
	for _, key := range kinds.Keys() {
		switch key.Form {
		case backend.Word:
			set.String(key.FlagName(), "", key.Usage)
		case backend.Switch:
			set.Bool(key.FlagName(), false, key.Usage)
		case backend.List:
			set.StringArray(key.FlagName(), nil, key.Usage)
		}
	}
}

// kindValues returns the values of those flags that are set, by their keys.
func kindValues(set *pflag.FlagSet) map[string]any {
	values := map[string]any{}
	for _, key := range kinds.Keys() {
		given := set.Lookup(key.FlagName())
		if given.Value.String() == given.DefValue {
			continue
		}
		switch key.Form {
		case backend.Word:
			values[key.Name] = given.Value.String()
		case backend.Switch:
			values[key.Name] = true
		case backend.List:
			values[key.Name] = given.Value.(pflag.SliceValue).GetSlice()
		}
	}
	return values
}

// store writes the target, as the flags now describe it, to the targets file.
func (o *targetAddOptions) store(home config.Home) error {
	fromLine, err := config.SplitArgs(o.sshArgsLine)
	if err != nil {
		return err
	}
	entry := o.entry
	entry.SSHArgs = slices.Concat(fromLine, o.entry.SSHArgs)
	entry.Own = kindValues(o.flags)
	entry.Envs = map[string]string{}
	for _, pair := range o.envs {
		env, err := jobfile.ParseEnv(pair)
		if err != nil {
			return err
		}
		entry.Envs[env.Name] = string(env.Value)
	}
	return config.AddTarget(home, o.name, entry, config.AddOptions{Replace: o.force, MakeDefault: o.makeDefault})
}

func runTargetAdd(ctx context.Context, con *console, c *client.Client, o *targetAddOptions) error {
	if err := o.store(c.Home); err != nil {
		return err
	}
	con.Say("added %s to %s", o.name, c.Home.TargetsFile())
	if !o.noCheck {
		if err := improveTarget(ctx, con, c, o); err != nil {
			return err
		}
	}
	con.Say("try it with `sortie check --on %s -- python train.py`", o.name)
	return printTargetsIfJSON(con, c.Home)
}
