//go:build unix

package target_test

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/target"
)

func TestCappedLogsKeepTheEndOfEachProcess(t *testing.T) {
	onEach(t, []string{onHost, onCloud}, func(w *world) {
		w.startActors()
		const line = len("learner/0 l0.1a\n")
		for want, q := range map[string]target.LogQuery{
			"l0.2b a0.2b a1.2b":       {MaxBytes: int64(3*line + 3)},
			"l0.1b l0.2a l0.2b":       {MaxBytes: int64(3*line + 2), Role: "learner"},
			"l0.1a l0.1b l0.2a l0.2b": {MaxBytes: 1000, Role: "learner"},
			"l0.2b":                   {MaxBytes: 1000, Role: "learner", Tail: new(1)},
			"":                        {MaxBytes: 5},
		} {
			got, err := w.logs(q)
			w.must(err)
			w.equal("the lines", strings.Join(strings.Fields(got), " "), want)
		}
	})
}

func TestCappedLogIsCutAtALineOrElseAtACharacter(t *testing.T) {
	onEach(t, []string{onHost, onCloud}, func(w *world) {
		w.start()
		many := strings.Repeat("0123456789\n", 20_000)
		w.fake.Print(w.t, id, many+"ééé\n")
		for limit, want := range map[int64]string{
			1:             "\n",
			4:             "é\n",
			7:             "ééé\n",
			17:            "ééé\n",
			18:            "0123456789\nééé\n",
			11*19_999 + 8: many[11:] + "ééé\n",
			11*20_000 + 7: many + "ééé\n",
		} {
			got, err := w.logs(target.LogQuery{MaxBytes: limit})
			w.must(err)
			if got != want {
				w.t.Errorf("with a cap of %d: got %d bytes, %.30q; want %d", limit, len(got), got, len(want))
			}
		}
	})
}
