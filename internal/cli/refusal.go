package cli

import (
	"encoding/json"
	"slices"

	"github.com/sortie/sortie/internal/lib/problem"
)

// A refusal is the JSON of a command that has failed, a public format.
type refusal struct {
	Problems problem.List `json:"problems"`
}

// printRefusalIfJSON gives a script the problems that ended a command, unless the command has printed its result.
// It takes one line, so that it can also follow the lines of `logs --json`.
func (c *console) printRefusalIfJSON(problems problem.List) {
	if !c.wantsJSON || c.hasPrintedJSON {
		return
	}
	encoder := json.NewEncoder(c.stdout)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(refusal{Problems: problems}) // They are on stderr too, and the exit code says that it failed.
}

// asksForJSON looks for --json in a command line whose parsing may have stopped short of it.
func asksForJSON(args []string) bool {
	if dash := slices.Index(args, "--"); dash >= 0 {
		args = args[:dash]
	}
	return slices.Contains(args, "--json")
}
