//go:build e2e && linux

package web

import (
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/test/browser"
	"github.com/sortie/sortie/test/testenv"
)

const plotNames = "main .grid figcaption .name"

func plot(name string) string { return fmt.Sprintf(".grid [data-plot=%q] ", name) }

// logged returns a project whose job, logsAll, logs a line for each step.
func logged(steps int, fields func(step int) string) map[string]string {
	var lines strings.Builder
	for step := range steps {
		fmt.Fprintf(&lines, "{\"step\": %d, %s}\n", step, fields(step))
	}
	return map[string]string{"logged": lines.String()}
}

const logsAll = `run: cat logged >>"$SORTIE_METRICS"`

// readOut points at the plot of loss, a share of the way across, and returns the step there and the numbers of each line's readout.
func readOut(t *testing.T, tab browser.Tab, share float64) (step int, lines [][]float64) {
	t.Helper()
	const name = "loss"
	tab.Point(0, 0)
	tab.Lists(plot(name)+".place", "")
	tab.Point(tab.Find(plot(name)+".pointer", "").At(share))
	tab.Find(plot(name)+".place", "step")
	texts := browser.Eval[[]string](tab, fmt.Sprintf("[...texts(%q), ...texts(%q)]", plot(name)+".place", plot(name)+".legend b"))
	_, err := fmt.Sscanf(texts[0], "step %d", &step)
	testenv.Must(t, err)
	for _, text := range texts[1:] {
		var numbers []float64
		for field := range strings.SplitSeq(text, " ± ") {
			number, err := strconv.ParseFloat(field, 64)
			testenv.Must(t, err)
			numbers = append(numbers, number)
		}
		lines = append(lines, numbers)
	}
	return step, lines
}

// shownAs fails a test unless a number is another, rounded to some digits.
func shownAs(t *testing.T, what string, got, want float64, digits int) {
	t.Helper()
	testenv.Equal(t, what, strconv.FormatFloat(got, 'g', digits, 64), strconv.FormatFloat(want, 'g', digits, 64))
}

// valuesOf returns every value of a run's metric, as `sortie metrics --csv` gets them.
func valuesOf(t *testing.T, r *client.Run, name string) []float64 {
	t.Helper()
	all, _, err := r.Metrics(t.Context())
	testenv.Must(t, err)
	for _, series := range all {
		if series.Name == name {
			return series.Values
		}
	}
	t.Fatalf("run %s has no metric %s", r.ID(), name)
	return nil
}

func TestZoomAndSmoothingUseEveryValue(t *testing.T) {
	l := newLab(t, logged(50_000, func(step int) string { return fmt.Sprintf(`"loss": %d`, step*7919%1000) }))
	r := l.ran(logsAll)
	values := valuesOf(t, r, "loss")
	tab := l.open(r.ID())

	tab.Set("[name=smoothing]", "0.95")
	tab.Find("path.raw", "")
	for _, share := range []float64{0.001, 0.4, 0.9} {
		step, lines := readOut(t, tab, share)
		var sum, weights float64
		for i, value := range values[:step+1] {
			weight := math.Pow(0.95, float64(step-i))
			sum += weight * value
			weights += weight
		}
		shownAs(t, fmt.Sprint("the smoothed value at step ", step), lines[0][0], sum/weights, 5)
	}
	tab.Reload()
	tab.Lists("output", "0.95")
	tab.Set("[name=smoothing]", "0")
	tab.Lists("path.raw")

	// A hundredth of the plot has 500 values, of which the whole plot draws about ten.
	box := tab.Find(".pointer", "")
	tab.Press(box.At(0.5))(box.At(0.51))
	tab.Awaits(`one("path.line").getAttribute("d").split("L").length > 490 && texts(".x-labels text").every((label) => label.startsWith("25"))`)
	step, lines := readOut(t, tab, 0.5)
	testenv.Equal(t, "the value in the middle", lines[0][0], values[step])
	testenv.Equal(t, "whether that is the middle of what was dragged over", math.Abs(float64(step)-25_250) < 50, true)
	tab.Click("button", "reset")
	tab.Find(".x-labels text", "10K")
}

func TestAxesTakeEveryNumber(t *testing.T) {
	l := newLab(t, logged(26, func(step int) string {
		return fmt.Sprintf(`"tiny": 1e-%d, "negative": -%d, "huge": %de36, "mixed": %d, "widest": %de307, "flat": 5e-324`,
			step, step+1, step+1, step-3, (step-13)*13/10)
	}))
	tab := l.open(l.ran(logsAll).ID() + "?log=flat")
	labels := func(name string) string { return plot(name) + ".y-labels text" }

	tab.Lists(labels("huge"), "0", "5e36", "1e37", "1.5e37", "2e37", "2.5e37")
	tab.Lists(labels("widest"), "-1e308", "0", "1e308")
	for _, name := range []string{"tiny", "negative", "mixed"} {
		tab.Click(plot(name)+"button", "log")
	}
	tab.Lists(labels("tiny"), "1e-24", "1e-18", "1e-12", "1e-6", "1")
	tab.Find(plot("negative"), "No value is above zero, so the axis stays linear")
	tab.Find(labels("negative"), "-20")
	tab.Find(plot("mixed"), "Values of zero or below have no place on a log axis")
	tab.Awaits(`all("path.line").length == 6 && all("path.line").every((path) => path.getBBox().width > 100)`)
}

func TestManyMetricsAreGroupedAndFiltered(t *testing.T) {
	l := newLab(t, logged(3, func(step int) string {
		fields := []string{fmt.Sprintf(`"lr": %d`, step)}
		for layer := range 60 {
			fields = append(fields, fmt.Sprintf(`"norm/layer%d": %d`, layer, step))
		}
		return strings.Join(append(fields, `"train/loss": 1, "val/loss": 2`), ", ")
	}))
	tab := l.open(l.ran(logsAll).ID())

	tab.Lists(".group summary", "norm 60", "train 1", "val 1")
	tab.Find(plot("norm/layer0")+"path.line", "")
	tab.Lists(plot("val/loss") + "path.line") // It is far out of view.
	tab.Type("[aria-label='Filter metrics']", "LOSS")
	tab.Lists(plotNames, "train/loss", "val/loss")
	tab.Click(plot("val/loss")+"[aria-label=Enlarge]", "")
	tab.Reload()
	tab.Awaits(`one("dialog path.line")?.getBBox().width > 1000`)
	tab.Click("dialog .close", "")
	tab.Lists("dialog")
}

// gate returns a command that waits, and a function that lets it go on.
func gate(t *testing.T) (wait string, open func()) {
	dir := testenv.Dir(t, nil)
	wait = fmt.Sprintf("until [ -e %s ]; do sleep 0.1; done", filepath.Join(dir, "open"))
	return wait, func() { testenv.Write(t, dir, map[string]string{"open": ""}) }
}

func TestPlotsFollowALiveRun(t *testing.T) {
	wait, proceed := gate(t)
	l := newLab(t, map[string]string{"train.sh": `
		mkdir train validation
		printf 'epoch,loss\n0,4\n' >train/log.csv
		` + wait + `
		printf '1,3\n' >>train/log.csv
		printf 'epoch,loss\n0,5\n' >validation/log.csv
		sleep 600`})
	tab := l.open(l.Submit("run: sh train.sh").ID())
	const metricNames = "section > .grid figcaption .name"

	tab.Lists(metricNames, "loss")
	tab.Shows("last 4")
	proceed()
	tab.Lists(metricNames, "train/loss", "validation/loss")
	tab.Shows("last 3", "last 5")

	tab.Set("[aria-label='x axis']", "time")
	tab.Find(plot("train/loss")+".x-labels text", "0s")
	tab.Awaits(fmt.Sprintf(`one(%q).getBBox().width > 100`, plot("train/loss")+"path.line"))
}

const seededScript = `for step in 0 1 2 3 4; do
	echo "{\"step\": $step, \"loss\": $((RATE * 10 + SEED * SEED * (step + 1)))}" >>"$SORTIE_METRICS"
done`

// checkMeans compares a plot's readout with the means and the sample standard deviations of some groups of runs.
func checkMeans(t *testing.T, tab browser.Tab, groups ...[]*client.Run) {
	t.Helper()
	tab.Awaits(fmt.Sprintf(`all("path.band").length == %d`, len(groups)))
	step, lines := readOut(t, tab, 0.5)
	testenv.Equal(t, "the step", step, 2)
	for i, group := range groups {
		var sum, squares float64
		for _, r := range group {
			value := valuesOf(t, r, "loss")[step]
			sum += value
			squares += value * value
		}
		n := float64(len(group))
		shownAs(t, "the mean", lines[i][0], sum/n, 5)
		shownAs(t, "the spread", lines[i][1], math.Sqrt((squares-sum*sum/n)/(n-1)), 3)
	}
}

func TestRunsThatDifferInTheirSeedAreAveraged(t *testing.T) {
	l := newLab(t, map[string]string{".gitignore": "sortie.yaml\n", "train.sh": seededScript})
	var runs []*client.Run
	var ids []string
	for _, env := range []string{"RATE=1 SEED=1", "RATE=1 SEED=2", "RATE=2 SEED=1", "RATE=2 SEED=3"} {
		r := l.ran("{name: job, run: " + env + " sh train.sh}")
		runs = append(runs, r)
		ids = append(ids, r.ID())
	}
	tab := l.open(strings.Join(ids, ","))

	checkMeans(t, tab, runs[:2], runs[2:])
	tab.Click("label", "Mean over seeds")
	tab.Awaits(`all("path.line").length == 4`)
	_, lines := readOut(t, tab, 0.75)
	testenv.Equal(t, "each run's value at step 3", fmt.Sprint(lines), "[[14] [26] [24] [56]]")
	tab.Click(".legend button", "$RATE=2 $SEED=3")
	tab.Reload()
	tab.Awaits(`all("path.line").length == 3`)
	tab.Lists(".legend [aria-pressed=false]", "$RATE=2 $SEED=3")
}

func TestSweepOverSeeds(t *testing.T) {
	l := newLab(t, map[string]string{"train.sh": "RATE=$SORTIE_PARAM_RATE SEED=$SORTIE_PARAM_SEED\n" + seededScript})
	sweep := l.ran("{name: tune, run: sh train.sh, sweep: {metric: loss, goal: minimize, parallel: 2, params: {rate: [2, 1], seed: [1, 2, 3]}}}")
	byRate := map[string][]*client.Run{}
	for _, trial := range l.Status(sweep).Trials {
		rate := string(trial.Params["rate"])
		byRate[rate] = append(byRate[rate], sweep.Trial(trial.Trial))
	}

	checkMeans(t, l.openReport(sweep), byRate["1"], byRate["2"])
	tab := l.open(sweep.ID())
	checkMeans(t, tab, byRate["1"], byRate["2"])
	tab.Lists(plot("loss")+".legend button", "rate=1 24 ± 12.1 n=3", "rate=2 34 ± 12.1 n=3")
	tab.Shows("33.333 ± 20.2")

	const dot = `[aria-label$="rate=2, loss 65"] circle`
	tab.Point(tab.Find(dot, "").At(0.5))
	tab.Shows("rate=2, loss 65")
	trial := regexp.MustCompile(`(trial \d): rate=2, loss 65`).FindStringSubmatch(tab.Text())[1]
	tab.Click(dot, "")
	tab.Lists("h1", "tune / "+trial)
	tab.Click("h1 a", "tune")
	tab.Lists("h1", "tune")

	tab.Click(".brand", "")
	tab.Lists("td.metric", "33.333")
}

func TestSettingSaysThatItsMeanLacksASeed(t *testing.T) {
	l := newLab(t, map[string]string{"train.sh": `echo '{"loss": 1}' >>"$SORTIE_METRICS"; test "$SORTIE_PARAM_SEED" = 1`})
	sweep := l.ran("{run: sh train.sh, sweep: {metric: loss, parallel: 2, params: {seed: [1, 2]}}}")

	l.open(sweep.ID()).Find("td a", "1 of 2 seeds")
}

func TestCancelOfATrialAndOfItsSweep(t *testing.T) {
	l := newLab(t, map[string]string{"train.sh": "sleep 600"})
	sweep := l.Submit("{name: tune, run: sh train.sh, sweep: {params: {x: [1, 2]}}}")
	tab := l.open(sweep.ID())
	tab.Run(answerYes)

	tab.Find("td .badge", "running")
	tab.Click("td a", "trial 1")
	tab.Click("button.danger", "Cancel this trial")
	tab.Awaits(`window.asked == "Cancel only trial 1? The rest of the sweep tune goes on."`)
	tab.Lists("header .badge", "cancelled")

	tab.Click(".facts a", "tune")
	tab.Lists("header .badge", "running")
	tab.Click("button.danger", "Cancel")
	tab.Awaits(`window.asked.startsWith("Cancel the whole sweep tune")`)
	tab.Lists("header .badge", "cancelled")
}
