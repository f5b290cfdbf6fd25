package importer

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/plan"
)

// readTuning makes a sweep of AI Platform's hyperparameters. It spells out the service's defaults, which are not sortie's.
func (c *conversion) readTuning(tuning *value) {
	if tuning == nil {
		return
	}
	sweep, algorithm := c.job.at("sweep"), tuning.get("algorithm")
	method := map[string]string{"GRID_SEARCH": plan.Grid, "RANDOM_SEARCH": plan.Random, "ALGORITHM_UNSPECIFIED": plan.Bayes, "": plan.Bayes}[strings.ToUpper(algorithm.text())]
	if method == "" {
		algorithm.drop("there is no such algorithm, so the sweep is Bayesian")
	}
	sweep.set("method", cmp.Or(method, plan.Bayes))
	sweep.set("metric", cmp.Or(tuning.get("hyperparameterMetricTag").text(), "training/hptuning/metric"))
	sweep.set("goal", strings.ToLower(cmp.Or(strings.TrimPrefix(tuning.get("goal").text(), "GOAL_TYPE_UNSPECIFIED"), "maximize")))
	sweep.set("max_trials", max(1, tuning.get("maxTrials").count(1)))
	sweep.set("parallel", max(1, tuning.get("maxParallelTrials").count(1)))
	sweep.set("early_stop", tuning.get("enableTrialEarlyStopping").isTrue())
	tuning.get("maxFailedTrials").drop("a failed trial never stops the others")
	for _, param := range tuning.get("params").items() {
		readParam(sweep.at("params"), param)
	}
	c.note("the script must report the sweep's metric in TensorBoard files or in $SORTIE_METRICS")
}

func readParam(params *mapping, param *value) {
	name, kind := param.get("parameterName").text(), strings.ToUpper(param.get("type").text())
	scale := param.get("scaleType")
	scaleType := strings.ToUpper(scale.text())
	if params.find(name) != nil {
		param.drop("an earlier parameter has its name")
		return
	}
	var values []string
	for _, item := range cmp.Or(param.get("categoricalValues"), param.get("discreteValues")).items() {
		if strings.Contains(item.scalar, "${") {
			item.text()
		}
		values = append(values, item.literal())
	}
	if values != nil {
		params.set(name, values)
		return
	}
	if param.get("maxValue") == nil {
		param.drop("it has no values")
		return
	}
	low, high := cmp.Or(param.get("minValue").text(), "0"), param.get("maxValue").text() // the API's JSON leaves a zero out
	from, lowErr := strconv.ParseFloat(low, 64)
	if to, err := strconv.ParseFloat(high, 64); cmp.Or(lowErr, err) == nil && from == to { // a way to pass a flag
		if kind == "INTEGER" {
			low = strconv.FormatFloat(from, 'f', -1, 64)
		}
		params.set(name, low)
		return
	}
	span := params.at(name)
	span.set("min", low)
	span.set("max", high)
	if kind == "INTEGER" {
		span.set("type", "int")
	}
	switch {
	case scaleType == "UNIT_LOG_SCALE" && from > 0:
		span.set("scale", "log")
	case scaleType != "" && scaleType != "NONE" && scaleType != "UNIT_LINEAR_SCALE":
		scale.drop("sortie has no such scale for this range, so it is linear")
	}
}
