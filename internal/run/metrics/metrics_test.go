package metrics

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

func nest(number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
}

// event returns a record of an event file, with one Summary.Value message.
func event(step int, value []byte) string {
	sum := func(data []byte) []byte {
		crc := crc32.Checksum(data, castagnoli)
		return binary.LittleEndian.AppendUint32(data, (crc>>15|crc<<17)+0xa282ead8)
	}
	message := protowire.AppendVarint(protowire.AppendTag(nest(5, nest(1, value)), 2, protowire.VarintType), uint64(step))
	return string(sum(binary.LittleEndian.AppendUint64(nil, uint64(len(message))))) + string(sum(message))
}

func record(tag string, step int, value float32) string {
	scalar := protowire.AppendFixed32(protowire.AppendTag(nest(1, []byte(tag)), 2, protowire.Fixed32Type), math.Float32bits(value))
	return event(step, scalar)
}

type files = map[string]string

// harvested runs attempts, each of which writes its files in turn, and returns their folders of journals.
func harvested(t testing.TB, before files, attempts ...[]files) (s store.Store, folders []string) {
	work := testenv.Dir(t, before)
	s = dir.Store(t.TempDir())
	for i, writes := range attempts {
		folders = append(folders, fmt.Sprint(i))
		recorder := NewRecorder(s, folders[i]+"/0", t.TempDir())
		h := NewHarvester(work+"/own", func(dir string) bool { return filepath.Base(dir) == "venv" }, work)
		for j, written := range writes {
			testenv.Write(t, work, written)
			for name := range written {
				testenv.Must(t, os.Chtimes(filepath.Join(work, name), time.Time{}, time.Unix(int64(100*i+j+1), 0)))
			}
			h.Discover()
			testenv.Must(t, h.Harvest(recorder))
		}
		testenv.Must(t, h.HarvestLast(recorder))
		testenv.Must(t, recorder.Close(t.Context()))
	}
	return s, folders
}

// logged describes what a reader has after some attempts.
func logged(t testing.TB, before files, attempts ...[]files) string {
	s, folders := harvested(t, before, attempts...)
	return described(t, s, folders)
}

// A heap is a Sink that keeps its batches.
type heap []*Batch

func (h *heap) Add(b *Batch) error {
	*h = append(*h, b)
	return nil
}

func described(t testing.TB, s store.Store, folders []string) string {
	var r Reader
	_, err := r.Update(t.Context(), s, folders)
	testenv.Must(t, err)
	all, skipped := r.Series()
	var parts []string
	for _, series := range all {
		part := fmt.Sprint(series.Name, series.Steps, series.Values)
		if series.Diverged {
			part += " diverged"
		}
		parts = append(parts, part)
	}
	return strings.Join(append(parts, skipped...), "; ")
}

func TestWhatIsGoodIsKept(t *testing.T) {
	const (
		events = "runs/a/events.out.tfevents.1"
		tfruns = "runs/1/tfruns.d/metrics.json"
		lines  = "\ufeff" + `{"step": 3, "loss": 1, "a": {"b": 2}, "note": "x"}` + "\r\n{\"acc\": 0.5}\n\n"
	)
	one, two, three := record("loss", 1, 0.1), record("loss", 2, 0.2), record("loss", 3, 0.3)
	flipped := func(s string, at int) string { return s[:at] + string([]byte{^s[at]}) + s[at+1:] }
	for _, c := range []struct {
		writes []files
		want   string
	}{
		{
			writes: []files{{events: one + two[:7]}, {events: one + two}},
			want:   "loss[1 2] [0.1 0.2]",
		},
		{
			writes: []files{{events: one + two[:20]}},
			want:   "loss[1] [0.1]; " + events + ": its half-written end (1 time)",
		},
		{
			writes: []files{{events: one + flipped(two, 15) + three}},
			want:   "loss[1 3] [0.1 0.3]; " + events + ": a damaged record (1 time)",
		},
		{
			writes: []files{{events: one + flipped(two, 2) + three}},
			want:   "loss[1 3] [0.1 0.3]; " + events + ": a damaged stretch (1 time)",
		},
		{
			writes: []files{{events: one + record("loss", 2, float32(math.NaN())) + record("loss", 3, float32(math.Inf(1)))}},
			want:   "loss[1] [0.1] diverged; loss: 2 values that were NaN or infinite",
		},
		{
			writes: []files{{"logs/train/x.tfevents": one, "logs/validation/x.tfevents": two, "venv/x.tfevents": three}},
			want:   "train/loss[1] [0.1]; validation/loss[2] [0.2]",
		},
		{
			writes: []files{{"own": lines + `{"ac`}, {"own": lines + `{"acc": 0.6}` + "\n" + `{"step": 5.0, "loss": 0.5}`}},
			want:   "a/b[3] [2]; acc[0 1] [0.5 0.6]; loss[3 5] [1 0.5]",
		},
		{
			writes: []files{{"own": "oops\n{\"step\": 1, \"x\": NaN}\n{\"step\": 2, \"x\": 1}\n{\"x\": 3"}},
			want: "x[2] [1]; $SORTIE_METRICS: a line that is not a JSON object (1 time); " +
				"$SORTIE_METRICS: its half-written end (1 time); x: 1 value that was NaN or infinite",
		},
		{
			writes: []files{{
				"training.log": "\ufeffepoch;loss;val loss\r\n0;2;NA\r\nepoch;loss;val loss\r\n1;1;3\r\n",
				"train.log":    "epoch 1 of 3\nloss 2\n",
				"data.csv":     "x,step\n1,2\n",
			}},
			want: "loss[0 1] [2 1]; val loss[1] [3]",
		},
		{
			writes: []files{{"v0/metrics.csv": "a,epoch,step\n1,0,9\n"}, {"v0/metrics.csv": "a,b,epoch,step\n1,,0,9\n,2,1,19\n"}},
			want:   "a[9] [1]; b[19] [2]; epoch[9 19] [0 1]",
		},
		{
			writes: []files{{"h.csv": fmt.Sprintf("%-*s\n2,0.12", bufferSize-7, "epoch,loss\n0,2\n1")}},
			want:   "loss[0] [2]; h.csv: a row that does not fit its header (1 time); h.csv: its half-written end (1 time)",
		},
		{
			writes: []files{{tfruns: `{"loss": [3]}`}, {tfruns: `{"loss": [3,`}, {tfruns: `{"loss": [3, 2, "NA"], "acc": 0.5}`}},
			want:   "acc[1] [0.5]; loss[1 2] [3 2] diverged",
		},
	} {
		if got := logged(t, nil, c.writes); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

func TestARecordMayBeLongerThanAPiece(t *testing.T) {
	long := `{"step": 1, "x": 2, "note": "` + strings.Repeat("a", pieceSize) + `"}` + "\n"
	got := logged(t, nil, []files{{"own": `{"step": 0, "x": 1}` + "\n" + long + `{"step": 2, "x": 3}`}})
	if want := "x[0 1 2] [1 2 3]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestARowThatTheAttemptCompletesIsItsOwn(t *testing.T) {
	got := logged(t, files{"h.csv": "epoch,loss\n0,3\n1,"}, []files{{"h.csv": "epoch,loss\n0,3\n1,2\n"}})
	if want := "loss[1] [2]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLastValueThatIsNoNumberHasDiverged(t *testing.T) {
	var logs []files
	for _, last := range []string{"null", `"NA"`, "NA", "None", "nan", "-nan", "inf", `"tensor(nan)"`} {
		logs = append(logs, files{"own": `{"step": 0, "loss": 0.04, "note": "x"}` + "\n" + `{"step": 1, "note": "a, NaN", "loss": ` + last + "}\n"})
	}
	for _, last := range []string{"NA", "", " N/A", "null", "-nan", "1e999"} {
		logs = append(logs,
			files{"log.csv": "epoch,loss\n0,0.04\n1," + last + "\n"},
			files{"metrics.csv": "epoch,loss\n0,0.04\n1," + last},
			files{"log.tsv": "epoch\tloss\n0\t0.04\n1\t" + last + "\r\n"})
	}
	for _, log := range logs {
		if got := logged(t, nil, []files{log}); !strings.HasPrefix(got, "loss[0] [0.04] diverged") {
			t.Errorf("%q gives %s", log, got)
		}
	}
}

func TestMetricThatIsMeasuredEveryFewRowsHasNotDiverged(t *testing.T) {
	const everyOther = "epoch,val\n0,NA\n1,3\n2,NA\n3,2\n4,NA\n"
	for log, want := range map[string]string{
		everyOther:                               "val[1 3] [3 2]",
		everyOther + "5,NA\n":                    "val[1 3] [3 2] diverged",
		"epoch,val\n0,4\n1,3\n2,NA\n3,2\n4,NA\n": "val[0 1 3] [4 3 2] diverged",
	} {
		if got := logged(t, nil, []files{{"log.csv": log[:16]}, {"log.csv": log}}); got != want {
			t.Errorf("%q gives %s, want %s", log, got, want)
		}
	}
}

func TestTablesAsPeopleWriteThem(t *testing.T) {
	for _, log := range []string{
		"Epoch,loss\n0,1.5\n1,0.5\n",
		"epoch, loss\n0, 1.5\n1, 0.5\n",
		"epoch,loss\n0,1.5\n1,0.5",
		"EPOCH , \"loss\"\n0 , 1.5\n1 , 0.5\n",
		"# epoch,loss\n0.0e+00,1.5\n1.0e+00,0.5\n",
		"\"\",\"epoch\",\"loss\"\n\"1\",0,1.5\n\"2\",1,0.5\n",
		"epoch;loss\n0;1,5\n1;0,5\n",
		"epoch,loss,note\n0,1.5,warm\n1,0.5,\n",
	} {
		if got := logged(t, nil, []files{{"log.csv": log}}); got != "loss[0 1] [1.5 0.5]" {
			t.Errorf("%q gives %s", log, got)
		}
	}
}

func TestAttemptsAddToOneSeries(t *testing.T) {
	old := files{"old/events.tfevents": record("stale", 1, 1), "h.csv": "epoch,acc\n0,9\n"}
	got := logged(t, old,
		[]files{{"run1/events.tfevents": record("loss", 1, 1) + record("loss", 2, 2), "h.csv": old["h.csv"] + "1,1\n"}},
		[]files{{"run2/events.tfevents": record("loss", 2, 5) + record("loss", 3, 6), "h.csv": old["h.csv"] + "1,1\n2,2\n"}})
	if want := "acc[1 2] [1 2]; loss[1 2 3] [1 5 6]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAGivenFileThatIsWrittenAgainCountsWhole(t *testing.T) {
	const history = "epoch,loss\n0,3\n1,2\n"
	if got := logged(t, files{"h.csv": history}, []files{{"h.csv": history}}); got != "loss[0 1] [3 2]" {
		t.Errorf("written in place, it gives %q", got)
	}

	work := testenv.Dir(t, files{"h.csv": history})
	h := NewHarvester(work+"/own", func(string) bool { return false }, work)
	testenv.Write(t, work, files{"new": history + "2,1\n"})
	testenv.Must(t, os.Rename(work+"/new", work+"/h.csv"))
	var found heap
	testenv.Must(t, h.HarvestLast(&found))
	if len(found) != 1 || !slices.Equal(found[0].Values, []float64{3, 2, 1}) {
		t.Errorf("replaced, it gives %v", found)
	}
}

func TestEachValueLandsInItsSeriesAndItsPlace(t *testing.T) {
	const history = "epoch,loss\n0,3\n1,2\n"
	for want, attempts := range map[string][][]files{
		"loss[0 1 2] [3 2 1]":                    {{{"logs/h.csv": history}, {"saved/h.csv": history + "2,1\n"}}},
		"train/loss[0 1] [3 2]; val/loss[0] [9]": {{{"train.csv": history, "val.csv": "epoch,loss\n0,9\n"}}},
		"x[100 200 201] [1 2 3]":                 {{{"own": `{"step":100,"x":1}` + "\n" + `{"step":200,"x":2}` + "\n" + `{"x":3}`}}},
		"loss[0 1] [3 0.1]":                      {{{"a/h.csv": history + "2,9\n3,9\n"}}, {{"b/h.csv": "epoch,loss\n1,0.1\n"}}},
		"x[0] [1]; $SORTIE_METRICS: the fraction of a step, which must be a whole number (1 time)": {{{"own": `{"step":0.5,"x":1}`}}},
	} {
		if got := logged(t, nil, attempts...); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestThinningKeepsSpikesAndEnds(t *testing.T) {
	var s Series
	spikes := map[int]float64{777: 50, 778: -50, 90_001: 9}
	for i := range 100_000 {
		s.Steps = append(s.Steps, int64(i))
		s.Values = append(s.Values, spikes[i]+math.Sin(float64(i)))
	}
	thin := s.Thin(200)
	for _, step := range []int64{0, 777, 778, 90_001, 99_999} {
		if !slices.Contains(thin.Steps, step) || len(thin.Steps) > 202 || !slices.IsSorted(thin.Steps) {
			t.Fatalf("step %d is not among %v", step, thin.Steps)
		}
	}
}

func FuzzFiles(f *testing.F) {
	f.Add(record("loss", 1, 1)+record("", -1, 0), "epoch,a\n1,\"2\n", `{"step": 1e300, "a": [1], "b": {"c": -Infinity}}`+"\n")
	f.Fuzz(func(t *testing.T, events, table, object string) {
		work := testenv.Dir(t, nil)
		h := NewHarvester(work+"/own", func(string) bool { return false }, work)
		testenv.Write(t, work, files{"tfevents": events, "metrics.csv": table, "own": object, "tfruns.d/metrics.json": object})
		testenv.Write(t, work, files{"run-a.wandb": wandbHeader + events, trainerStateName: object})
		h.Discover()
		testenv.Must(t, h.HarvestLast(new(heap)))
	})
}
