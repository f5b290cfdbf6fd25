package run

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return epoch.Add(time.Duration(n) * time.Minute) }

// rows gives a timeline as lines of attempt, name, detail and minutes.
func rows(v View) string {
	var lines []string
	for _, s := range v.Timeline {
		line := fmt.Sprintf("%d %s (%s) %d-", s.Attempt, s.Name, s.Detail, s.Started.Minute())
		if s.Ended != nil {
			line += strconv.Itoa(s.Ended.Minute())
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func TestTimelineOfTwoAttempts(t *testing.T) {
	limit := Imposed(ReasonTimeLimit, "out of time")
	r := &Record{Plan: plainPlan(), Intent: &Intent{minute(1)}, Receipt: &Receipt{Native: "7;east"}, Waited: "Priority"}
	r.Plan.Resume = &plan.Resume{}
	r.Attempts = []Attempt{{
		{Kind: Started, Time: minute(2)},
		{Kind: Stepped, Text: StepUnpack, Time: minute(2)},
		{Kind: Stepped, Text: "of another node", Node: 1, Time: minute(3)},
		{Kind: Stepped, Text: StepRun, Time: minute(4)},
		{Kind: Noted, Text: "slow disk"},
		{Kind: Ended, Outcome: &limit, Time: minute(5)},
	}}
	const first = "1 submitted () 1-1\n1 queued (Priority) 1-2\n1 unpack () 2-4\n1 run () 4-5\n1 ended (out of time) 5-5\n"

	v, _ := Fold(r, Status{Phase: PhaseQueued, Requeues: 1, Detail: "Resources"}, minute(6))
	testenv.Equal(t, "while it is queued again", rows(v), first+"2 queued (Resources) 5-")

	r.Attempts = append(r.Attempts, Attempt{
		{Kind: Waiting, Text: "it needs 1 GPU"},
		{Kind: Started, Time: minute(7)},
		{Kind: Stepped, Text: StepRun, Time: minute(7)},
		{Kind: Ended, Outcome: &Outcome{Reason: ReasonExited}, Final: true, Time: minute(8)},
	})
	v, _ = Fold(r, Status{Phase: PhaseEnded}, minute(9))
	testenv.Equal(t, "at its end", rows(v), first+"2 queued (it needs 1 GPU) 5-7\n2 run () 7-8")
	testenv.Equal(t, "its start", *v.Started, minute(2))
	testenv.Equal(t, "its end", *v.Ended, minute(8))
	testenv.Equal(t, "its job", v.NativeID, "7")
	testenv.Equal(t, "its warnings", fmt.Sprint(v.Warnings), "[slow disk]")
	testenv.Equal(t, "whether it has run", v.HasReached(StepRun), true)
	testenv.Equal(t, "whether an earlier attempt's step counts", v.HasReached(StepUnpack), false)
}

func TestTimelineOfARunThatIsBuiltAhead(t *testing.T) {
	r := &Record{Plan: plainPlan()}
	r.Plan.Created = minute(1)
	r.Plan.Roles[0].Environment.Conda = "environment.yml"
	v, _ := Fold(r, Status{}, minute(2))
	testenv.Equal(t, "while it is built", rows(v), "1 submitted () 1-1\n1 prepare () 1-")

	r.Receipt = &Receipt{Native: "7", Time: minute(3)}
	v, _ = Fold(r, Status{Phase: PhaseQueued}, minute(4))
	testenv.Equal(t, "once it is queued", rows(v), "1 submitted () 1-1\n1 prepare () 1-3\n1 queued () 3-")
}

func TestRolesCountTheirProcessesAndPeaks(t *testing.T) {
	r := &Record{Plan: plainPlan(), Receipt: &Receipt{Native: "7"}}
	r.Plan.Roles[0].Nodes = 2
	r.Plan.Roles[0].ProcsPerNode = 2
	r.Attempts = []Attempt{{
		{Kind: Started},
		{Kind: Arrived, Text: "c1"},
		{Kind: Arrived, Text: "c1", Node: 1},
		{Kind: Arrived, Text: "not of this run", Node: 2},
		{Kind: Stepped, Text: StepRun},
		{Kind: Stepped, Text: StepRun, Node: 1},
		{Kind: Used, Usage: &Usage{Memory: 5, CPUs: 1}},
		{Kind: Used, Usage: &Usage{Memory: 3, CPUs: 2, GPUBusy: 80}, Node: 1},
		{Kind: Restarted},
		{Kind: Exited},
		{Kind: Exited, Code: 1},
		{Kind: Stopped, Code: 143},
	}}
	counts := func(v RoleView) [5]int { return [5]int{v.Running, v.Succeeded, v.Failed, v.Stopped, v.Restarts} }

	v, _ := Fold(r, Status{Phase: PhaseRunning}, epoch)
	role := v.Roles[0]
	testenv.Equal(t, "while it runs", counts(role), [5]int{1, 1, 1, 1, 1})
	testenv.Equal(t, "arrivals and hosts", fmt.Sprint(role.Arrived, role.Hosts), "2 [c1]")
	testenv.Equal(t, "the peak", *role.Peak, Usage{Memory: 5, CPUs: 2, GPUBusy: 80})

	v, _ = Fold(r, Status{Phase: PhaseEnded}, epoch)
	testenv.Equal(t, "once its job is gone", counts(v.Roles[0]), [5]int{0, 1, 1, 2, 1})
}

func TestADeadRunnerOfFormatOneHasItsFilesNamed(t *testing.T) {
	r := &Record{Plan: plainPlan(), Receipt: &Receipt{Native: "7"}}
	r.Attempts = []Attempt{{
		{Kind: Started},
		{Kind: Arrived, Text: "c1"},
		{Kind: Exited, Text: "/tmp/job"},
		{Kind: Stopped, Text: "/tmp/job"},
	}}
	v, _ := Fold(r, Status{Phase: PhaseRunning}, epoch)
	testenv.Equal(t, "warnings while it runs", len(v.Warnings), 0)
	v, _ = Fold(r, Status{Phase: PhaseEnded}, epoch)
	testenv.Equal(t, "warnings", fmt.Sprint(v.Warnings),
		"[the runner died after a process had finished; anything unsaved is left in /tmp/job on c1]")
}

func TestAReasonThatIsNotKnownYetIsNull(t *testing.T) {
	data, err := json.Marshal([]Reason{"", ReasonTimeLimit})
	testenv.Must(t, err)
	testenv.Equal(t, "the JSON", string(data), `[null,"time-limit"]`)
}
