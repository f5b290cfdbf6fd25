package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
)

func newStacksCommand(f *factory) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "stacks [RUN]",
		Short: "Show where each of a run's processes is",
		Long: "Show the Python stack of each of a run's processes, with like ones together and the odd ones first.\n" +
			"The job is not disturbed. For a run that has ended, show the stacks that were last taken.\n\n" + runHelp,
		Example: "  sortie stacks\n  sortie stacks train --all",
		Args:    cobra.MaximumNArgs(1),
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "show every stack, however many differ")
	return withRun(f, cmd, func(ctx context.Context, r *client.Run) error {
		view, err := r.Status(ctx)
		if err != nil {
			return err
		}
		stacks, err := r.Stacks(ctx, view)
		if err != nil {
			return err
		}

		if f.console.wantsJSON {
			return f.console.printJSON(stackRows(stacks))
		}
		if view.State.Final() {
			f.console.Say("run %s has ended; these are the last stacks that were taken", view.ID)
		}
		shown := len(stacks.Groups)
		if !all {
			shown = stacksThatFit(stacks)
		}
		printStacks(f.console, stacks, shown)
		return nil
	})
}

// A stackRow is a group of processes with one stack. Its JSON is a public format.
type stackRow struct {
	Processes []string `json:"processes"`
	Ranks     []int    `json:"ranks,omitempty"`
	Stack     string   `json:"stack"`
}

func stackRows(stacks run.Stacks) []stackRow {
	rows := []stackRow{}
	for _, g := range stacks.Groups {
		rows = append(rows, stackRow{Processes: g.Processes(), Ranks: g.Ranks(), Stack: g.Text})
	}
	return rows
}

// stacksThatFit says how many groups make about a screen. Two is the least that can be compared.
func stacksThatFit(stacks run.Stacks) int {
	const screen = 50
	lines := 0
	for i, g := range stacks.Groups {
		lines += strings.Count(g.Text, "\n") + 2
		if lines > screen && i >= 2 {
			return i
		}
	}
	return len(stacks.Groups)
}

func printStacks(con *console, stacks run.Stacks, shown int) {
	for _, g := range stacks.Groups[:shown] {
		fmt.Fprintln(con.stdout, text.Printable(g.Heading()))
		for line := range strings.Lines(g.Text) {
			fmt.Fprintln(con.stdout, "  "+text.Printable(strings.TrimSuffix(line, "\n")))
		}
		fmt.Fprintln(con.stdout)
	}
	if summary := stacks.Summary(); summary != "" {
		fmt.Fprintln(con.stdout, text.Printable(summary))
	}
	if left := len(stacks.Groups) - shown; left > 0 {
		con.Say("--all shows %s", text.Count(left, "more stack"))
	}
}
