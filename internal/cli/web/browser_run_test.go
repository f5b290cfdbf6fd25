//go:build e2e && linux

package web

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/browser"
	"github.com/sortie/sortie/test/testenv"
)

func pictureOfWidth(t *testing.T, width int) string {
	var encoded bytes.Buffer
	testenv.Must(t, png.Encode(&encoded, image.NewGray(image.Rect(0, 0, width, 10))))
	return encoded.String()
}

func TestASeriesOfPicturesHasASlider(t *testing.T) {
	l := newLab(t, nil)
	r := l.submitTo("fake", "run: 'true'")
	for epoch := 1; epoch <= 50; epoch++ {
		clienttest.WriteOutputs(t, l.fake, r.ID(), map[string]string{fmt.Sprintf("epoch_%d.png", epoch): pictureOfWidth(t, epoch)})
	}

	for _, open := range []func() browser.Tab{
		func() browser.Tab { return l.open(r.ID()) },
		func() browser.Tab { return l.openReport(r) },
	} {
		tab := open()
		tab.Lists(".albums .name", "outputs/epoch_*.png")
		tab.Shows("epoch_50.png (50 of 50)")
		tab.Awaits(`one("img").naturalWidth == 50`)
		tab.Set(".slider input", "9")
		tab.Awaits(`one("img").naturalWidth == 10`)
		tab.Click("button.picture", "")
		tab.Awaits(`one("dialog img")?.clientWidth > 1000`)
		tab.Set("dialog .slider input", "0")
		tab.Awaits(`one("dialog img").naturalWidth == 1`)
	}
}

func TestFilesOpenOutsideTheDashboardsOrigin(t *testing.T) {
	const script = `<script>window.ranIn = origin</script>`
	l := newLab(t, nil)
	id := l.started("run: 'true'")
	clienttest.WriteOutputs(t, l.fake, id, map[string]string{
		"model 1&2%.pt": "\x00weights",
		"caf\xe9.txt":   "not UTF-8",
		"plot.html":     "<p>a plot</p>" + script,
		"plot.svg":      `<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7">` + script + "</svg>",
	})
	tab := l.open(id)
	link := func(text string) string {
		tab.Find(".files a", text)
		return browser.Eval[string](tab, fmt.Sprintf(`one(".files a", %q).href`, text))
	}

	_, body := send(t, newRequest(t, http.MethodGet, link("caf"), ""))
	testenv.Equal(t, "a file with an odd name", body, "not UTF-8")
	tab.Awaits(`one("img")?.naturalWidth == 7`)
	testenv.Equal(t, "where the picture's script ran", browser.Eval[string](tab, "window.ranIn"), "")
	pages := []string{link("plot.html"), link("plot.svg")}

	tab.Type("[aria-label='Filter files']", "model")
	tab.Lists(".files a", "outputs/model 1&2%.pt", "Save")
	saved := browser.Eval[[]string](tab, `fetch(one(".files a", "Save").href).then(async (r) => [r.headers.get("Content-Disposition"), await r.text()])`)
	clienttest.Equal(t, "what is saved", saved, []string{`attachment; filename="model 1&2%.pt"`, "\x00weights"})

	token := browser.Eval[string](tab, `new URLSearchParams(location.search).get("token")`)
	for _, address := range pages {
		page := browser.OpenUnchecked(t, address)
		page.Awaits(`window.ranIn == "null"`)
		testenv.Equal(t, "whether it can read the token", strings.Contains(browser.Eval[string](page, "location.href + document.referrer"), token), false)
		testenv.Equal(t, "whether it can ask the dashboard", browser.Eval[bool](page, `fetch(location.href).then(() => true, () => false)`), false)
	}
}

func numberedLines(prefix string, count int) string {
	var lines strings.Builder
	for i := 1; i <= count; i++ {
		fmt.Fprintf(&lines, "%s line %d of the log, with some more words to fill it\n", prefix, i)
	}
	return lines.String()
}

func TestWholeLogIsThereByProcessAndAttempt(t *testing.T) {
	l := newLab(t, nil)
	id := l.started("{run: 'true', procs_per_node: 2, retries: 1}")
	second := plan.Process{Role: "main", Index: 1}
	l.fake.Print(t, id, "early\n")
	l.fake.PrintAs(t, id, second, numberedLines("old", 3000)+"a \x1b[31mNeedle\x1b[0m here\n"+numberedLines("older", 3000))
	l.fake.Emit(t, id, run.Event{Kind: run.Ended, Outcome: &run.Outcome{Reason: run.ReasonExited, ExitCode: 1}})
	l.fake.Start(t, id)
	long := numberedLines("new", 3000)
	l.fake.Print(t, id, long+"10%\r20%")
	l.fake.PrintAs(t, id, second, "another needle\n")
	tab := l.open(id)
	const search = "[aria-label='Search the log']"

	tab.Shows("new line 3000 ", "20%")
	l.fake.Print(t, id, "\r100%\ndone\n")
	tab.Find(".log", "fill it\n100%\ndone")
	tab.Click(".log button", "Earlier lines")
	tab.Shows("new line 1000 ")
	tab.Click(".log button", "Earlier lines")
	tab.Lists(".log", long+"100%\ndone")

	tab.Type(search, "a needle")
	tab.Lists(".match", "attempt 1 main/1:3001 a Needle here")
	tab.Type(search, "needle")
	tab.Shows("Found in 2 lines")
	tab.Click(".match button", "3001")
	tab.Lists(".log mark", "a Needle here")
	tab.Shows("old line 3000 ", "older line 1 ", "Later lines")
	tab.Awaits(`Math.abs(one(".log mark").offsetTop - one(".log").scrollTop - one(".log").clientHeight / 2) < 2`)
	tab.Click("header button", "Start")
	tab.Shows("old line 1 ")

	tab.Set("[aria-label=Process]", "main/0")
	tab.Lists(".log", "early")
	testenv.Equal(t, "the saved log", browser.Eval[string](tab, `fetch(one("header a", "Save").href).then((r) => r.text())`), "early\n")
	tab.Set("[aria-label=Attempt]", "2")
	tab.Set("[aria-label=Process]", "main/1")
	tab.Lists(".log", "another needle")
}

func TestLivePageKeepsWhatTheUserIsDoing(t *testing.T) {
	l := newLab(t, nil)
	id := l.started("{name: job, run: 'true'}")
	l.fake.Print(t, id, numberedLines("first", 100))
	tab := l.open("")
	awaitsChangeOf := func(selector string) {
		text := fmt.Sprintf("one(%q).textContent", selector)
		tab.Awaits(fmt.Sprintf("%s != %q", text, browser.Eval[string](tab, text)))
	}

	// The table changes between the press of the button and its release.
	tab.Shows("running")
	link := tab.Find(runNames, "job")
	release := tab.Press(link.At(0.5))
	awaitsChangeOf(".experiments tbody")
	release(link.At(0.5))
	tab.Shows("first line 100 ")

	tab.Click("summary", "The resolved job")
	tab.Run(`one(".log").scrollTo(0, 100), one("button.danger").focus(), getSelection().selectAllChildren(one(".facts code"))`)
	awaitsChangeOf(".facts")
	l.fake.Print(t, id, numberedLines("second", 100))
	tab.Shows("second line 100 ")
	kept := browser.Eval[[]any](tab, `[one(".log").scrollTop, document.activeElement.textContent, String(getSelection()), one("details").open]`)
	clienttest.Equal(t, "the scrolling, focus, selection and open part", kept, []any{100.0, "Cancel", id, true})
}

func TestCancelShowsAtOnce(t *testing.T) {
	l := newLab(t, map[string]string{"train.sh": "trap '' TERM; echo ready; sleep 600"})
	r := l.Submit("{name: stubborn, run: sh train.sh}")
	tab := l.open(r.ID())
	tab.Run(answerYes)
	tab.Find(".log", "ready")

	// The state is read before the server can have answered.
	state := browser.Eval[string](tab, `(one("button.danger").click(), Promise.resolve().then(() => one("header .badge").textContent))`)

	testenv.Equal(t, "the state", state, "cancelling")
	tab.Lists("button.danger")
	tab.Click(".brand", "")
	tab.Find(".experiments .badge", "cancel")
}

func TestPageLeadsToWhatARunWasMadeFrom(t *testing.T) {
	l := newLab(t, nil)
	l.ran("{name: prepare, run: touch data}")
	l.Write(map[string]string{jobfile.DefaultFile: "{name: train, run: 'true'}"})
	job, problems := jobfile.Load("", jobfile.Flags{From: "prepare"})
	testenv.Must(t, problems.Err())
	later, err := l.Client.Check(t.Context(), job, "").Submit(t.Context())
	testenv.Must(t, err)
	l.Await(later)

	tab := l.open(later.ID())

	tab.Shows("Made from prepare", "copies of its files")
	tab.Click("p a", "prepare")
	tab.Lists("h1", "prepare")
}
