//go:build e2e && prerelease && linux

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image/png"
	"maps"
	"os"
	"slices"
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
	logged := map[string]bool{} // The epoch is in both rows of a step that has an evaluation.
	for _, row := range state.History {
		for name, value := range row {
			if name != "step" {
				logged[fmt.Sprintln(name, row["step"], value)] = true
			}
		}
	}
	want := strings.Join(slices.Collect(maps.Keys(logged)), "")
	var got strings.Builder
	for _, p := range decode[[]point](u.ok("metrics", "--json")) {
		fmt.Fprintln(&got, p.Name, p.Step, p.Value)
	}
	equal(t, "the evaluations", strings.Count(got.String(), "eval_loss "), 3)
	equal(t, "the values", sortedLines(got.String()), sortedLines(want))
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

// hungryScript holds 256 MB and keeps a CPU busy until a file appears, and then rests.
const hungryScript = `
import os, sys, time
held = bytes(range(256)) * 2**20
while not os.path.exists(sys.argv[1]): pass
del held
time.sleep(600)`

func TestUseOverTime(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.patience = 5 * time.Minute // A busy node samples seldom.
	u.write(map[string]string{"train.py": hungryScript})
	_, rest := u.gate("rest")
	u.submit("--mem", "1GB", "--gpus", "1", "--", "python3", "train.py", u.there+"/rest")

	s, folder := u.runFolder()
	browser := metrics.NewBrowser(s)
	latest := func(name string) float64 {
		_, err := browser.Update(t.Context(), []string{folder.Usage(1)})
		testenv.Must(t, err)
		last, err := browser.Last(t.Context(), nil)
		testenv.Must(t, err)
		if last[name] == nil {
			return -1
		}
		return *last[name]
	}
	u.eventually("its work shows", func() bool { return latest("memory") > 256<<20 && latest("cpu") > 0.02 })
	rest()
	u.eventually("its rest shows", func() bool { return latest("memory") < 64<<20 && latest("cpu") == 0 })
	equal(t, "what it has recorded", fmt.Sprint(browser.Names()), "[cpu gpu0/busy gpu0/memory memory]")
	equal(t, "the GPU's load", latest("gpu0/busy"), 80)
	equal(t, "the GPU's memory", latest("gpu0/memory"), 30<<30)
}
