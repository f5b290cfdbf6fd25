package jobfile

import (
	"slices"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
)

// readSettings reads sweep.trials. It returns the parameters that any of them sets, and a row of values for each.
func readSettings(n yamlfile.Node) (params []plan.Param, rows [][]string) {
	if n.IsScalar() {
		n.Fail("this lists settings, such as [{model: small}, {model: large}]", `for a number of trials, did you mean "max_trials"?`)
		return nil, nil
	}
	items := n.Items()
	if len(items) > maxTrials {
		n.Fail("this lists more than 10,000 trials", "split it into several sweeps")
		return nil, nil
	}

	settings := make([]map[string]string, len(items))
	for i, item := range items {
		settings[i] = map[string]string{}
		for name, value := range item.Pairs() {
			settings[i][name] = value.Text()
			if !slices.ContainsFunc(params, func(p plan.Param) bool { return p.Name == name }) {
				checkParamName(name, value, params)
				params = append(params, plan.Param{Name: name})
			}
		}
	}

	listed := map[string]bool{}
	for i, setting := range settings {
		row := rowOf(setting, params)
		if listed[text.Quote(row...)] {
			items[i].Fail("this setting is listed twice", "to repeat it, add `params: {seed: [0, 1]}`")
		}
		listed[text.Quote(row...)] = true
		rows = append(rows, row)
	}
	return plan.ParamsWithValues(params, rows), rows
}

func rowOf(setting map[string]string, params []plan.Param) []string {
	row := make([]string, len(params))
	for i, p := range params {
		value, isSet := setting[p.Name]
		if !isSet {
			value = plan.Unset
		}
		row[i] = value
	}
	return row
}

// addSettings puts listed settings before the sweep's other parameters, with which they are crossed.
func addSettings(n yamlfile.Node, s *plan.Sweep, params []plan.Param, rows [][]string) {
	for _, p := range params {
		if slices.ContainsFunc(s.Params, func(other plan.Param) bool { return other.Variable() == p.Variable() }) {
			n.Fail(p.Name+" is both in `trials` and in `params`", "keep it in one of them")
		}
	}
	if len(params) > 0 {
		s.Params = append(params, s.Params...)
		s.Settings = rows
	}
}
