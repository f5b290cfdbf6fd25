//go:build e2e && linux

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

type point struct {
	Name  string
	Step  int64
	Value float64
}

// tensorBoardReader prints every scalar below a folder, as TensorBoard's own reader has it.
const tensorBoardReader = `
import pathlib, sys
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorboard.util.tensor_util import make_ndarray
for file in pathlib.Path(sys.argv[1]).rglob("*tfevents*"):
    plugins = {}
    for event in EventFileLoader(str(file)).Load():
        for value in event.summary.value:
            if plugins.setdefault(value.tag, value.metadata.plugin_data.plugin_name) == "scalars":
                print(value.tag, event.step, "%.6e" % make_ndarray(value.tensor).item())
`

func TestEventFilesReadAsInTensorBoard(t *testing.T) {
	t.Parallel()
	for framework, script := range map[string]string{
		"torch": `
import torch
from torch.utils.tensorboard import SummaryWriter
with SummaryWriter() as w:
    for i in range(300):
        w.add_scalar("loss/train", 1 / (i + 1), i)
        w.add_scalar("précision", -1e-9 * i, 2**40 + i, new_style=True, double_precision=True)
    w.add_histogram("weights", torch.randn(99), 0); w.add_text("note", "1.0", 0)`,
		"tensorflow": `
import os, tensorflow as tf
with tf.summary.create_file_writer(os.environ["SORTIE_OUTPUT"] + "/logs").as_default():
    for i in range(300):
        tf.summary.scalar("loss", 1 / (i + 1), i)
        tf.summary.scalar("count", i, 7 * i)
    tf.summary.image("noise", tf.random.uniform((1, 900, 900, 3)), 0); tf.summary.histogram("weights", [1.0], 0); tf.summary.text("note", "1.0", 0)`,
	} {
		t.Run(framework, func(t *testing.T) {
			u := withExample(t, "ssh", "hello", framework)
			u.ok("run", "--", "python", "-c", script)
			reader := exec.Command(testenv.Tools(t, "torch")+"/python", "-c", tensorBoardReader, u.dir+"/sortie-runs")
			want, err := reader.Output()
			testenv.Must(t, err)
			var got strings.Builder
			s := u.ok("metrics", "--json")
			for _, p := range decode[[]point](s) {
				if p.Name != "précision" {
					p.Value = float64(float32(p.Value))
				}
				fmt.Fprintf(&got, "%s %d %.6e\n", p.Name, p.Step, p.Value)
			}
			equal(t, "the number of values, and the warnings", fmt.Sprint(strings.Count(string(want), "\n"), s.stderr.String()), "600")
			equal(t, "the values", sortedLines(got.String()), sortedLines(string(want)))
		})
	}
}

func TestMetricsAreLiveAndContinuousAcrossAttempts(t *testing.T) {
	everywhere(t, func(_ *testing.T, u *user) {
		wait, proceed := u.gate("proceed")
		u.job(`
retries: 1
run: |
  [ -e history.csv ] || echo 'epoch,=loss' > history.csv
  echo $SORTIE_ATTEMPT,0.$((9 - SORTIE_ATTEMPT)) >> history.csv
  echo '{"acc": NaN}' >> "$SORTIE_METRICS"
  ` + wait + `; [ $SORTIE_ATTEMPT = 2 ]`)
		u.submit()
		u.eventually("a value shows", func() bool { return len(decode[[]point](u.ok("metrics", "--json"))) == 1 })
		proceed()
		u.ok("wait")
		u.ok("metrics", "--csv").prints("name,step,value\n'=loss,1,0.8\n'=loss,2,0.7\n").says("acc: 2 values that were NaN or infinite")
		u.ok("metrics").says("=loss   0.7   0.7  0.8  2     █▁")
	}, withReleaseKinds("local", "slurm", "vertex")...)
}
