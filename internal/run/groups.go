package run

import (
	"cmp"
	"context"
	"slices"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/store"
)

// A Group is those trials of a sweep that agree in some parameters. Its JSON is a public format.
type Group struct {
	Params map[string]Value `json:"params"`
	// Count is how many of them have a result. Mean and Std are of those results, and need one and two of them.
	Count int      `json:"count"`
	Mean  *float64 `json:"mean"`
	Std   *float64 `json:"std"`
	// Trials has the numbers of them all, in order.
	Trials []int `json:"trials"`
}

// groupTrials sorts trials by their values of the named parameters, and returns the groups with the best mean first.
func groupTrials(sweep *plan.Sweep, trials []TrialView, names []string) []Group {
	inOrder := slices.SortedFunc(slices.Values(trials), func(a, b TrialView) int { return a.Trial - b.Trial })
	var groups []Group
	var results [][]float64
	byValues := map[string]int{}
	for _, t := range inOrder {
		params := map[string]Value{}
		var values []string
		for _, name := range names {
			if value, isSet := t.Params[name]; isSet {
				params[name] = value
				values = append(values, name, string(value))
			}
		}
		key := text.Quote(values...)
		at, isKnown := byValues[key]
		if !isKnown {
			at = len(groups)
			byValues[key] = at
			groups = append(groups, Group{Params: params})
			results = append(results, nil)
		}
		groups[at].Trials = append(groups[at].Trials, t.Trial)
		if t.hasResult() {
			results[at] = append(results[at], *t.Value)
		}
	}

	for i := range groups {
		groups[i].sumUp(results[i])
	}
	slices.SortStableFunc(groups, func(a, b Group) int {
		if a.Mean == nil || b.Mean == nil {
			return cmp.Compare(b.Count, a.Count)
		}
		return cmp.Compare(Loss(sweep, *a.Mean), Loss(sweep, *b.Mean))
	})
	return groups
}

func (g *Group) sumUp(results []float64) {
	g.Count = len(results)
	if g.Count == 0 {
		return
	}
	mean, std := metrics.Spread(results)
	g.Mean = &mean
	if g.Count > 1 {
		g.Std = &std
	}
}

// settingsOf groups trials that differ only in their seeds. It returns nil for a sweep with no seed among its parameters.
func settingsOf(sweep *plan.Sweep, trials []TrialView) []Group {
	if sweep == nil || !slices.ContainsFunc(sweep.Params, plan.Param.IsSeed) {
		return nil
	}
	var names []string
	for _, param := range sweep.Params {
		if !param.IsSeed() {
			names = append(names, param.Name)
		}
	}
	return groupTrials(sweep, trials, names)
}

// GroupBy sorts a sweep's trials by their values of the named parameters. The group with the best mean comes first.
func (v View) GroupBy(names []string) []Group { return groupTrials(v.Sweep, v.Trials, names) }

// Settings is GroupBy for every parameter but the seed. It returns nil unless the run is a sweep over seeds.
func (v View) Settings() []Group { return settingsOf(v.Sweep, v.Trials) }

// BestTrials returns a sweep's best trial, or every seed of its best setting. It returns nil if no trial has a result.
func (v View) BestTrials() []int {
	if v.Best() == 0 {
		return nil
	}
	if settings := v.Settings(); settings != nil {
		return settings[0].Trials
	}
	return []int{v.Best()}
}

// LastValues returns the last value of a run's named metrics, or of all if names is nil. One that has diverged has nil.
// For a sweep they are the means over those of its BestTrials that have a result.
func LastValues(ctx context.Context, s store.Store, v View, names []string) (map[string]*float64, error) {
	folders := []Folder{Folder(v.ID)}
	if best := v.BestTrials(); best != nil {
		folders = nil
		for _, t := range v.Trials {
			if t.hasResult() && slices.Contains(best, t.Trial) {
				folders = append(folders, Folder(plan.TrialID(v.ID, t.Trial)))
			}
		}
	}

	values := map[string][]float64{}
	means := map[string]*float64{}
	for _, folder := range folders {
		last, err := folder.lastValues(ctx, s, names)
		if err != nil {
			return nil, err
		}
		for name, value := range last {
			if value == nil {
				means[name] = nil
			} else {
				values[name] = append(values[name], *value)
			}
		}
	}
	for name, all := range values {
		if _, hasDiverged := means[name]; !hasDiverged {
			mean, _ := metrics.Spread(all)
			means[name] = &mean
		}
	}
	return means, nil
}

func (f Folder) lastValues(ctx context.Context, s store.Store, names []string) (map[string]*float64, error) {
	journals, err := f.MetricsFolders(ctx, s)
	if err != nil {
		return nil, err
	}
	browser := metrics.NewBrowser(s)
	if _, err := browser.Update(ctx, journals); err != nil {
		return nil, err
	}
	return browser.Last(ctx, names)
}
