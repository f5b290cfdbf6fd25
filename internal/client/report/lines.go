package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/client/experiments"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// A Line is drawn in each plot of a page. It stands for one run, or for the mean of several.
type Line struct {
	Label string   `json:"label"`
	Runs  []string `json:"runs"`
}

const (
	// shownTrials is how many of a sweep's trials, or of its settings, are drawn.
	shownTrials = 10
	// A label names at most this many parameters, with this many characters of each value.
	labelParameters = 3
	labelValueWidth = 24
)

// linesOf returns a page's lines, and those that average over seeds if there are any to average.
func linesOf(reports []Report) (lines, means []Line) {
	if len(reports) == 1 && reports[0].Sweep != nil {
		return linesOfSweep(reports[0])
	}
	for _, r := range reports {
		line := Line{Label: r.Label, Runs: []string{r.ID}}
		if r.Sweep != nil {
			line.Label += ", its best"
			line.Runs = trialIDs(r.ID, r.BestTrials())
		}
		lines = append(lines, line)
	}

	groups := groupBySeed(reports)
	if len(groups) == len(reports) {
		return lines, nil
	}
	var settings []Report
	for _, group := range groups {
		first := reports[group[0]]
		first.Parameters = experiments.WithoutSeeds(first.Parameters)
		settings = append(settings, first)
	}
	label(settings)
	for i, group := range groups {
		mean := Line{Label: settings[i].Label}
		for _, member := range group {
			mean.Runs = append(mean.Runs, lines[member].Runs...)
		}
		means = append(means, mean)
	}
	return lines, means
}

func linesOfSweep(sweep Report) (lines, means []Line) {
	for _, trial := range sweep.Trials[:min(len(sweep.Trials), shownTrials)] {
		lines = append(lines, Line{Label: fmt.Sprint("trial ", trial.Trial), Runs: []string{trial.ID}})
	}
	for _, group := range sweep.Groups[:min(len(sweep.Groups), shownTrials)] {
		means = append(means, Line{Label: describeGroup(group), Runs: trialIDs(sweep.ID, group.Trials)})
	}
	return lines, means
}

func trialIDs(sweep string, numbers []int) []string {
	ids := []string{}
	for _, number := range slices.Sorted(slices.Values(numbers)) {
		ids = append(ids, plan.TrialID(sweep, number))
	}
	return ids
}

func describeGroup(group run.Group) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(group.Params)) {
		parts = append(parts, name+"="+shorten(string(group.Params[name])))
	}
	if parts == nil {
		return "mean"
	}
	return strings.Join(parts, " ")
}

// groupBySeed returns the places of the runs, with those together that have the same code and job but for their seed.
func groupBySeed(reports []Report) [][]int {
	var groups [][]int
	for i, r := range reports {
		at := slices.IndexFunc(groups, func(group []int) bool {
			return !slices.ContainsFunc(group, func(member int) bool { return !differsOnlyInSeed(reports[member], r) })
		})
		if at < 0 {
			groups = append(groups, []int{i})
		} else {
			groups[at] = append(groups[at], i)
		}
	}
	return groups
}

func differsOnlyInSeed(a, b Report) bool {
	return a.Sweep == nil && b.Sweep == nil && a.Snapshot == b.Snapshot &&
		maps.Equal(a.Settings, b.Settings) &&
		!maps.Equal(a.Parameters, b.Parameters) &&
		maps.Equal(experiments.WithoutSeeds(a.Parameters), experiments.WithoutSeeds(b.Parameters))
}

// label gives each run a label that no other has: from its name, the parameters that differ, and if need be its id.
func label(reports []Report) {
	var sets []map[string]string
	names := map[string]bool{}
	for _, r := range reports {
		sets = append(sets, r.Parameters)
		names[nameOf(r)] = true
	}
	differing := experiments.Differing(sets)
	if len(differing) > labelParameters {
		differing = nil
	}

	uses := map[string]int{}
	for i, r := range reports {
		var parts []string
		for _, name := range differing {
			if value, has := r.Parameters[name]; has && name != experiments.Command {
				parts = append(parts, name+"="+shorten(value))
			}
		}
		if len(names) > 1 || parts == nil {
			parts = slices.Insert(parts, 0, nameOf(r))
		}
		reports[i].Label = strings.Join(parts, " ")
		uses[reports[i].Label]++
	}
	for i, r := range reports {
		if uses[r.Label] > 1 {
			reports[i].Label += " " + r.ID
		}
	}
}

func nameOf(r Report) string {
	if _, trial := plan.SplitID(r.ID); trial > 0 {
		return fmt.Sprint(r.Name, " trial ", trial)
	}
	return r.Name
}

// shorten keeps the end of a long value, which is where paths differ.
func shorten(value string) string {
	runes := []rune(value)
	if len(runes) <= labelValueWidth {
		return value
	}
	return "…" + string(runes[len(runes)-labelValueWidth+1:])
}
