package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

func newStatusCommand(f *factory) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status [RUN]",
		Short:   "Show where a run stands, its timeline, and why it failed",
		Long:    "Show where a run stands, its timeline, and why it failed.\n\n" + runHelp,
		Example: "  sortie status\n  sortie status cartpole --json",
		Args:    cobra.MaximumNArgs(1),
	}
	return withRun(f, cmd, func(ctx context.Context, r *client.Run) error { return runStatus(ctx, f.console, f.client, r) })
}

// A statusResult is the JSON of `sortie status`, a public format.
type statusResult struct {
	run.View
	Folder *target.Folder `json:"folder,omitempty"`
}

// measurePatience bounds the counting of a run's files, of which a shared filesystem may hold millions.
const measurePatience = time.Second

func runStatus(ctx context.Context, con *console, c *client.Client, r *client.Run) error {
	view, err := r.Status(ctx)
	if err != nil {
		con.Say("run %s was last seen %s", r.ID(), describeState(r.Entry.Run))
		return err
	}
	if view.State.Final() {
		defer r.WarnOfStrays(ctx)
	}

	result := statusResult{View: view}
	folders, err := c.Measure(ctx, []*client.Run{r}, measurePatience)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		con.Warn(problem.First(err).AsWarning())
	} else if folder, isThere := folders[r.ID()]; isThere {
		result.Folder = &folder
	}
	if con.wantsJSON {
		return con.printJSON(result)
	}

	tables := statusTables(view, time.Now())
	tables[0] = append(tables[0], folderRows(result.Folder)...)
	if err := writeTables(con.stdout, tables); err != nil {
		return err
	}
	warnOfRun(con, view.Warnings)
	return nil
}

func statusTables(view run.View, now time.Time) []table {
	tables := []table{summaryTable(view)}
	roles := view.Roles
	if len(roles) > 1 || len(roles) == 1 && (roles[0].Processes > 1 || roles[0].Restarts > 0) {
		tables = append(tables, roleTable(roles))
	}
	if peaks := peakTable(roles); len(peaks) > 1 {
		tables = append(tables, peaks)
	}
	if len(view.Timeline) > 0 {
		tables = append(tables, timelineTable(view.Timeline, now))
	}
	if len(view.LastLines) > 0 {
		tables = append(tables, lastLinesTable(view))
	}
	if advice := adviceTable(view); advice != nil {
		tables = append(tables, advice)
	}
	return tables
}

// adviceTable says what to ask for next time. A run that has not succeeded may not have reached its peak.
func adviceTable(view run.View) table {
	if view.State != run.Succeeded {
		return nil
	}
	var rows table
	for _, role := range view.Roles {
		settings := role.Leaner()
		if settings == nil {
			continue
		}
		who := "next time, ask for"
		if len(view.Roles) > 1 {
			who = "next time, let " + role.Name + " ask for"
		}
		rows = append(rows, []string{who + " `resources: {" + strings.Join(settings, ", ") + "}`"})
	}
	return rows
}

func summaryTable(view run.View) table {
	rows := table{
		{"run", fmt.Sprintf("%s (%s)", view.ID, view.Name)},
		{"state", describeState(view.Summary)},
	}
	add := func(label, value string) {
		if value != "" {
			rows = append(rows, []string{label, value})
		}
	}
	add("reason", string(view.Reason))
	if view.Stall != nil {
		add("stalled", view.Stall.Summary)
	}
	add("target", view.Target)
	add("in the hold", view.In)
	add("native id", view.NativeID)
	add("console", view.Console)
	add("hosts", text.Some(hostsOf(view), 8))
	add("command", view.Command)
	add("snapshot", view.Snapshot)
	add("commit", describeCommit(view))
	add("rerun of", view.RerunOf)
	return append(rows, madeFromRows(view)...)
}

func describeCommit(view run.View) string {
	switch {
	case view.GitDirty == nil || view.GitCommit == "":
		return view.GitCommit
	case *view.GitDirty:
		return view.GitCommit + ", with uncommitted changes"
	}
	return view.GitCommit + ", with no uncommitted changes"
}

// folderRows continues summaryTable.
func folderRows(folder *target.Folder) table {
	if folder == nil {
		return nil
	}
	rows := table{{"folder", folder.Path}}
	if folder.Work != "" {
		rows = append(rows, []string{"working folder", folder.Work})
	}
	return append(rows, []string{"size", describeSize(folder.Size)})
}

func roleTable(roles []run.RoleView) table {
	rows := table{{"ROLE", "NODES", "PROCESSES", "RUNNING", "SUCCEEDED", "FAILED", "STOPPED", "RESTARTS", "HOSTS"}}
	for _, r := range roles {
		name := r.Name
		if r.Primary {
			name += " (primary)"
		}
		row := []string{name}
		for _, count := range []int{r.Nodes, r.Processes, r.Running, r.Succeeded, r.Failed, r.Stopped, r.Restarts} {
			row = append(row, strconv.Itoa(count))
		}
		row = append(row, text.Some(r.Hosts, 3))
		rows = append(rows, row)
	}
	return rows
}

// peakTable sets the most that a node of each role has used against what it asked for.
func peakTable(roles []run.RoleView) table {
	var rows table
	hasGPUs := false
	for _, role := range roles {
		peak := role.Peak
		if peak == nil {
			continue
		}
		memory := units.Size(peak.Memory)
		if role.Asked.Memory > 0 {
			memory += " of " + units.Size(role.Asked.Memory)
		}
		cpus := fmt.Sprint(peak.CPUs)
		if role.Asked.CPUs > 0 {
			cpus += fmt.Sprint(" of ", role.Asked.CPUs)
		}

		row := []string{role.Name, memory, cpus}
		if peak.GPUCapacity > 0 {
			hasGPUs = true
			gpuMemory := units.Size(peak.GPUMemory) + " of " + units.Size(peak.GPUCapacity)
			row = append(row, gpuMemory, fmt.Sprintf("%d%% on average", peak.GPUBusy))
		}
		rows = append(rows, row)
	}

	header := []string{"PEAK USE", "MEMORY", "CPUS"}
	if hasGPUs {
		header = append(header, "GPU MEMORY", "GPU BUSY")
	}
	return append(table{header}, rows...)
}

func timelineTable(steps []run.Step, now time.Time) table {
	hasSeveralAttempts := steps[len(steps)-1].Attempt > 1
	rows := table{{"TIME", "TOOK", "STEP"}}
	for _, step := range steps {
		name := step.Name
		if step.Detail != "" {
			name += ": " + step.Detail
		}
		if hasSeveralAttempts {
			name = fmt.Sprintf("[%d] %s", step.Attempt, name)
		}
		rows = append(rows, []string{step.Started.Local().Format(timeLayout), describeTook(step, now), name})
	}
	return rows
}

func describeTook(step run.Step, now time.Time) string {
	switch {
	case step.Name == run.StepSubmitted || step.Name == run.StepEnded:
		return "" // These are moments.
	case step.Ended == nil:
		return units.Duration(now.Sub(step.Started)) + " so far"
	}
	return units.Duration(step.Ended.Sub(step.Started))
}

func lastLinesTable(view run.View) table {
	rows := table{{lastLinesTitle(view) + ":"}}
	for _, line := range view.LastLines {
		rows = append(rows, []string{"  " + line})
	}
	return rows
}
