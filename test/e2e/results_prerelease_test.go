//go:build e2e && prerelease && linux

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image/png"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

func TestMetricsOfTheRealWandBClient(t *testing.T) {
	t.Parallel()
	script, err := os.ReadFile("../../internal/run/metrics/testdata/log_to_wandb.py")
	testenv.Must(t, err)
	u := withFramework(t, "slurm", "wandb")
	u.write(map[string]string{"train.py": string(script)})
	u.ok("run", "--", "python", "train.py")

	var losses, accuracies strings.Builder
	for step := 0; step < 300; step += 10 {
		fmt.Fprintf(&losses, "loss,%d,%v\n", step, 1/float64(step+1))
		fmt.Fprintf(&accuracies, "val/acc,%d,%v\n", step, float64(step)/1000)
	}
	want := "name,step,value\n" + losses.String() + "loss,300,0.001\nprécision,300,-1e-25\n" + accuracies.String()
	u.ok("metrics", "--csv").prints(want).says("the last value of grad was NaN")
}

func TestMetricsOfTheRealTrainer(t *testing.T) {
	t.Parallel()
	u := withFramework(t, "ssh", "torch")
	u.write(map[string]string{"train.py": strings.Replace(trainerScript, `ddp_backend="gloo"`, "logging_steps=5", 1)})
	u.ok("run", "--", "python", "train.py", "out")

	var state struct {
		History []map[string]float64 `json:"log_history"`
	}
	testenv.Must(t, json.Unmarshal([]byte(u.collected("work/out/checkpoint-30/trainer_state.json")), &state))
	var want, got strings.Builder
	for _, row := range state.History {
		for name, value := range row {
			if name != "step" {
				fmt.Fprintln(&want, name, row["step"], value)
			}
		}
	}
	for _, p := range decode[[]point](u.ok("metrics", "--json")) {
		fmt.Fprintln(&got, p.Name, p.Step, p.Value)
	}
	equal(t, "the evaluations", strings.Count(got.String(), "eval_loss "), 3)
	equal(t, "the values", sortedLines(got.String()), sortedLines(want.String()))
}

// runFolder returns the store of the user's target, and the folder of the latest run.
func (u *user) runFolder() (dir.Store, run.Folder) {
	return dir.Store(u.hostPath(u.root)), run.Folder(u.status().ID)
}

func TestPicturesAndTimesOfRealEventFiles(t *testing.T) {
	t.Parallel()
	for framework, script := range map[string]string{
		"torch": `
import torch
from torch.utils.tensorboard import SummaryWriter
with SummaryWriter() as w:
    for i in (2, 10):
        w.add_image("sample", torch.rand(3, 4, i), i)
    w.add_scalar("loss", 1, 0, walltime=1234.567)`,
		"tensorflow": `
import tensorflow as tf
with tf.summary.create_file_writer("logs").as_default():
    for i in (2, 10):
        tf.summary.image("sample", tf.random.uniform((1, 4, i, 3)), i)
    tf.summary.scalar("loss", 1, 0)`,
	} {
		t.Run(framework, func(t *testing.T) {
			began := time.Now()
			u := withFramework(t, "ssh", framework)
			u.write(map[string]string{"train.py": script})
			u.ok("run", "--", "python", "train.py")
			s, folder := u.runFolder()

			var album metrics.Album
			_, err := album.Update(t.Context(), s, []string{folder.Metrics(1)})
			testenv.Must(t, err)
			var got []string
			for _, p := range album.Pictures() {
				data, err := album.Read(t.Context(), s, p.ID)
				testenv.Must(t, err)
				picture, err := png.Decode(bytes.NewReader(data))
				testenv.Must(t, err)
				got = append(got, fmt.Sprint(p.Name, " ", p.Step, " ", picture.Bounds().Size(), " ", p.Time >= began.UnixMilli()))
			}
			equal(t, "the pictures", strings.Join(got, "; "), "sample 2 (2,4) true; sample 10 (10,4) true")

			var reader metrics.Reader
			_, err = reader.Update(t.Context(), s, []string{folder.Metrics(1)})
			testenv.Must(t, err)
			if all, _ := reader.Series(); framework == "torch" {
				equal(t, "the time of the loss", all[0].Times[0], 1234567)
			}
		})
	}
}

func TestUseOverTime(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.write(map[string]string{"train.py": `
import time
time.sleep(4)
held = bytes(range(256)) * 2**20
end = time.time() + 5
while time.time() < end: pass
del held
time.sleep(4)`})
	u.ok("run", "--mem", "1GB", "--gpus", "1", "--", "python3", "train.py")

	s, folder := u.runFolder()
	var reader metrics.Reader
	_, err := reader.Update(t.Context(), s, []string{folder.Usage(1)})
	testenv.Must(t, err)
	all, _ := reader.Series()
	var names []string
	for _, series := range all {
		names = append(names, series.Name)
	}
	if fmt.Sprint(names) != "[cpu gpu0/busy gpu0/memory memory]" {
		t.Fatal("it has recorded", names)
	}

	// shape says of each stretch of values whether it is high or low.
	shape := func(series metrics.Series, threshold float64) string {
		var levels []bool
		for _, value := range series.Values[1:] { // The first has the interpreter's start.
			if isHigh := value > threshold; len(levels) == 0 || levels[len(levels)-1] != isHigh {
				levels = append(levels, isHigh)
			}
		}
		return fmt.Sprint(levels)
	}
	equal(t, fmt.Sprint("the CPUs ", all[0].Values), shape(all[0], 0.03), "[false true false]")
	equal(t, fmt.Sprint("the memory ", all[3].Values), shape(all[3], 200<<20), "[false true false]")
}
