package importer

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

var arrayPart = text.Pattern(`^(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?$`)

// readArray makes a sweep with a trial for each index.
func (b *batch) readArray() {
	array := b.options.get("array")
	if array == nil {
		return
	}
	given, parallel, _ := strings.Cut(array.text(), "%")
	indexes, whyNot := parseIndexes(given)
	if whyNot != "" {
		array.drop(whyNot)
		return
	}
	first, last := indexes[0], indexes[len(indexes)-1]
	b.job.at("sweep").set("parallel", parallel)
	b.job.at("sweep").set("args", "none")
	params := b.job.at("sweep").at("params")
	isRange := len(indexes) > 2 && last-first == len(indexes)-1
	if isRange {
		params.at("task").set("min", strconv.Itoa(first))
		params.at("task").set("max", strconv.Itoa(last))
		params.at("task").set("type", "int")
	} else {
		var values []string
		for _, index := range indexes {
			values = append(values, strconv.Itoa(index))
		}
		params.set("task", values)
	}
	// On Slurm the sweep is an array too, whose own numbers would otherwise show through.
	b.exports = append(b.exports,
		"SLURM_ARRAY_TASK_ID=$SORTIE_PARAM_TASK",
		fmt.Sprint("SLURM_ARRAY_TASK_MIN=", first),
		fmt.Sprint("SLURM_ARRAY_TASK_MAX=", last),
		fmt.Sprint("SLURM_ARRAY_TASK_COUNT=", len(indexes)),
		fmt.Sprint("SLURM_ARRAY_TASK_STEP=", stepOf(indexes)))
	b.note("each index of the array works in its own copy of the project; what they share needs a full path")
}

// stepOf returns the distance between evenly spaced indexes, and otherwise 1.
func stepOf(indexes []int) int {
	if len(indexes) < 2 {
		return 1
	}
	step := indexes[1] - indexes[0]
	for i, index := range indexes {
		if index != indexes[0]+i*step {
			return 1
		}
	}
	return step
}

// parseIndexes returns, in order, the indexes of a list such as 1,3-9:2, or says why it cannot.
func parseIndexes(given string) (indexes []int, whyNot string) {
	const notIndexes = "this is not a list of indexes"
	for part := range strings.SplitSeq(strings.Trim(given, "[]"), ",") {
		m := arrayPart().FindStringSubmatch(part)
		if m == nil {
			return nil, notIndexes
		}
		from := atoi(m[1])
		to := atoi(cmp.Or(m[2], m[1]))
		step := atoi(cmp.Or(m[3], "1"))
		if to < from {
			return nil, notIndexes
		}
		for i := from; i <= to; i += step {
			indexes = append(indexes, i)
			if len(indexes) > 10_000 {
				return nil, "a sweep has at most 10,000 trials"
			}
		}
	}
	return sortedSet(indexes), ""
}
