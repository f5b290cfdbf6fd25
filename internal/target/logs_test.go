//go:build unix

package target_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/target"
)

// startActors starts a run that has a learner and two actors, each of which prints two lines in each of two attempts.
func (w *world) startActors() {
	sub := w.submission(id)
	sub.Plan.Roles = []plan.Role{
		{Name: "learner", Nodes: 1, ProcsPerNode: 1, Command: plan.Command{Script: "learn"}},
		{Name: "actor", Nodes: 1, ProcsPerNode: 2, Command: plan.Command{Script: "act"}},
	}
	w.submit(sub)
	for attempt := 1; attempt <= 2; attempt++ {
		w.fake.Start(w.t, id)
		for _, proc := range sub.Plan.Processes() {
			name := fmt.Sprintf("%c%d.%d", proc.Role[0], proc.Index, attempt)
			w.fake.PrintAs(w.t, id, proc, name+"a\n"+name+"b\n")
		}
	}
}

func (w *world) logs(q target.LogQuery) (string, error) {
	updates, err := collect(w.ctx, w.site, target.Query{Runs: []string{id}, Logs: &q})
	var output strings.Builder
	for _, update := range updates {
		if update.Chunk != nil {
			output.Write(update.Chunk.Data)
		}
	}
	return output.String(), err
}

func TestLogQueryPicksItsLines(t *testing.T) {
	onEach(t, []string{onHost, onCloud}, func(w *world) {
		w.startActors()
		for want, q := range map[string]target.LogQuery{
			"l0.1a l0.1b l0.2a l0.2b": {Role: "learner"},
			"a0.1a a0.1b a1.1a a1.1b": {Role: "actor", Attempt: 1},
			"a1.2a a1.2b":             {Index: new(1), Attempt: 2},
			"l0.2b a0.2b a1.2b":       {Tail: new(1)},
			"l0.1b l0.2a l0.2b":       {Role: "learner", Tail: new(3)},
			"l0.2b":                   {Role: "learner", Cursor: map[string]int64{"1/learner/0": 12, "2/learner/0": 6}},
		} {
			output, err := w.logs(q)
			w.must(err)
			w.equal("the lines", strings.Fields(output), strings.Fields(want))
		}
		w.equal("queries", w.countCalls("Status"), 0)
	})
}

func TestLogThatDoesNotExistIsRefusedWithThoseThatDo(t *testing.T) {
	inBubble(t, onCloud, func(w *world) {
		w.startActors()
		for wantFix, q := range map[string]target.LogQuery{
			"actor/0 to actor/1":    {Role: "critic"},
			"it has had 2 attempts": {Attempt: 3},
		} {
			_, err := w.logs(q)
			w.wantProblem(err, problem.NoSuchLog)
			w.contains("the fix", problem.First(err).Fix, wantFix)
		}
	})
}

func TestChattyProcessDoesNotHideTheOthers(t *testing.T) {
	inBubble(t, onCloud, func(w *world) {
		sub := w.submission(id)
		sub.Plan.Roles[0].ProcsPerNode = 40 // This is more than are read at once.
		w.submit(sub)
		w.fake.Start(w.t, id)
		const flood = 5 << 20
		w.fake.Print(w.t, id, strings.Repeat("x", flood))
		w.fake.PrintAs(w.t, id, plan.Process{Role: "main", Index: 39}, "quiet\n")

		var floodRead int64
		query := target.Query{Runs: []string{id}, Follow: true, Logs: &target.LogQuery{}}
		for update, err := range w.site.Watch(w.ctx, query) {
			w.must(err)
			if update.Chunk == nil {
				continue
			}
			if update.Chunk.Process.Index == 39 {
				w.equal("the label's width", update.Chunk.LabelWidth, len("main/39"))
				break
			}
			floodRead = update.Chunk.End
		}
		w.equal("the flood's first turn", floodRead, int64(4<<20))

		output, err := w.logs(target.LogQuery{Index: new(0)})
		w.must(err)
		w.equal("the whole log's length", len(output), flood)
	})
}

func TestBuildsOutputComesFirstAndIsMarked(t *testing.T) {
	inBubble(t, onHost, func(w *world) {
		p := w.stageBuild()
		w.must(w.site.RunAgent(w.ctx, p))
		w.fake.PrintAs(w.t, id, plan.Builder, "installing\n")
		w.fake.Start(w.t, id)
		w.fake.Print(w.t, id, "training\n")

		var got []string
		for _, update := range w.watch(target.Query{Runs: []string{id}, Logs: &target.LogQuery{}}) {
			if c := update.Chunk; c != nil {
				got = append(got, fmt.Sprintf("%s %v %s", c.Source(), c.IsBuild, c.Data))
			}
		}
		w.equal("the chunks", got, []string{"0/build/0 true installing\n", "1/main/0 false training\n"})
	})
}

func TestExamineFindsTheCauseInItsProcessLog(t *testing.T) {
	inBubble(t, onCloud, func(w *world) {
		w.startActors()
		cause := plan.Process{Role: "actor", Index: 1}
		w.fake.PrintAs(w.t, id, cause, "ModuleNotFoundError: No module named 'gym'\n")
		w.fake.Finish(w.t, id, 1)

		view := w.look()
		for _, named := range []*plan.Process{nil, &cause} {
			view.Cause = named
			findings, err := w.site.Examine(w.ctx, target.ExamineRequest{View: view})
			w.must(err)
			encoded, err := json.Marshal(findings)
			w.must(err)
			w.contains("the findings", string(encoded), "No module named 'gym'")
			w.contains("the findings", string(encoded), "actor/1")
		}
	})
}
