package cli

import (
	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/project/scaffold"
)

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Write a job file for the project in this folder",
		Long: "Write a job file for the project in this folder.\n\n" +
			"It looks for the entry script, for a list of packages or a Dockerfile, and for\n" +
			"large or ignored data folders. It never replaces a job file.",
		Example: "  sortie init\n  sortie init && sortie run",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, err := scaffold.Create(cmd.Context(), a.Home.Own())
			if err != nil {
				return err
			}
			for _, note := range file.Notes {
				a.Say("%s", note)
			}
			a.problems(file.Warnings)
			a.Say("wrote %s", jobfile.DefaultFile)
			if file.Run == "" {
				a.Say("next: put your command after `run:` in %s, then `sortie run`", jobfile.DefaultFile)
			} else {
				a.Say("next: `sortie run`, or `sortie run --on TARGET`")
			}
			if a.json {
				return a.printJSON(file)
			}
			return nil
		},
	}
}
