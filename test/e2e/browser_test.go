//go:build e2e && linux

package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/browser"
	"github.com/sortie/sortie/test/testenv"
)

const markup = `</script><img src=x onerror=console.error(1)>`

func TestReport(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	pixel, _ := base64.StdEncoding.DecodeString("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
	u.write(map[string]string{"pixel": string(pixel), "markup": markup + "\n", "train.py": `
import json, os, shutil
markup = open("markup").read().strip()
with open(os.environ["SORTIE_METRICS"], "a") as f:
    f.writelines('{"step": %d, "!loss": %g}\n' % (i, 100 if i == 612345 else i * 7919 % 1000 / 1000) for i in range(int(os.environ["N"])))
    print(json.dumps({markup: 1}), file=f)
shutil.copy("pixel", "<b onload=console.error(1)>.gif")
raise ValueError(markup)`})
	if output, err := exec.Command("sh", "-ec", `cd "$0"; "$1" init -q; "$1" add .; "$1" -c user.name=t -c user.email=t@example.org commit -qm first`, u.dir, testenv.Program(t, "git")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	u.try("run", "--name", markup, "--mem", "1GB", "--env", "N=1000000", "--", "python3", "train.py").exits(1)
	first := u.status().ID
	file := filepath.Join(u.dir, strings.TrimSpace(u.ok("view").out()))
	if info, err := os.Stat(file); err != nil || info.Size() > 2_000_000 {
		t.Fatalf("the report: %v, %v", info, err)
	}
	b := browser.Open(t, "file://"+file)
	b.Shows("user-exception", "ValueError: "+markup, "work/<b onload=console.error(1)>.gif", "Timeline", "of 1 GB", "with a clean tree", u.status().Snapshot, "$N")
	b.Lists("h1", markup)
	b.Find(`[data-plot="!loss"] .y-labels text`, "100") // Only the spike reaches there.
	b.Find("img", "")
	b.Awaits(`document.images.length == 1 && document.images[0].naturalWidth == 1`)

	u.write(map[string]string{"markup": "plain\n"})
	u.try("run", "--name", "second", "--env", "N=10", "--", "python3", "train.py")
	u.ok("view", first, "second", "-o", "both.html")
	b.Go("file://" + u.dir + "/both.html")
	b.Shows("2 runs", "Settings that differ", "1000000", "-"+markup+"\n+plain")
	b.Awaits(`all('[data-plot="!loss"] path.line').length == 2`)
	u.ok("view", "-o", "both.html")
	b.Reload()
	b.Shows("with uncommitted changes")
	u.try("view", "-o", "train.py").exits(1).says("not a report")

	u.job(`{run: 'echo "{\"loss\": $SORTIE_PARAM_LR}" >> $SORTIE_METRICS', sweep: {method: random, max_trials: 4, parallel: 4, metric: loss, params: {lr: {min: 1e-4, max: 1, scale: log}, kind: ["` + markup + `", 2.0]}}}`)
	u.ok("run")
	b.Go("file://" + filepath.Join(u.dir, strings.TrimSpace(u.ok("view").out())))
	b.Shows("loss against lr", "loss against kind", "trial 4")
	b.Awaits(`all("path.line").length == 4 && all("circle").length == 8`)
}

func TestReportDoesNotMislead(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.write(map[string]string{"train.py": `
import os, time
with open(os.environ["SORTIE_METRICS"], "a") as f:
    f.writelines('{"step": %d, "success": %d}\n' % (i, i % 10 == 3) for i in range(60000))
    f.write('{"step": 7, "loss": 0.25}\n{"step": 8, "loss": null}\n')
time.sleep(600)`})
	u.submit("--", "python3", "train.py")
	u.eventually("all is logged", func() bool { return strings.Contains(u.ok("metrics").out(), "after 7") })
	u.ok("view", "-o", "report.html")
	u.ok("cancel")

	b := browser.Open(t, "file://"+u.dir+"/report.html")
	b.Shows("last NaN", "loss became NaN, infinite or missing after step 7", "running for", "as of")
	const curve = `Object.values(JSON.parse(one("#data").textContent).curves)[0].success`
	for _, weight := range []float64{0.6, 0.99} {
		inRange := fmt.Sprintf(`smooth(%s, %g).every((rate) => Math.abs(rate - 0.1) < 0.001)`, curve, weight)
		equal(t, fmt.Sprint("whether a rate of 10% stays so when smoothed by ", weight), browser.Eval[bool](b, inRange), true)
	}
	const times = `texts(".facts, .columns").join()`
	today := browser.Eval[string](b, times)
	b.Run(`window.Date = class extends Date { constructor(time) { super(time ?? "2100-01-01"); } }`)
	b.Set("[name=smoothing]", "0.5") // This draws the page again.
	b.Lists("output", "0.50")
	equal(t, "the report as it is read years later", browser.Eval[string](b, times), today)
}

// dashboard starts `sortie ui`, and returns its address.
func (u *user) dashboard() string {
	return strings.TrimSpace(u.start("ui").awaits("Ctrl-C").awaits("http://").out())
}

// logsForTensorBoard logs a loss and a picture at each step, with TensorBoard's own writer.
const logsForTensorBoard = `
import io, subprocess, sys, time
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.event_file_writer import EventFileWriter
writer = EventFileWriter("logs")
def log(step: int) -> None:
    png = io.BytesIO()
    Image.new("L", (10 * step, 10)).save(png, "png")
    event = Event(step=step, wall_time=time.time())
    event.summary.value.add(tag="loss", simple_value=1 / step)
    event.summary.value.add(tag="sample").image.encoded_image_string = png.getvalue()
    writer.add_event(event)
    writer.flush()
    print("at step", step, flush=True)
open("model.pt", "w").write("weights")
log(1)
log(2)
subprocess.run(sys.argv[1], shell=True)
log(8)
time.sleep(600)
`

func TestDashboardOnSlurm(t *testing.T) {
	t.Parallel()
	u := withExample(t, "slurm", "hello", "torch")
	u.write(map[string]string{"log.py": logsForTensorBoard})
	u.ok("run", "--name", "done", "--on", "local", "--", "true")
	wait, proceed := u.gate("proceed")
	u.submit("--name", "live", "--", "python", "log.py", wait)
	address := u.dashboard()
	for _, c := range [][2]string{{strings.Split(address, "?")[0], ""}, {address + "x", ""}, {address, "example.org:80"}} {
		request, _ := http.NewRequest(http.MethodGet, c[0], nil)
		request.Host = c[1]
		response, err := http.DefaultClient.Do(request)
		testenv.Must(t, err)
		testenv.Must(t, response.Body.Close())
		equal(t, fmt.Sprint("the answer to ", c), response.StatusCode, http.StatusForbidden)
	}

	b := browser.Open(t, address)
	b.Lists("td.metric", "0.5", "")
	b.Click("td a", "live")
	b.Shows("at step 2", "last 0.5", "step 2 (2 of 2)")
	proceed()
	b.Shows("at step 8", "last 0.125", "step 8 (3 of 3)")
	b.Find("img", "")
	b.Awaits(`one("img").naturalWidth == 80`)
	b.Find(".files a", "model.pt")
	equal(t, "the checkpoint", browser.Eval[string](b, `fetch(one(".files a", "model.pt").href).then((r) => r.text())`), "weights")
	b.Find(`[data-plot="use of memory"]`, "memory (GB)")
	b.Find(`[data-plot="use of memory"] path.line`, "")

	b.Run(`window.confirm = () => true`)
	b.Click("button.danger", "Cancel")
	b.Lists("header .badge", "cancelled")
	u.ended("cancelled cancelled")
}

func TestDashboardShowsAHoldAndItsRuns(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.ok("run", "--name", "outside", "--", "true")
	u.ok("hold", "--name", "desk")
	u.ok("run", "--in", "desk", "--name", "inside", "--", "true")

	b := browser.Open(t, u.dashboard())

	b.Lists(".tag", "in a hold", "hold")
	b.Click("td a", "inside")
	b.Click(".facts a", "")
	b.Lists("h1", "desk")
	b.Click(".facts a", "the runs in this hold")
	b.Lists(".experiments td a", "inside", "desk")
}
