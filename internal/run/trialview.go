package run

import (
	"cmp"
	"encoding/json"
	"strings"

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

func (t TrialView) hasResult() bool { return Trial{State: t.State, Value: t.Value}.HasResult() }

// Best returns the number of a sweep's best trial; 0 if none has a result yet.
// In a sweep over seeds, that is the best trial of the setting with the best mean.
func (v View) Best() int {
	if len(v.Trials) == 0 || !v.Trials[0].hasResult() {
		return 0
	}
	return v.Trials[0].Trial
}

// DescribeParams gives, for example, "lr=0.1 layers=2", in the sweep's order.
func DescribeParams(sweep *plan.Sweep, params map[string]Value) string {
	var words []string
	for _, param := range sweep.Params {
		if value, isSet := params[param.Name]; isSet {
			words = append(words, param.Name+"="+string(value))
		}
	}
	return cmp.Or(strings.Join(words, " "), "the defaults")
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

func (r *Record) trialViews(state State) []TrialView { return r.viewsOf(r.Ranked(state)) }

func (r *Record) viewsOf(trials []Trial) (views []TrialView) {
	for _, t := range trials {
		view := TrialView{
			Trial:   t.Number,
			ID:      plan.TrialID(r.Plan.ID, t.Number),
			State:   t.State,
			Params:  map[string]Value{},
			Value:   t.Value,
			Message: t.Message,
		}
		for i, p := range r.Plan.Sweep.Params {
			if t.Values[i] != plan.Unset {
				view.Params[p.Name] = Value(t.Values[i])
			}
		}
		views = append(views, view)
	}
	return views
}
