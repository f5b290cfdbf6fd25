package run

import (
	"encoding/json"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// A TrialView is a trial as `trials` shows it. Its JSON is a public format.
type TrialView struct {
	Trial   int              `json:"trial"`
	ID      string           `json:"id"`
	State   State            `json:"state"`
	Params  map[string]Value `json:"params"`
	Value   *float64         `json:"value"`
	Message string           `json:"message,omitempty"`
}

// Best returns the number of a sweep's best trial; 0 if none has a result yet.
func (v View) Best() int {
	if len(v.Trials) == 0 {
		return 0
	}
	best := Trial{Number: v.Trials[0].Trial, State: v.Trials[0].State, Value: v.Trials[0].Value}
	if !best.HasResult() {
		return 0
	}
	return best.Number
}

// A Value is the value of a parameter, as the trial got it. In JSON it is a number if it reads as one.
type Value string

var jsonNumber = text.Pattern(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d{1,2})?$`)

// MarshalJSON implements json.Marshaler.
func (v Value) MarshalJSON() ([]byte, error) {
	if jsonNumber().MatchString(string(v)) {
		return []byte(v), nil
	}
	return json.Marshal(string(v))
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *Value) UnmarshalJSON(data []byte) error {
	if jsonNumber().Match(data) {
		*v = Value(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(v))
}

func (r *Record) trialViews(state State) (views []TrialView) {
	for _, t := range r.Ranked(state) {
		view := TrialView{
			Trial:   t.Number,
			ID:      plan.TrialID(r.Plan.ID, t.Number),
			State:   t.State,
			Params:  map[string]Value{},
			Value:   t.Value,
			Message: t.Message,
		}
		for i, p := range r.Plan.Sweep.Params {
			view.Params[p.Name] = Value(t.Values[i])
		}
		views = append(views, view)
	}
	return views
}
