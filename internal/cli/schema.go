package cli

import (
	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/project/jobfile"
)

func newSchemaCommand(f *factory) *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the job file's JSON Schema, for an editor",
		Long: "Print the job file's JSON Schema, for an editor.\n\n" +
			"Save it beside the job file, and make this the job file's first line:\n\n" +
			"  # yaml-language-server: $schema=sortie.schema.json",
		Example: "  sortie schema > sortie.schema.json",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return f.console.printJSON(jobfile.JobSchema()) },
	}
}
