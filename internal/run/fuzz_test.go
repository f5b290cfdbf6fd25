package run

import (
	"testing"
	"time"
)

func FuzzEvents(f *testing.F) {
	f.Add(`{"kind":"started"}
{"kind":"ended","final":true,"outcome":{"reason":"exited"}}
`)
	f.Add(`{"kind":"arrived","node":7}
{"kind":"usage","node":-1}
{"kind":"exited"}
{"kind":"ended","final":true}
`)
	f.Add(`{"kind":"restarted","process":{"role":"other","index":9}}` + "\n{\x00\x00\n" + `{"kind":"usage"}
{"kind":"st`)
	f.Fuzz(func(t *testing.T, journal string) {
		events, _ := parseEvents([]byte(journal))
		r := &Record{Plan: plainPlan(), Attempts: []Attempt{events}}
		view, _ := Fold(r, Status{Phase: PhaseEnded}, time.Now())
		if !view.State.Final() || view.ExitCode == nil {
			t.Errorf("a run whose job has ended is %s", view.State)
		}
		if view.State == Succeeded && r.Current().Outcome() == nil {
			t.Error("it succeeded without the runner's word")
		}
	})
}
