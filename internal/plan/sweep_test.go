package plan

import "testing"

func TestTrialsAtOnceAreBoundedByTheirFiles(t *testing.T) {
	for files, want := range map[int]int{100: 50, 19_000: 10, 500_000: 1} {
		p := Plan{Target: Target{Traits: Traits{QueuesTrials: true}}, Sweep: &Sweep{Trials: 50}, Snapshot: Snapshot{Files: files}}
		if got := p.Workers(); got != want {
			t.Errorf("with %d files, %d run at once, want %d", files, got, want)
		}
	}
}
