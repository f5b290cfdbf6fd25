package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/project/scaffold"
)

func newInitCommand(f *factory) *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Write a job file for the project in this folder",
		Long: "Write a job file for the project in this folder.\n\n" +
			"It looks for the entry script, for a list of packages or a Dockerfile, and for\n" +
			"large or ignored data folders. It never replaces a job file.",
		Example: "  sortie init\n  sortie init && sortie run",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runInit(cmd.Context(), f.console, f.client.Home)
		},
	}
}

func runInit(ctx context.Context, con *console, home config.Home) error {
	file, err := scaffold.Create(ctx, home.Own())
	if err != nil {
		return err
	}
	for _, note := range file.Notes {
		con.Say("%s", note)
	}
	con.printProblems(file.Warnings)

	con.Say("wrote %s", jobfile.DefaultFile)
	if file.Run == "" {
		con.Say("next: put your command after `run:` in %s, then `sortie run`", jobfile.DefaultFile)
	} else {
		con.Say("next: `sortie run`, or `sortie run --on TARGET`")
	}
	return con.printIfJSON(file)
}
