package metrics

import (
	"maps"
	"math"
	"path"
	"slices"

	"github.com/sortie/sortie/internal/lib/text"
)

// trainerStateName is the file in which Hugging Face's Trainer keeps all that it has logged. It writes one into
// each checkpoint's folder, and one beside those if the script calls save_state.
const trainerStateName = "trainer_state.json"

var checkpointName = text.Pattern(`^((tmp-)?checkpoint-\d+|last-checkpoint)$`)

// trainingFolder returns the output folder of the training whose state lies in a folder.
func trainingFolder(folder string) string {
	if checkpointName().MatchString(path.Base(folder)) {
		return path.Dir(folder)
	}
	return folder
}

// A trainerState parses trainer_state.json. Each has the whole history, so one parser serves all of an attempt's, and takes each value once.
type trainerState struct {
	taken map[trainerValue]bool
}

type trainerValue struct {
	folder, name string
	step         int64
	bits         uint64
}

func (*trainerState) isAlwaysRewritten() {}

func (t *trainerState) parse(data []byte, into *collector) (used int) {
	var state struct {
		History []map[string]any `json:"log_history"`
	}
	if err := unmarshal(text.Decode(data), &state); err != nil { // It is being written.
		return 0
	}
	for _, row := range state.History {
		step := into.stepOf(row["step"])
		delete(row, "step")
		for _, name := range slices.Sorted(maps.Keys(row)) {
			number, isNumber := numberOf(row[name])
			value := trainerValue{folder: into.folder, name: name, step: step, bits: math.Float64bits(number)}
			if isNumber && !t.taken[value] {
				t.taken[value] = true
				into.add(name, step, number)
			}
		}
	}
	return len(data)
}
