package client

import (
	"fmt"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func TestWhichTrialsCountAsFailed(t *testing.T) {
	view := run.View{
		Sweep: &plan.Sweep{Trials: 5, Params: []plan.Param{{Name: "x", Values: []string{"a", "b", "c", "d", "e"}}}},
		Trials: []run.TrialView{
			{Trial: 2, State: run.Succeeded},
			{Trial: 4, State: run.Lost, Params: map[string]run.Value{"x": "d"}},
			{Trial: 1, State: run.Failed},
			{Trial: 3, State: run.Cancelled},
		},
	}
	for _, c := range []struct {
		method string
		state  run.State
		want   string
	}{
		{plan.Grid, run.Failed, `["1" "4" "5"] [["\x00"] ["d"] ["e"]]`},
		{plan.Grid, run.Running, `["1" "4"] [["\x00"] ["d"]]`},
		{plan.Random, run.Failed, `["1" "4"] [["\x00"] ["d"]]`},
	} {
		view.Sweep.Method = c.method
		view.State = c.state
		numbers, values := trialsToRerun(view)
		testenv.Equal(t, fmt.Sprint(c.method, " ", c.state), fmt.Sprintf("%q %q", numbers, values), c.want)
	}
}
