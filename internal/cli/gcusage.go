package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/target"
)

// A usageResult is an item of the JSON of `sortie gc --dry-run`, a public format.
type usageResult struct {
	Target string `json:"target"`
	target.Usage
}

// reportUsage goes on past a target that fails.
func reportUsage(ctx context.Context, con *console, targets []client.Target, olderThan time.Duration) error {
	results := []usageResult{}
	var errs []error
	for _, t := range targets {
		usage, err := t.Usage(ctx, olderThan)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", t.Config.Name, problem.First(err)))
			continue
		}
		results = append(results, usageResult{Target: t.Config.Name, Usage: usage})
	}
	errs = append(errs, printUsage(con, results))
	return errors.Join(errs...)
}

func printUsage(con *console, results []usageResult) error {
	if con.wantsJSON {
		return con.printJSON(results)
	}
	var tables []table
	for _, result := range results {
		tables = append(tables, usageTables(result, time.Now())...)
	}
	return writeTables(con.stdout, tables)
}

func usageTables(result usageResult, now time.Time) []table {
	tables := []table{usageSummary(result)}
	if len(result.Shares) > 0 {
		shares := table{{"  WHAT", "SIZE", "FILES"}}
		for _, share := range result.Shares {
			shares = append(shares, []string{"  " + share.Kind, units.Size(share.Bytes), strconv.Itoa(share.Files)})
		}
		tables = append(tables, shares)
	}
	if len(result.Runs) > 0 {
		tables = append(tables, largestRunsTable(result.Runs, now))
	}
	return tables
}

func usageSummary(result usageResult) table {
	var total target.Size
	for _, share := range result.Shares {
		total.Files += share.Files
		total.Bytes += share.Bytes
	}
	collected := 0
	var collectedBytes int64
	for _, r := range result.Runs {
		if r.IsCollected {
			collected++
			collectedBytes += r.Bytes
		}
	}

	heading := fmt.Sprintf("%s holds %s", result.Target, describeSize(total))
	if result.Free != nil {
		heading += fmt.Sprintf("; its disk has %s free", units.Size(*result.Free))
	}
	lines := table{{heading}}
	add := func(format string, args ...any) { lines = append(lines, []string{"  " + fmt.Sprintf(format, args...)}) }

	add("`sortie gc` would free %s", describeSize(target.Size{Files: result.Files, Bytes: result.Bytes}))
	if result.Machines != nil {
		add("it would delete %s, which have outlived their runs", text.Some(result.Machines, 10))
	}
	if result.TooNew > 0 {
		add("%s more is unused, but too new; `--older-than 0s` frees it", units.Size(result.TooNew))
	}
	if collected > 0 {
		add("`sortie rm` would free %s in %s that you have collected", units.Size(collectedBytes), text.Count(collected, "run"))
	}
	return lines
}

func describeSize(size target.Size) string {
	description := units.Size(size.Bytes) + " in " + text.Count(size.Files, "file")
	if size.IsPartial {
		return "at least " + description
	}
	return description
}

// largestRuns is how many runs `gc --dry-run` names.
const largestRuns = 10

func largestRunsTable(runs []target.RunUsage, now time.Time) table {
	rows := table{{"  LARGEST RUNS", "NAME", "SIZE", "FILES", "CREATED", "COLLECTED"}}
	for _, r := range runs[:min(len(runs), largestRuns)] {
		collected := "no"
		switch {
		case r.IsCollected:
			collected = "yes"
		case !r.HasEnded:
			collected = "no, it has not ended"
		}
		created := ""
		if !r.Created.IsZero() {
			created = describeAge(r.Created, now)
		}
		rows = append(rows, []string{"  " + r.ID, r.Name, units.Size(r.Bytes), strconv.Itoa(r.Files), created, collected})
	}
	return rows
}
