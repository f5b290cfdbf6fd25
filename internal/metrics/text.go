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

	"github.com/sortie/sortie/internal/text"
)

// wholeLines calls each for the lines that have ended, and returns their length.
func wholeLines(data []byte, each func(line string)) (used int) {
	used = bytes.LastIndexByte(data, '\n') + 1
	for line := range bytes.Lines(data[:used]) {
		if text := strings.TrimSpace(strings.TrimPrefix(string(line), "\ufeff")); text != "" {
			each(text)
		}
	}
	return used
}

// Python writes these into JSON, which has no such words.
var bareWord = text.Pattern(`([:\[,]\s*)(NaN|-?Infinity)\b`)

func unmarshal(text string, into any) error {
	if err := json.Unmarshal([]byte(text), into); err == nil {
		return nil
	}
	return json.Unmarshal([]byte(bareWord().ReplaceAllString(text, `$1"$2"`)), into)
}

func numberOf(value any) (float64, bool) {
	if text, ok := value.(string); ok {
		number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		return number, err == nil
	}
	number, ok := value.(float64)
	return number, ok
}

func (s *sheaf) stepOf(value any) int64 {
	if number, ok := numberOf(value); ok && math.Abs(number) < 1<<62 {
		if number != math.Trunc(number) {
			s.skip("the fraction of a step, which must be a whole number")
		}
		return int64(number)
	}
	return noStep
}

// jsonLines is $SORTIE_METRICS.
type jsonLines struct{}

func (jsonLines) parse(data []byte, into *sheaf) (used int) {
	return wholeLines(data, func(line string) {
		var row map[string]any
		if unmarshal(line, &row) != nil {
			into.skip("a line that is not a JSON object")
		}
		step := into.stepOf(row["step"])
		delete(row, "step")
		addAll(into, "", step, row)
	})
}

func addAll(into *sheaf, prefix string, step int64, row map[string]any) {
	for _, name := range slices.Sorted(maps.Keys(row)) {
		if nested, ok := row[name].(map[string]any); ok {
			addAll(into, prefix+name+"/", step, nested)
		} else if number, ok := numberOf(row[name]); ok {
			into.add(prefix+name, step, number)
		}
	}
}

// A table is the CSV of Keras, whose first column is the epoch, or Lightning's metrics.csv. Any other gives nothing.
type table struct {
	isLightning bool
	comma       rune
	columns     []string
	// step is the column of steps, or -1 in a file that is no log.
	step int
}

func (t *table) split(line string) ([]string, error) {
	r := csv.NewReader(strings.NewReader(line))
	r.Comma = t.comma
	return r.Read()
}

func (t *table) parse(data []byte, into *sheaf) (used int) {
	return wholeLines(data, func(line string) {
		if t.comma == 0 {
			t.readHeader(line)
			return
		}
		cells, err := t.split(line)
		if t.step < 0 || slices.Equal(cells, t.columns) { // a logger that appends may repeat its header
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
			if number, ok := numberOf(cell); ok && i != t.step && t.columns[i] != "" {
				into.add(t.columns[i], step, number)
			}
		}
	})
}

func (t *table) readHeader(line string) {
	t.comma, t.step = ',', -1
	if at := strings.IndexAny(line, ",;\t"); at >= 0 {
		t.comma = rune(line[at])
	}
	t.columns, _ = t.split(line)
	if len(t.columns) > 1 && t.columns[0] == "epoch" {
		t.step = 0
	}
	if at := slices.Index(t.columns, "step"); at >= 0 && (t.isLightning || t.step == 0) {
		t.step = at
	}
}

// tfruns is the R package's tfruns.d/metrics.json: a list for each metric, with an item for each epoch. It is rewritten whole.
type tfruns struct{}

func (tfruns) parse(data []byte, into *sheaf) (used int) {
	var lists map[string]any
	if unmarshal(strings.TrimPrefix(string(data), "\ufeff"), &lists) != nil {
		return 0
	}
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		list, isList := lists[name].([]any)
		if !isList {
			list = []any{lists[name]}
		}
		for i, item := range list {
			if number, ok := numberOf(item); ok {
				into.add(name, int64(i+1), number)
			}
		}
	}
	return len(data)
}
