package metrics

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

const wandbPath = "wandb/offline-run-1/run-a.wandb"

func realWandB(t *testing.T) string {
	data, err := os.ReadFile("testdata/run-real.wandb")
	testenv.Must(t, err)
	return string(data)
}

func TestWandBFileOfTheRealClient(t *testing.T) {
	var steps []int
	var losses, accuracies []float64
	for step := 0; step < 300; step += 10 {
		steps = append(steps, step)
		losses = append(losses, 1/float64(step+1))
		accuracies = append(accuracies, float64(step)/1000)
	}
	describe := func(lossSteps []int, losses []float64) string {
		return fmt.Sprintf("grad[] [] diverged; loss%v %v; précision[300] [-1e-25]; val/acc%v %v; grad: 1 value that was NaN or infinite",
			lossSteps, losses, steps, accuracies)
	}
	want := describe(append(steps[:30:30], 300), append(losses, 0.001))

	whole := realWandB(t)
	testenv.Equal(t, "read at once", logged(t, nil, []files{{wandbPath: whole}}), want)

	var growing []files
	for _, end := range []int{3, 9, 1000, pageSize - 3, pageSize, pageSize + 5, 3 * pageSize, len(whole)} {
		growing = append(growing, files{wandbPath: whole[:end]})
	}
	testenv.Equal(t, "read as it grows", logged(t, nil, growing), want)
}

func TestWandBFileThatIsDamaged(t *testing.T) {
	whole := realWandB(t)
	for content, want := range map[string]string{
		whole[:pageSize+99] + "?" + whole[pageSize+100:]: "a damaged stretch (1 time)",
		whole[:pageSize+99]:            "its half-written end (1 time)",
		whole[:6] + "\x01" + whole[7:]: "its format is not one that sortie knows (1 time)",
	} {
		got := logged(t, nil, []files{{wandbPath: content}})
		isKnown := strings.HasPrefix(content, wandbHeader)
		if !strings.Contains(got, want) || strings.Contains(got, "loss[0 10 20 ") != isKnown {
			t.Errorf("got %s, want the earlier rows and %s", got, want)
		}
	}
}

func TestNameThatIsAlsoLoggedElsewhereKeepsItsSeries(t *testing.T) {
	got := logged(t, nil, []files{{
		wandbPath:            realWandB(t),
		"runs/tfevents":      record("loss", 1, 7),
		"trainer_state.json": `{"log_history": [{"step": 1, "loss": 8, "val/acc": 9, "epoch": 1}]}`,
	}})
	for _, want := range []string{"epoch[1] [1]; ", "; loss[1] [7]; ", "; val/acc[0 10 "} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in %s", want, got)
		}
	}
}

func TestTrainerStatesOfAllCheckpointsAreOneSeries(t *testing.T) {
	state := func(rows ...string) string {
		return `{"global_step": 9, "log_history": [` + strings.Join(rows, ",") + "]}"
	}
	const (
		one   = `{"loss": 3, "step": 500}`
		two   = `{"loss": 2, "step": 1000}, {"eval_loss": 2.5, "step": 1000}`
		three = `{"loss": 1, "grad_norm": NaN, "step": 1500}`
	)
	got := logged(t, nil,
		[]files{
			{"out/checkpoint-500/trainer_state.json": state(one)[:20]},
			{"out/checkpoint-500/trainer_state.json": state(one), "out/checkpoint-1000/trainer_state.json": state(one, two)},
		},
		[]files{{"out/checkpoint-1500/trainer_state.json": state(one, two, three), "out/trainer_state.json": state(one, two, three)}})
	testenv.Equal(t, "the metrics", got,
		"eval_loss[1000] [2.5]; grad_norm[] [] diverged; loss[500 1000 1500] [3 2 1]; grad_norm: 1 value that was NaN or infinite")
}

func TestPrintedMetrics(t *testing.T) {
	const usual = `step (?P<step>\S+).*loss (?P<loss>\S+)`
	for _, c := range []struct {
		patterns     []string
		output, want string
	}{
		{
			patterns: []string{`step (?P<step>\d+): train loss (?P<train>\S+) val loss (?P<val>\S+)`, `iter (?P<step>\d+): loss (?P<loss>\S+)`},
			output:   "step 0: train loss 4.2874, val loss 4.2823\niter 0: loss 4.2649, time 30.1ms\niter 10: loss 3.1e-2, time 9ms",
			want:     "loss[0 10] [4.2649 0.031]; train[0] [4.2874]; val[0] [4.2823]",
		},
		{
			patterns: []string{usual},
			output:   "\rstep 1 [loss \x1b[32m0.5\x1b[0m]\rstep 12,000: loss 0.25.\r\n" + strings.Repeat("x", 2*longestLine) + "\n",
			want:     "loss[1 12000] [0.5 0.25]",
		},
		{
			patterns: []string{`acc=(?P<acc>\S+)( best=(?P<best>\S+))?`},
			output:   "acc=50%\nacc=75% best=75%\n",
			want:     "acc[0 1] [50 75]; best[0] [75]",
		},
		{
			patterns: []string{usual},
			output:   "step 1 loss 2\nstep 2 loss nan,\n",
			want:     "loss[1] [2] diverged; loss: 1 value that was NaN or infinite",
		},
		{
			patterns: []string{usual},
			output:   "step 1 loss 2\nstep 2k loss 1\nstep 3 loss 0,5\n",
			want: "loss[1] [2] diverged; metrics.patterns: a line in which the group loss has no number (1 time); " +
				"metrics.patterns: a line in which the group step has no number (1 time)",
		},
	} {
		for _, size := range []int{1, 7, len(c.output)} {
			printed, err := NewPrinted(c.patterns)
			testenv.Must(t, err)
			s := dir.Store(t.TempDir())
			recorder := NewRecorder(s, "1/0", t.TempDir())
			write, writeOther := printed.Follow(), printed.Follow()
			for at := 0; at < len(c.output); at += size {
				write([]byte(c.output[at:min(at+size, len(c.output))]))
				writeOther([]byte("9\n"))
				testenv.Must(t, printed.Harvest(recorder))
			}
			testenv.Must(t, printed.HarvestLast(recorder))
			testenv.Must(t, recorder.Close(t.Context()))
			testenv.Equal(t, fmt.Sprint("in pieces of ", size), described(t, s, []string{"1"}), c.want)
		}
	}
}

func TestPicturesOfEventFiles(t *testing.T) {
	of := func(number protowire.Number, content string) []byte { return nest(number, []byte(content)) }
	torch := func(step int, content string) string {
		return event(step, slices.Concat(of(valueTag, "sample"), nest(valueImage, of(imageContent, content))))
	}
	tensorflow := event(7, slices.Concat(
		of(valueTag, "batch"),
		nest(valueMetadata, nest(metadataPlugin, of(pluginName, "images"))),
		nest(valueTensor, slices.Concat(of(tensorStrings, "8"), of(tensorStrings, "8"), of(tensorStrings, "x"), of(tensorStrings, "y")))))

	s, folders := harvested(t, files{"old/tfevents": torch(1, "given")},
		[]files{{"a/tfevents": torch(10, "ten") + torch(2, "two") + tensorflow}},
		[]files{{"b/tfevents": torch(10, "again")}})
	var album Album
	_, err := album.Update(t.Context(), s, folders)
	testenv.Must(t, err)
	var got []string
	for _, p := range album.Pictures() {
		data, err := album.Read(t.Context(), s, p.ID)
		testenv.Must(t, err)
		got = append(got, fmt.Sprintf("%s %d %s", p.Name, p.Step, data))
	}
	testenv.Equal(t, "the pictures", strings.Join(got, ", "), "batch/0 7 x, batch/1 7 y, sample 2 two, sample 10 again")
	testenv.Equal(t, "the metrics", described(t, s, folders), "")

	_, err = album.Read(t.Context(), s, "../plan.json")
	testenv.Equal(t, "an unknown picture is missing", errors.Is(err, fs.ErrNotExist), true)
}
