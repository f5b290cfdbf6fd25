package cli

import (
	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client/config"
)

func newTargetCommand(f *factory) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "target",
		Short:   "Add, list and remove the places where jobs run",
		Example: "  sortie target add box --kind ssh --host gpu-box\n  sortie target ls",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newTargetAddCommand(f), newTargetLsCommand(f), newTargetRmCommand(f))
	return cmd
}

func newTargetLsCommand(f *factory) *cobra.Command {
	return &cobra.Command{
		Use:     "ls",
		Short:   "List the targets",
		Example: "  sortie target ls",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return runTargetLs(f.console, f.client.Home) },
	}
}

// listedTarget is an item of the JSON of `sortie target ls`, a public format.
type listedTarget struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	Host    string `json:"host"`
	Root    string `json:"root"`
	Default bool   `json:"default"`
}

// runTargetLs reads the targets file anew, since the command may just have changed it.
func runTargetLs(con *console, home config.Home) error {
	all, err := config.Load(home)
	if err != nil {
		return err
	}
	var listed []listedTarget
	for _, t := range all.All {
		isDefault := t.Name == all.Default
		listed = append(listed, listedTarget{Name: t.Name, Kind: t.Kind, Host: t.Host, Root: t.Root, Default: isDefault})
	}
	if con.wantsJSON {
		return con.printJSON(listed)
	}

	rows := table{{"NAME", "KIND", "HOST", "ROOT"}}
	for _, t := range listed {
		if t.Default {
			t.Name += " (default)"
		}
		rows = append(rows, []string{t.Name, t.Kind, t.Host, t.Root})
	}
	return writeTable(con.stdout, rows)
}

// printTargetsIfJSON ends a command that has changed the targets file. Its JSON is that of `sortie target ls`.
func printTargetsIfJSON(con *console, home config.Home) error {
	if !con.wantsJSON {
		return nil
	}
	return runTargetLs(con, home)
}

func newTargetRmCommand(f *factory) *cobra.Command {
	return &cobra.Command{
		Use:               "rm NAME",
		Short:             "Remove a target from the targets file; its runs stay, and can still be reached",
		Example:           "  sortie target rm box",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeTargets(f),
		RunE: func(_ *cobra.Command, args []string) error {
			return runTargetRm(f.console, f.client.Home, args[0])
		},
	}
}

func runTargetRm(con *console, home config.Home, name string) error {
	if err := config.Remove(home, name); err != nil {
		return err
	}
	con.Say("removed %s from %s", name, home.TargetsFile())
	return printTargetsIfJSON(con, home)
}
