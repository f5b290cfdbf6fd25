package cli

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/target"
)

// surveyTable lays out what a host has, as topics with a line or more about each.
func surveyTable(settings backend.Config, found target.Survey) table {
	if found.Platform.Topics != nil {
		var rows table
		for _, topic := range found.Platform.Topics {
			rows = append(rows, topicRows(topic.Name, topic.Lines...)...)
		}
		return rows
	}

	rows := topicRows("system", found.System+", "+found.Arch)
	rows = append(rows, schedulerRows(found.Scheduler)...)

	noEngine := "none found; a job with an image needs Apptainer, Podman or Docker"
	if settings.Traits.HasLoginNode {
		// A login node's GPUs say nothing of the cluster's, so they are left out.
		noEngine = "none found; if the site has a module for one, add it, as in --module apptainer"
	} else {
		rows = append(rows, topicRows("GPUs", linesOr(countAlike(found.GPUs), "none found")...)...)
	}
	rows = append(rows, topicRows("containers", cmp.Or(strings.Join(found.Engines, ", "), noEngine))...)
	rows = append(rows, topicRows("root", describeSpace(found.Root))...)

	var scratch []string
	for _, space := range found.Scratch {
		scratch = append(scratch, describeSpace(space))
	}
	scratch = linesOr(scratch, "none found; --root and --cache name folders for large files")
	return append(rows, topicRows("scratch", scratch...)...)
}

// topicRows returns a row for each line. Only the first names the topic.
func topicRows(topic string, lines ...string) table {
	var rows table
	for _, line := range lines {
		rows = append(rows, []string{"  " + topic, line})
		topic = ""
	}
	return rows
}

func linesOr(lines []string, otherwise string) []string {
	if len(lines) == 0 {
		return []string{otherwise}
	}
	return lines
}

func schedulerRows(cluster *backend.Overview) table {
	if cluster == nil {
		return topicRows("scheduler", "none found")
	}
	if cluster.Partitions == nil {
		return topicRows("scheduler", "Slurm, which lists no partitions")
	}

	rows := topicRows("scheduler", strings.TrimSpace("Slurm "+cluster.Version))
	for _, partition := range cluster.Partitions {
		lines := append([]string{describeLimits(partition)}, partition.Nodes...)
		rows = append(rows, topicRows("partition "+partition.Name, lines...)...)
	}
	return append(rows, topicRows("accounts", cmp.Or(describeAccounts(cluster), "none listed"))...)
}

func describeLimits(p backend.Partition) string {
	line := "no time limit"
	if p.MaxTime > 0 {
		line = "up to " + units.Duration(p.MaxTime)
	}
	if p.Default {
		line += ", the default"
	}
	if !p.Up {
		line += ", closed for now"
	}
	return line
}

func describeAccounts(cluster *backend.Overview) string {
	names := slices.Clone(cluster.Accounts)
	if i := slices.Index(names, cluster.DefaultAccount); i >= 0 {
		names[i] += " (default)"
	}
	return strings.Join(names, ", ")
}

func describeSpace(s target.Space) string {
	line := s.Path
	if s.Name != "" && s.Name != s.Path {
		line = s.Name + " is " + s.Path
	}
	switch {
	case !s.Writable:
		return line + ", which you cannot write to"
	case s.Free == math.MaxInt64: // Its filesystem does not say.
		return line
	}
	return line + ", with " + units.Size(s.Free) + " free"
}

// countAlike returns a line such as "2 x A100" for each different name.
func countAlike(names []string) (lines []string) {
	counts := map[string]int{}
	for _, name := range names {
		counts[name]++
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		lines = append(lines, fmt.Sprintf("%d x %s", counts[name], name))
	}
	return lines
}
