package run

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

func ofRank(rank int, g StackGroup) StackGroup {
	g.Members = []StackMember{{Process: plan.Process{Role: "main", Index: rank}, Rank: &rank}}
	return g
}

func TestOddStacksComeFirstAndAreNamed(t *testing.T) {
	var groups []StackGroup
	for rank := range 8 {
		g := StackGroup{Text: "reducing", Wait: "in all_reduce", Place: "train.py:88"}
		if rank == 0 {
			g.Text += " with another thread"
		}
		if rank == 3 {
			g = StackGroup{Text: "reading", Place: "data.py:41"}
		}
		groups = append(groups, ofRank(rank, g))
	}
	groups = append(groups, ofRank(0, StackGroup{Text: "tee", Place: "tee", Part: PartHelper}))

	stacks := GroupStacks(groups)
	var headings []string
	for _, g := range stacks.Groups {
		headings = append(headings, g.Heading())
	}
	testenv.Equal(t, "the groups", strings.Join(headings, " | "),
		"main/3 (rank 3) | main/0 (rank 0) | main/1-2,4-7 (ranks 1-2,4-7), 6 processes | helping main/0 (rank 0)")
	testenv.Equal(t, "the summary", stacks.Summary(), "7 ranks wait in all_reduce at train.py:88; rank 3 is at data.py:41")
}

func TestSummaryNamesAStuckLoaderAndProcessesWithoutRanks(t *testing.T) {
	member := []StackMember{{Process: plan.Process{Role: "main"}}}
	stacks := GroupStacks([]StackGroup{
		{Members: member, Text: "a", Part: PartLoader, Place: "data.py:9"},
		{Members: member, Text: "b", Wait: "for its data loader", Place: "train.py:4"},
	})
	testenv.Equal(t, "the summary", stacks.Summary(), "main/0 waits for its data loader at train.py:4; the data loader of main/0 is at data.py:9")
}

func TestViewShowsAStallUntilThereIsProgress(t *testing.T) {
	noted := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	stalled := Attempt{{Kind: Stalled, Time: noted, Quiet: 10 * time.Second, Text: "rank 0 is at a.py:1"}}
	messageAt := func(attempt Attempt, now time.Time) string {
		v := View{Summary: Summary{State: Running}}
		v.addStall(attempt, now)
		return v.Message
	}
	testenv.Equal(t, "the message", messageAt(stalled, noted.Add(40*time.Minute)), "no progress for 40m")
	testenv.Equal(t, "the message", messageAt(stalled, noted.Add(-time.Hour)), "no progress for 10s")
	testenv.Equal(t, "the message", messageAt(append(stalled, Event{Kind: Progressed}), noted), "")
}

func TestLeanerRequestLeavesRoom(t *testing.T) {
	asked := Asked{Memory: 64 * units.GB, CPUs: 16, GPUs: 4}
	idle := Usage{Memory: 5 * units.GB, CPUs: 2.1, GPUCapacity: 80 * units.GB, UnusedGPUs: 3}
	testenv.Equal(t, "the advice", fmt.Sprint(RoleView{Asked: asked, Peak: &idle}.Leaner()), "[memory: 7GB cpus: 3 accelerators: 1]")

	busy := Usage{Memory: 30 * units.GB, CPUs: 7, GPUCapacity: 80 * units.GB}
	testenv.Equal(t, "the advice", fmt.Sprint(RoleView{Asked: asked, Peak: &busy}.Leaner()), "[]")
	testenv.Equal(t, "the advice", fmt.Sprint(RoleView{Peak: &idle}.Leaner()), "[]")
}

func TestLeanerRequestKeepsTheGPUThatTheJobNeeds(t *testing.T) {
	for want, peak := range map[string]Usage{
		`[accelerators: "A100:3"]`: {UnusedGPUs: 1, GPUMemory: 30 * units.GB},
		`[accelerators: "A100:1"]`: {UnusedGPUs: 4, GPUMemory: 30 * units.GB},
		`[accelerators: 0]`:        {UnusedGPUs: 4, GPUMemory: 4 << 20},
		`[]`:                       {},
	} {
		role := RoleView{Asked: Asked{GPUs: 4, GPUType: "A100"}, Peak: &peak}
		testenv.Equal(t, "the advice", fmt.Sprint(role.Leaner()), want)
	}
}
