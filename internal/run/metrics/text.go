package metrics

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

// wholeLines calls each for the lines that have ended, and returns their length.
func wholeLines(data []byte, each func(line string)) (used int) {
	used = bytes.LastIndexByte(data, '\n') + 1
	for line := range bytes.Lines(data[:used]) {
		// A tab at either end is an empty cell.
		if decoded := strings.Trim(text.Decode(line), " \n"); strings.TrimSpace(decoded) != "" {
			each(decoded)
		}
	}
	return used
}

// bareWord matches what Python, R and printf write into JSON, which has no such words. It matches strings too, so as to pass over them.
var bareWord = text.Pattern(`"(?:[^"\\]|\\.)*"|(?i:[+-]?\b(?:nan|inf|infinity|na|none)\b)`)

// unmarshal reads JSON, and takes bare words such as NaN for strings.
func unmarshal(source string, into any) error {
	if err := json.Unmarshal([]byte(source), into); err == nil {
		return nil
	}
	quoted := bareWord().ReplaceAllStringFunc(source, func(word string) string {
		if word[0] == '"' {
			return word
		}
		return `"` + word + `"`
	})
	return json.Unmarshal([]byte(quoted), into)
}

// numberOf returns the number that a JSON value or a cell holds.
func numberOf(value any) (float64, bool) {
	written, isString := value.(string)
	if !isString {
		number, ok := value.(float64)
		return number, ok
	}
	written = strings.TrimSpace(written)
	if strings.EqualFold(written, "-nan") { // as C's printf writes it
		return math.NaN(), true
	}
	number, err := strconv.ParseFloat(written, 64)
	return number, err == nil
}

// addValue adds what a row has under a name. What is no number is a missing value if it says so,
// or if that name has had numbers. Otherwise it is text, and no metric.
func (c *collector) addValue(name string, step int64, value any) {
	if number, ok := numberOf(value); ok {
		c.add(name, step, number)
	} else if value == nil || value == "NA" || c.gaps[name] != nil {
		c.addMissing(name, step)
	}
}

// stepOf returns the step that a JSON value or a cell holds, or noStep.
func (c *collector) stepOf(value any) int64 {
	number, ok := numberOf(value)
	fitsInteger := math.Abs(number) < 1<<62
	if !ok || !fitsInteger {
		return noStep
	}
	if number != math.Trunc(number) {
		c.skip("the fraction of a step, which must be a whole number")
	}
	return int64(number)
}

// jsonLines parses $SORTIE_METRICS, which has a JSON object on each line.
type jsonLines struct{}

func (jsonLines) parse(data []byte, into *collector) (used int) {
	return wholeLines(data, func(line string) {
		var row map[string]any
		if err := unmarshal(line, &row); err != nil {
			into.skip("a line that is not a JSON object")
		}
		step := into.stepOf(row["step"])
		delete(row, "step")
		addAll(into, "", step, row)
	})
}

// addAll adds the values of a JSON object. Those of a nested one get names such as train/loss.
func addAll(into *collector, prefix string, step int64, row map[string]any) {
	for _, name := range slices.Sorted(maps.Keys(row)) {
		if nested, ok := row[name].(map[string]any); ok {
			addAll(into, prefix+name+"/", step, nested)
		} else {
			into.addValue(prefix+name, step, row[name])
		}
	}
}

// A table is the CSV of Keras, whose first column is the epoch, or Lightning's metrics.csv. Any other gives nothing.
type table struct {
	isLightning bool
	// comma separates the cells. It is 0 until the header has been read.
	comma   rune
	columns []string
	// step is the column of steps, or noColumn in a file that is no log.
	step int
}

const noColumn = -1

func (t *table) hasHeader() bool { return t.comma != 0 }

// isNoLog reports whether the header has shown that the file holds no metrics.
func (t *table) isNoLog() bool { return t.step == noColumn }

func (t *table) split(line string) ([]string, error) {
	r := csv.NewReader(strings.NewReader(line))
	r.Comma = t.comma
	r.TrimLeadingSpace = t.comma != '\t'
	cells, err := r.Read()
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return cells, err
}

func (t *table) parse(data []byte, into *collector) (used int) {
	return wholeLines(data, func(line string) {
		if !t.hasHeader() {
			t.readHeader(line)
		} else if !t.isNoLog() {
			t.readRow(line, into)
		}
	})
}

func (t *table) readRow(line string, into *collector) {
	cells, err := t.split(line)
	if slices.Equal(cells, t.columns) { // a logger that appends may repeat its header
		return
	}
	step := int64(noStep)
	if err == nil && len(cells) == len(t.columns) {
		step = into.stepOf(cells[t.step])
	}
	if step == noStep {
		into.skip("a row that does not fit its header")
		return
	}
	for i, cell := range cells {
		if t.comma == ';' { // as R's write.csv2 writes numbers
			cell = strings.Replace(cell, ",", ".", 1)
		}
		// pandas leaves NaN empty. Lightning writes it out, and leaves empty what a step has not logged.
		isUnlogged := cell == "" && t.isLightning
		if i != t.step && t.columns[i] != "" && !isUnlogged {
			into.addValue(t.columns[i], step, cell)
		}
	}
}

func (t *table) readHeader(line string) {
	t.comma = ','
	if at := strings.IndexAny(line, ",;\t"); at >= 0 {
		t.comma = rune(line[at])
	}
	t.columns, _ = t.split(strings.TrimPrefix(line, "#")) // NumPy's savetxt makes its header a comment
	column := func(name string) int {
		return slices.IndexFunc(t.columns, func(header string) bool { return strings.EqualFold(header, name) })
	}
	epoch, step := column("epoch"), column("step")
	// pandas and R put a column of row numbers, which has no name, before all others.
	startsWithEpoch := len(t.columns) > 1 && (epoch == 0 || epoch == 1 && t.columns[0] == "")
	t.isLightning = t.isLightning && step >= 0
	switch {
	case step >= 0 && (t.isLightning || startsWithEpoch):
		t.step = step
	case startsWithEpoch:
		t.step = epoch
	default:
		t.step = noColumn
	}
}

// tfruns is the R package's tfruns.d/metrics.json: a list for each metric, with an item for each epoch. It is rewritten whole.
type tfruns struct{}

func (tfruns) isAlwaysRewritten() {}

func (tfruns) parse(data []byte, into *collector) (used int) {
	var lists map[string]any
	if err := unmarshal(text.Decode(data), &lists); err != nil { // it is being rewritten
		return 0
	}
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		list, isList := lists[name].([]any)
		if !isList {
			list = []any{lists[name]}
		}
		for i, item := range list {
			into.addValue(name, int64(i+1), item)
		}
	}
	return len(data)
}
