//go:build e2e && linux

package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/test/testenv"
)

// A tab fails its test at any error in the console, and at any request that leaves this machine.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, address string) tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.NoSandbox, chromedp.WindowSize(1280, 900),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true), chromedp.WSURLReadTimeout(patience))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(func() { closeTab(); stop() })
	testenv.Must(t, chromedp.Listen(ctx, func(event any) {
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			t.Errorf("the page threw %v", e.ExceptionDetails)
		case *runtime.EventConsoleAPICalled:
			t.Errorf("the page logged %s", e.Args[0].Value)
		case *log.EventEntryAdded:
			if e.Entry.Level == "error" {
				t.Errorf("the browser logged %s", e.Entry.Text)
			}
		case *network.EventRequestWillBeSent:
			if url := e.Request.URL; !strings.HasPrefix(url, "file:") && !strings.HasPrefix(url, "data:") && !strings.HasPrefix(url, "http://127.0.0.1:") {
				t.Errorf("the page asked for %s", url)
			}
		}
	}))
	tab := tab{t, ctx}
	tab.do(chromedp.Navigate(address))
	return tab
}

func (b tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	testenv.Must(b.t, chromedp.Do(b.ctx, actions...))
}

func (b tab) eval(script string) (result any) {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[any]("("+script+") ?? false"))
	testenv.Must(b.t, err)
	return result
}

func (b tab) awaits(condition string) {
	b.t.Helper()
	if !backoff.Until(b.ctx, patience, func() bool { return b.eval(condition) == true }) {
		b.t.Fatalf("gave up waiting until %s:\n%.3000s", condition, b.eval("document.body.innerText"))
	}
}

func (b tab) shows(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.awaits(fmt.Sprintf("document.body.innerText.includes(%q)", text))
	}
}

// inked is a script that tells whether the first plot has its first line's colour in a band, given as shares of its height.
func inked(top, bottom float64) string {
	return fmt.Sprintf(`[...document.querySelectorAll("canvas")].slice(0, 1).some(c => c.height > 0 && c.getContext("2d").getImageData(0, c.height * %g, c.width, c.height * %g).data
		.some((v, i, d) => i %% 4 == 2 && v > 220 && d[i - 2] < 100 && d[i + 1] > 60))`, top, bottom-top)
}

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
	b := openTab(t, "file://"+file)
	b.shows("user-exception", "ValueError: "+markup, "work/<b onload=console.error(1)>.gif", "Timeline", "of 1 GB", "with a clean tree", u.status().Snapshot, "$N")
	equal(t, "the heading", b.eval(`document.querySelector("h1").textContent`), any(markup))
	b.awaits(inked(0.08, 0.3)) // where only the spike reaches
	b.awaits(`document.images.length == 1 && document.images[0].naturalWidth == 1`)

	u.write(map[string]string{"markup": "plain\n"})
	u.try("run", "--name", "second", "--env", "N=10", "--", "python3", "train.py")
	u.ok("view", first, "second", "-o", "both.html")
	b.do(chromedp.Navigate("file://" + u.dir + "/both.html"))
	b.shows("2 runs", "Settings that differ", "1000000", "-"+markup+"\n+plain")
	equal(t, "lines in the first plot", b.eval(`document.querySelector(".legend").querySelectorAll("i").length`), any(2.0))
	u.ok("view", "-o", "both.html")
	b.do(chromedp.Reload())
	b.shows("with uncommitted changes")
	u.try("view", "-o", "train.py").exits(1).says("not a report")

	u.job(`{run: 'echo "{\"loss\": $SORTIE_PARAM_LR}" >> $SORTIE_METRICS', sweep: {method: random, max_trials: 4, parallel: 4, metric: loss, params: {lr: {min: 1e-4, max: 1, scale: log}, kind: ["` + markup + `", 2.0]}}}`)
	u.ok("run")
	b.do(chromedp.Navigate("file://" + filepath.Join(u.dir, strings.TrimSpace(u.ok("view").out()))))
	b.shows("loss against lr", "loss against kind", "trial 4")
	b.awaits(inked(0, 1))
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

	b := openTab(t, "file://"+u.dir+"/report.html")
	b.shows("last NaN", "loss became NaN, infinite or missing after step 7", "running for", "as of")
	const report = `JSON.parse(document.getElementById("data").textContent)`
	for _, weight := range []float64{0.6, 0.99} {
		inRange := fmt.Sprintf(`smooth(%s[0].series[1], %g).every((rate) => Math.abs(rate - 0.1) < 0.001)`, report, weight)
		equal(t, fmt.Sprint("whether a rate of 10% stays so when smoothed by ", weight), b.eval(inRange), any(true))
	}
	drawn := `(() => { const page = reportPage(); page.show(` + report + `); return page.textContent; })()`
	today := b.eval(drawn)
	b.eval(`void (window.Date = class extends Date { constructor(time) { super(time ?? "2100-01-01"); } })`)
	equal(t, "the report as it is read years later", b.eval(drawn), today)
}

func TestDashboard(t *testing.T) {
	t.Parallel()
	u := newUser(t, "ssh")
	u.ok("run", "--name", "done", "--on", "local", "--", "true")
	wait, proceed := u.gate("proceed")
	u.submit("--name", "live", "--", `log() { echo "{\"step\": $1, \"loss\": $2}" >> "$SORTIE_METRICS"; echo at step $1; }; log 1 10; log 2 0; log 3 5; `+wait+`; log 4 0.125; sleep 600`)
	address := strings.TrimSpace(u.start("ui").awaits("Ctrl-C").awaits("http://").out())
	for _, c := range [][2]string{{strings.Split(address, "?")[0] + "runs", ""}, {address + "x", ""}, {address, "example.org:80"}} {
		request, _ := http.NewRequest(http.MethodGet, c[0], nil)
		request.Host = c[1]
		response, err := http.DefaultClient.Do(request)
		testenv.Must(t, err)
		testenv.Must(t, response.Body.Close())
		equal(t, fmt.Sprint("the answer to ", c), response.StatusCode, http.StatusForbidden)
	}

	b := openTab(t, address)
	b.shows("done", "live", "running")
	b.do(chromedp.SendKeys("input[type=search]", "liv"))
	b.awaits(`document.querySelectorAll("tbody tr").length == 1`)
	b.eval(`document.querySelector("tbody a").click()`)
	b.shows("at step 3", "last 5")
	b.awaits(inked(0, 1))
	b.eval(`document.querySelector("[name=log]").click()`)
	b.eval(`Object.assign(document.querySelector("[name=smoothing]"), {value: 0.6}).dispatchEvent(new Event("input"))`)
	proceed()
	b.shows("at step 4", "last 0.125")
	b.awaits(inked(0, 1))

	// Dragging over the plot's right half leaves its left edge at a later step.
	b.awaits(`((over) => {
		const box = over.getBoundingClientRect();
		const mouse = (on, type, share) => on.dispatchEvent(new MouseEvent(type, {bubbles: true, clientX: box.left + share * box.width, clientY: box.top + 20, movementX: 5}));
		mouse(over, "mouseenter", 0.6); mouse(over, "mousedown", 0.6); mouse(over, "mousemove", 0.99); mouse(document, "mouseup", 0.99); mouse(over, "mousemove", 0.01);
		return /step [34]/.test(document.querySelector(".legend").innerText);
	})(document.querySelector(".u-over"))`)
	light := b.eval(`getComputedStyle(document.body).backgroundColor`)
	b.eval(`document.querySelector("nav button").click()`)
	b.awaits(fmt.Sprintf(`getComputedStyle(document.body).backgroundColor != %q`, light))

	b.eval(`window.confirm = () => true, document.querySelector("button.danger").click()`)
	b.shows("cancelled")
	u.ended("cancelled cancelled")
	b.do(chromedp.Navigate(address))
	b.shows("done")
	b.eval(`[...document.querySelectorAll("tbody input"), document.querySelector("header button")].forEach(e => e.click())`)
	b.shows("2 runs", "Settings that differ")
}
