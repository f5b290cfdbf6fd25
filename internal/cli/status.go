package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/run"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status [RUN]",
		Short:   "Show where a run stands, its timeline, and why it failed",
		Long:    "Show where a run stands, its timeline, and why it failed.\n\n" + runHelp,
		Example: "  sortie status\n  sortie status cartpole --json",
		Args:    cobra.MaximumNArgs(1),
	}
	return a.withRuns(cmd, func(ctx context.Context, entries []index.Entry) error {
		view, err := a.Status(ctx, entries[0])
		if err == nil && view.State.Final() {
			defer a.WarnOfStrays(ctx, entries, view.ID)
		}
		switch {
		case err != nil:
			a.Say("run %s was last seen %s", entries[0].Run.ID, describeState(entries[0].Run))
			return err
		case a.json:
			return a.printJSON(view)
		}
		for i, table := range statusTables(view, time.Now()) {
			if i > 0 {
				fmt.Fprintln(a.stdout)
			}
			if err := a.printTable(table); err != nil {
				return err
			}
		}
		for _, warning := range view.Warnings {
			a.Warn(problem.Warnf(problem.Run, "%s", warning))
		}
		return nil
	})
}

func statusTables(v run.View, now time.Time) [][][]string {
	head := [][]string{{"run", fmt.Sprintf("%s (%s)", v.ID, v.Name)}, {"state", describeState(v.Summary)}}
	add := func(label, value string) {
		if value != "" {
			head = append(head, []string{label, value})
		}
	}
	add("reason", string(v.Reason))
	add("target", v.Target)
	add("native id", v.NativeID)
	add("console", v.Console)
	add("hosts", text.Some(hostsOf(v), 8))
	add("command", v.Command)
	add("snapshot", v.Snapshot)
	add("commit", v.GitCommit)
	add("rerun of", v.RerunOf)
	tables := [][][]string{head}

	if len(v.Roles) > 1 || len(v.Roles) == 1 && (v.Roles[0].Processes > 1 || v.Roles[0].Restarts > 0) {
		tables = append(tables, roleTable(v.Roles))
	}
	if usage := usageTable(v.Roles); len(usage) > 1 {
		tables = append(tables, usage)
	}
	if len(v.Timeline) > 0 {
		tables = append(tables, timelineTable(v, now))
	}
	if len(v.LastLines) > 0 {
		lines := [][]string{{lastLinesTitle(v) + ":"}}
		for _, line := range v.LastLines {
			lines = append(lines, []string{"  " + line})
		}
		tables = append(tables, lines)
	}
	return tables
}

func roleTable(roles []run.RoleView) [][]string {
	rows := [][]string{{"ROLE", "NODES", "PROCESSES", "RUNNING", "SUCCEEDED", "FAILED", "STOPPED", "RESTARTS", "HOSTS"}}
	for _, r := range roles {
		row := []string{r.Name}
		if r.Primary {
			row[0] += " (primary)"
		}
		for _, n := range []int{r.Nodes, r.Processes, r.Running, r.Succeeded, r.Failed, r.Stopped, r.Restarts} {
			row = append(row, strconv.Itoa(n))
		}
		rows = append(rows, append(row, text.Some(r.Hosts, 3)))
	}
	return rows
}

// usageTable sets the most that a node of each role has used against what it asked for.
func usageTable(roles []run.RoleView) [][]string {
	rows := [][]string{{"PEAK USE", "MEMORY", "CPUS"}}
	for _, r := range roles {
		if r.Peak == nil {
			continue
		}
		row := []string{r.Name, units.Size(r.Peak.Memory), fmt.Sprint(r.Peak.CPUs)}
		if r.Asked.Memory > 0 {
			row[1] += " of " + units.Size(r.Asked.Memory)
		}
		if r.Asked.CPUs > 0 {
			row[2] += fmt.Sprint(" of ", r.Asked.CPUs)
		}
		if r.Peak.GPUCapacity > 0 {
			row = append(row, units.Size(r.Peak.GPUMemory)+" of "+units.Size(r.Peak.GPUCapacity), fmt.Sprintf("%d%% on average", r.Peak.GPUBusy))
			rows[0] = append(rows[0][:3], "GPU MEMORY", "GPU BUSY")
		}
		rows = append(rows, row)
	}
	return rows
}

func timelineTable(v run.View, now time.Time) [][]string {
	rows := [][]string{{"TIME", "TOOK", "STEP"}}
	for _, step := range v.Timeline {
		took, name := units.Duration(cmp.Or(step.Ended, &now).Sub(step.Started)), step.Name
		if step.Name == run.StepSubmitted || step.Name == run.StepEnded {
			took = ""
		} else if step.Ended == nil {
			took += " so far"
		}
		if step.Detail != "" {
			name += ": " + step.Detail
		}
		if v.Timeline[len(v.Timeline)-1].Attempt > 1 {
			name = fmt.Sprintf("[%d] %s", step.Attempt, name)
		}
		rows = append(rows, []string{step.Started.Local().Format("Jan 02 15:04:05"), took, name})
	}
	return rows
}
