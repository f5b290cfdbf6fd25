package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/target"
)

// surveyRows lays out what a host has, as a topic and a line about it.
func surveyRows(config backend.Config, found target.Survey) (rows [][]string) {
	add := func(topic, otherwise string, lines ...string) {
		if len(lines) == 0 {
			lines = []string{otherwise}
		}
		for _, line := range lines {
			rows, topic = append(rows, []string{"  " + topic, line}), ""
		}
	}
	add("system", found.System+", "+found.Arch)
	switch cluster := found.Scheduler; {
	case cluster == nil:
		add("scheduler", "none found")
	case cluster.Partitions == nil:
		add("scheduler", "Slurm, which lists no partitions")
	default:
		add("scheduler", strings.TrimSpace("Slurm "+cluster.Version))
		for _, p := range cluster.Partitions {
			add("partition "+p.Name, "", append([]string{describeLimits(p)}, p.Nodes...)...)
		}
		add("accounts", cmp.Or(describeAccounts(cluster), "none listed"))
	}
	noEngine := "none found; a job with an image needs Apptainer, Podman or Docker"
	if config.Traits.HasLoginNode {
		noEngine = "none found; if the site has a module for one, add it, as in --module apptainer"
	} else {
		add("GPUs", "none found", countAlike(found.GPUs)...)
	}
	add("containers", cmp.Or(strings.Join(found.Engines, ", "), noEngine))
	add("root", describeSpace(found.Root))
	var scratch []string
	for _, space := range found.Scratch {
		scratch = append(scratch, describeSpace(space))
	}
	add("scratch", "none found; --cache names a folder for large files", scratch...)
	return rows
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
	if s.Name != "" {
		line = s.Name + " is " + s.Path
	}
	switch {
	case !s.Writable:
		return line + ", which you cannot write to"
	case s.Free == math.MaxInt64: // its filesystem does not say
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
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		lines = append(lines, fmt.Sprintf("%d x %s", counts[name], name))
	}
	return lines
}
