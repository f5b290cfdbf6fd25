package plan

import (
	"slices"
	"strings"
)

// An Earlier is a run that another builds on: by --after, by --from or by a run: input.
type Earlier struct {
	// Run is its id, or a sweep's id and BestSuffix. Until the check, it is what the user typed.
	Run  string `json:"run"`
	Name string `json:"name,omitempty"`
	// Target names its target, if that is not the later run's.
	Target string `json:"target,omitempty"`
	// HadEnded is set if it had ended when the later run was checked.
	HadEnded bool `json:"had_ended,omitempty"`
	// AnyEnd is set if it need not have succeeded.
	AnyEnd bool `json:"any_end,omitempty"`
}

// BestSuffix follows a sweep's name, and stands for its best trial.
const BestSuffix = ".best"

// ID returns the id of the run or trial whose end counts. For a best trial, that is its sweep.
func (e Earlier) ID() string { return strings.TrimSuffix(e.Run, BestSuffix) }

// IsBest reports whether a sweep's best trial is meant.
func (e Earlier) IsBest() bool { return strings.HasSuffix(e.Run, BestSuffix) }

// IsElsewhere reports whether it is on another target than the later run.
func (e Earlier) IsElsewhere() bool { return e.Target != "" }

// String gives, for example, "run 1t6qtcwern5m (prep) on cedar".
func (e Earlier) String() string {
	description := "run " + e.ID() + " (" + e.Name + ")"
	if e.IsElsewhere() {
		description += " on " + e.Target
	}
	return description
}

// Waits reports whether the run is queued only after its submit, once other runs have ended.
// A trial does not wait, since its sweep has.
func (p *Plan) Waits() bool {
	return !p.IsTrial() && slices.ContainsFunc(p.After, func(e Earlier) bool { return !e.HadEnded })
}

// InputsFrom lists the inputs, of any role, that are files of an earlier run.
func (p *Plan) InputsFrom(e Earlier) []Input {
	var inputs []Input
	for _, role := range p.Roles {
		for _, in := range role.Inputs {
			if in.Run == e.Run && !slices.Contains(inputs, in) {
				inputs = append(inputs, in)
			}
		}
	}
	return inputs
}

// UsesFilesOf reports whether the run needs more of an earlier one than its end.
func (p *Plan) UsesFilesOf(e Earlier) bool { return p.From == e.Run || len(p.InputsFrom(e)) > 0 }

// HasHost reports whether a target has a machine that lasts, on which an agent can stay.
func (t Traits) HasHost() bool { return t.IsLocal || t.LoginShell }
