package cli

import (
	"github.com/spf13/cobra"
)

// completedRuns is how many of the newest runs a shell offers.
const completedRuns = 50

func completeRuns(f *factory) cobra.CompletionFunc {
	const directive = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	return func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if err := f.openClient(); err != nil {
			return nil, directive
		}
		rows, _ := f.client.Index.Rows() // Those that can be read are worth offering.
		var ids []cobra.Completion
		for _, row := range rows[:min(len(rows), completedRuns)] {
			ids = append(ids, cobra.CompletionWithDesc(row.ID, row.Name+", "+string(row.State)))
		}
		return ids, directive
	}
}

func completeTargets(f *factory) cobra.CompletionFunc {
	return func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if err := f.openClient(); err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		all, _ := f.client.Targets() // Those that can be read are worth offering.
		var names []cobra.Completion
		for _, settings := range all.All {
			names = append(names, cobra.CompletionWithDesc(settings.Name, settings.Kind))
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeFlag has a shell offer fixed values for a flag.
func completeFlag(cmd *cobra.Command, name string, values []string) {
	offer := cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, offer))
}
