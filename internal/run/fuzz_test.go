package run

import (
	"testing"
	"time"

	"github.com/sortie/sortie/internal/plan"
)

func FuzzEvents(f *testing.F) {
	f.Add(`{"kind":"started"}` + "\n" + `{"kind":"ended","final":true,"outcome":{"reason":"exited"}}` + "\n")
	f.Add(`{"kind":"arrived","node":7}` + "\n" + `{"kind":"usage","node":-1}` + "\n" + `{"kind":"exited"}` + "\n" + `{"kind":"ended","final":true}` + "\n")
	f.Add(`{"kind":"restarted","process":{"role":"other","index":9}}` + "\n{\x00\x00\n" + `{"kind":"usage"}` + "\n" + `{"kind":"st`)
	f.Fuzz(func(t *testing.T, journal string) {
		events, _ := parseEvents([]byte(journal))
		r := &Record{Plan: &plan.Plan{Roles: []plan.Role{{Name: "main", Nodes: 1, ProcsPerNode: 1}}}, Attempts: []Attempt{events}}
		view, _ := Fold(r, Status{Phase: PhaseEnded}, time.Now())
		if !view.State.Final() || view.ExitCode == nil {
			t.Errorf("a run whose job has ended is %s", view.State)
		}
		if view.State == Succeeded && r.Current().Outcome() == nil {
			t.Error("it succeeded without the runner's word")
		}
	})
}
