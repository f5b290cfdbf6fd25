package plan

import "testing"

func TestPeakAccelerators(t *testing.T) {
	newRun := func(id string, gpus int, after ...string) *Plan {
		p := &Plan{ID: id, Roles: []Role{{Nodes: 1, Resources: Resources{GPUs: gpus}}}}
		for _, earlier := range after {
			p.After = append(p.After, Earlier{Run: earlier})
		}
		return p
	}
	sweep := newRun("a", 2)
	sweep.Roles[0].Nodes = 2
	sweep.Sweep = &Sweep{Trials: 9, Parallel: 3}
	slice := &Plan{ID: "a", Roles: []Role{{Nodes: 2, Resources: Resources{TPU: "v5litepod-16"}}}}

	for name, c := range map[string]struct {
		runs []*Plan
		want int
	}{
		"side by side":           {[]*Plan{newRun("a", 2), newRun("b", 3)}, 5},
		"a chain":                {[]*Plan{newRun("a", 2), newRun("b", 8, "a"), newRun("c", 1, "b")}, 8},
		"a fork":                 {[]*Plan{newRun("a", 4), newRun("b", 3, "a"), newRun("c", 3, "a")}, 6},
		"a join":                 {[]*Plan{newRun("a", 4), newRun("b", 4), newRun("c", 4, "a", "b")}, 8},
		"after one that is over": {[]*Plan{newRun("b", 3, "a"), newRun("c", 3)}, 6},
		"a sweep, then its best": {[]*Plan{sweep, newRun("b", 1, "a.best")}, 12},
		"a sweep and its trial":  {[]*Plan{sweep, newRun("b", 1, "a.1")}, 13},
		"TPU chips":              {[]*Plan{slice}, 32},
	} {
		if got := PeakAccelerators(c.runs); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
