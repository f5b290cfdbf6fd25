package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/project/jobfile"
)

func newCheckCommand(f *factory) *cobra.Command {
	var o jobOptions
	cmd := &cobra.Command{
		Use:   "check [FILE] [flags] [-- COMMAND...]",
		Short: "Run every check and print the exact request, without submitting",
		Example: `  sortie check --on cedar --gpus 1 --time 2h -- python train.py
  sortie check experiment.yaml --json`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			checked, err := checkJobFile(ctx, f.client, o)
			return printCheck(ctx, f.console, orFailed(checked, err))
		},
	}
	addJobFlags(f, cmd, &o)
	return cmd
}

// checkJobFile loads a job and checks it. It returns an error only if there is no job to check.
func checkJobFile(ctx context.Context, c *client.Client, o jobOptions) (*client.Checked, error) {
	job, problems := jobfile.Load(o.subject, o.flags)
	if job == nil {
		return nil, problems
	}
	checked := c.Check(ctx, job, o.on)
	checked.Problems = append(problems, checked.Problems...)
	return checked, nil
}

// orFailed makes a check that has failed of an error that kept it from being made, so that both are reported alike.
func orFailed(checked *client.Checked, err error) *client.Checked {
	if err != nil {
		return &client.Checked{Problems: problem.From(err)}
	}
	return checked
}

// A checkResult is the JSON of `sortie check`, a public format.
type checkResult struct {
	Problems problem.List `json:"problems"`
	Request  string       `json:"request"`
	Notes    []string     `json:"notes"`
}

// printCheck prints a check as a command's result, and fails if the check has.
func printCheck(ctx context.Context, con *console, checked *client.Checked) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	request := string(checked.Report.Request.Text)

	var err error
	if con.wantsJSON {
		err = con.printJSON(checkResult{
			Problems: append(problem.List{}, checked.Problems...),
			Request:  request,
			Notes:    append([]string{}, checked.Notes...),
		})
	} else {
		_, err = fmt.Fprint(con.stdout, request)
		announceCheck(con, checked)
	}
	if err != nil {
		return err
	}
	if checked.Problems.Err() != nil {
		return exitCode(exitFailure)
	}
	return nil
}

// announceCheck prints a check's problems and, if it has passed, its notes.
func announceCheck(con *console, checked *client.Checked) {
	con.printProblems(checked.Problems)
	if checked.Problems.Err() != nil {
		return
	}
	con.Say("checks passed for %s", checked.Plan.Target.Name)
	for _, note := range checked.Notes {
		con.Say("  %s", note)
	}
}
