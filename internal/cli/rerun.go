package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/project/jobfile"
)

type rerunOptions struct {
	job    jobOptions
	submit submitOptions
	resume bool
	failed bool
}

func newRerunCommand(f *factory) *cobra.Command {
	var o rerunOptions
	cmd := &cobra.Command{
		Use:   "rerun [RUN] [flags] [-- COMMAND...]",
		Short: "Run an earlier run's code again",
		Long: "Run an earlier run's frozen code and settings again, as a new run. Flags and a command\n" +
			"change the settings.\n\n" + runHelp,
		Example: `  sortie rerun
  sortie rerun cartpole --resume --time 24h
  sortie rerun cartpole --resume --on local -- python evaluate.py
  sortie rerun tune --failed --mem 32GB`,
		ValidArgsFunction: completeRuns(f),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			checked, err := checkRerun(ctx, f.client, o)
			return runChecked(ctx, f.console, orFailed(checked, err), o.submit)
		},
	}
	cmd.Flags().BoolVar(&o.resume, "resume", false, "also start from that run's working files and outputs")
	cmd.Flags().BoolVar(&o.failed, "failed", false, "of a sweep, run only the trials that failed")
	addJobFlags(f, cmd, &o.job)
	addSubmitFlags(cmd, &o.submit)
	return cmd
}

func checkRerun(ctx context.Context, c *client.Client, o rerunOptions) (*client.Checked, error) {
	earlier, err := findRun(ctx, c, cmp.Or(o.job.subject, jobfile.Latest))
	if err != nil {
		return nil, err
	}
	return earlier.CheckRerun(ctx, client.RerunOptions{Flags: o.job.flags, On: o.job.on, Resume: o.resume, Failed: o.failed})
}
