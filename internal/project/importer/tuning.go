package importer

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/plan"
)

// readTuning makes a sweep of AI Platform's hyperparameters. It spells out the service's defaults, which are not sortie's.
func (c *conversion) readTuning(tuning *value) {
	if tuning == nil {
		return
	}
	sweep := c.job.at("sweep")
	sweep.set("method", readAlgorithm(tuning.get("algorithm")))
	sweep.set("metric", cmp.Or(tuning.get("hyperparameterMetricTag").text(), "training/hptuning/metric"))
	goal := strings.TrimPrefix(tuning.get("goal").text(), "GOAL_TYPE_UNSPECIFIED")
	sweep.set("goal", strings.ToLower(cmp.Or(goal, "maximize")))
	sweep.set("max_trials", max(1, tuning.get("maxTrials").count(1)))
	sweep.set("parallel", max(1, tuning.get("maxParallelTrials").count(1)))
	sweep.set("early_stop", tuning.get("enableTrialEarlyStopping").isTrue())
	tuning.get("maxFailedTrials").drop("a failed trial never stops the others")
	for _, param := range tuning.get("params").items() {
		readParam(sweep.at("params"), param)
	}
	c.note("the script must report the sweep's metric in TensorBoard files or in $SORTIE_METRICS")
}

// readAlgorithm returns the sweep's method.
func readAlgorithm(algorithm *value) string {
	switch strings.ToUpper(algorithm.text()) {
	case "GRID_SEARCH":
		return plan.Grid
	case "RANDOM_SEARCH":
		return plan.Random
	case "ALGORITHM_UNSPECIFIED", "":
		return plan.Bayes
	}
	algorithm.drop("there is no such algorithm, so the sweep is Bayesian")
	return plan.Bayes
}

// readParam adds a parameter to params: a list of values, a single value or a range.
func readParam(params *mapping, param *value) {
	name := param.get("parameterName").text()
	wholeNumbers := strings.ToUpper(param.get("type").text()) == "INTEGER"
	scale := param.get("scaleType")
	scaleType := strings.ToUpper(scale.text())
	if params.find(name) != nil {
		param.drop("an earlier parameter has its name")
		return
	}
	if values := listedValues(param); values != nil {
		params.set(name, values)
		return
	}
	if param.get("maxValue") == nil {
		param.drop("it has no values")
		return
	}

	low := cmp.Or(param.get("minValue").text(), "0") // the API's JSON leaves a zero out
	high := param.get("maxValue").text()
	from, lowErr := strconv.ParseFloat(low, 64)
	to, highErr := strconv.ParseFloat(high, 64)
	if lowErr == nil && highErr == nil && from == to { // a way to pass a flag
		params.set(name, plainIfWhole(low))
		return
	}
	span := params.at(name)
	span.set("min", low)
	span.set("max", high)
	if wholeNumbers {
		span.set("type", "int")
	}
	switch {
	case scaleType == "UNIT_LOG_SCALE" && from > 0:
		span.set("scale", "log")
	case scaleType != "" && scaleType != "NONE" && scaleType != "UNIT_LINEAR_SCALE":
		scale.drop("sortie has no such scale for this range, so it is linear")
	}
}

// listedValues returns the values of a categorical or discrete parameter, or nil. A bare dollar may be part of one.
func listedValues(param *value) (values []string) {
	categories := param.get("categoricalValues")
	for _, item := range cmp.Or(categories, param.get("discreteValues")).items() {
		if strings.Contains(item.scalar, "${") {
			item.refuseVariables()
		}
		if categories != nil {
			values = append(values, item.literal())
		} else {
			values = append(values, plainIfWhole(item.literal()))
		}
	}
	return values
}

// plainIfWhole writes a whole number such as 20.e9 or 32.0 in digits alone, and leaves any other text.
// The service has only real numbers for such values, and scripts give them to integer flags.
func plainIfWhole(s string) string {
	const largestExact = 1 << 53
	number, err := strconv.ParseFloat(s, 64)
	if err != nil || number != math.Trunc(number) || math.Abs(number) >= largestExact {
		return s
	}
	return strconv.FormatInt(int64(number), 10)
}
