//go:build unix

package report_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/client/report"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

func TestMain(m *testing.M) { backendtest.Main(m) }

func pageOf(t *testing.T, b *report.Builder, runs ...*client.Run) report.Page {
	t.Helper()
	page, err := b.Page(t.Context(), runs)
	testenv.Must(t, err)
	return page
}

func save(t *testing.T, runs ...*client.Run) report.Saved {
	t.Helper()
	saved, err := report.Save(t.Context(), runs)
	testenv.Must(t, err)
	return saved
}

func TestReportFollowsARunToItsEnd(t *testing.T) {
	const token = "hf_abcdefghijklmnopqrstuvwxyz01234567"
	u := clienttest.NewUser(t, nil)
	fake := u.Fake(config.LocalName)
	r := u.Submit("{run: 'true', procs_per_node: 2}")
	builder := report.NewBuilder()
	fake.Start(t, r.ID())
	fake.Print(t, r.ID(), "10%\r100%\n")

	clienttest.Equal(t, "the state", pageOf(t, builder, r).Runs[0].State, run.Running)
	clienttest.Equal(t, "the log", save(t, r).Page.Runs[0].Logs[0].Text, "100%\n")

	fake.Print(t, r.ID(), "using "+token+"\nTraceback (most recent call last):\nKeyError: 'lr'\n")
	clienttest.WriteOutputs(t, fake, r.ID(), map[string]string{"model": "weights", "plot.PNG": "abc"})
	fake.Finish(t, r.ID(), 1)

	ended := pageOf(t, builder, r)
	clienttest.Equal(t, "the state", ended.Runs[0].State, run.Failed)
	clienttest.Equal(t, "the cause", ended.Runs[0].Why.Cause, "user-exception")
	saved := save(t, r)
	clienttest.Equal(t, "the first file", saved.Files.Files[0], report.File{Path: "outputs/model", Size: 7, Query: "path=outputs%2Fmodel"})
	clienttest.Equal(t, "the picture", saved.Files.Albums[0].Pictures[0].Data, "data:image/png;base64,YWJj")
	part, err := builder.LogAfter(t.Context(), r, report.LogQuery{}, 0)
	testenv.Must(t, err)
	matches, err := builder.SearchLogs(t.Context(), r, report.LogQuery{}, "USING")
	testenv.Must(t, err)
	clienttest.Equal(t, "the line that is found", matches.First[0].Line, 2)
	all, err := json.Marshal([]any{saved, part, matches})
	testenv.Must(t, err)
	clienttest.Equal(t, "whether it shows the token", strings.Contains(string(all), token), false)

	// A run that has ended is not read again.
	testenv.Must(t, r.ForceRemove(t.Context()))
	clienttest.Equal(t, "the next page", pageOf(t, builder, r), ended)
}

func TestNewMetricShowsWhicheverReadHasFailed(t *testing.T) {
	u := clienttest.NewUser(t, nil)
	fake := u.Fake(config.LocalName)
	submitted := u.Submit("run: 'true'")
	fake.Start(t, submitted.ID())
	faults := &storetest.Injector{Fault: storetest.FailBefore}
	c := u.NewClient(u.Reporter)
	c.Open = func(settings backend.Config) (target.Target, error) { return fake.OpenFaulty(settings, faults) }
	r := c.Run(submitted.Entry)
	builder := report.NewBuilder()
	pageOf(t, builder, r)

	// Each of the first calls that a page makes fails in turn, just after a new metric has been logged.
	for call := 1; call <= 30; call++ {
		key := fmt.Sprint(run.Folder(r.ID()).Metrics(1), "/", call)
		recorder := metrics.NewRecorder(fake.Store, key, t.TempDir())
		testenv.Must(t, recorder.Add(&metrics.Batch{Name: fmt.Sprint("loss", call), Values: []float64{1}}))
		testenv.Must(t, recorder.Close(t.Context()))

		faults.At = len(faults.Calls()) + call
		_, _ = builder.Page(t.Context(), []*client.Run{r}) // It may fail.
		struck, _ := faults.Struck()
		faults.At = 0

		clienttest.Equal(t, fmt.Sprint("the metrics after a failure of ", struck), len(pageOf(t, builder, r).Metrics), call)
	}
}

func TestPartsOfALogAddUpInBothDirections(t *testing.T) {
	u := clienttest.NewUser(t, nil)
	fake := u.Fake(config.LocalName)
	r := u.Submit("run: 'true'")
	fake.Start(t, r.ID())
	random := rand.New(rand.NewPCG(1, 2))
	var lines strings.Builder
	for i := range 100 {
		fmt.Fprintln(&lines, i, strings.Repeat("é", random.IntN(1500)))
	}
	whole := lines.String()
	fake.Print(t, r.ID(), whole)
	builder := report.NewBuilder()
	pageOf(t, builder, r)

	var forwards, backwards string
	for at := int64(0); at < int64(len(whole)); {
		part, err := builder.LogAfter(t.Context(), r, report.LogQuery{}, at)
		testenv.Must(t, err)
		forwards += part.Text
		at = part.End
	}
	for at := int64(len(whole)); at > 0; {
		part, err := builder.LogBefore(t.Context(), r, report.LogQuery{}, at)
		testenv.Must(t, err)
		backwards = part.Text + backwards
		at = part.Start
	}

	clienttest.Equal(t, "whether each is the log", []bool{forwards == whole, backwards == whole}, []bool{true, true})
}

func TestReportKeepsTheEndsOfALongSeriesOfPictures(t *testing.T) {
	u := clienttest.NewUser(t, nil)
	fake := u.Fake(config.LocalName)
	r := u.Submit("run: 'true'")
	for epoch := 1; epoch <= 12; epoch++ {
		clienttest.WriteOutputs(t, fake, r.ID(), map[string]string{fmt.Sprintf("%d.png", epoch): strings.Repeat("x", 2500<<10)})
	}

	var labels []string
	for _, picture := range save(t, r).Files.Albums[0].Pictures {
		labels = append(labels, picture.Label)
	}

	clienttest.Equal(t, "the pictures", labels, []string{"outputs/1.png", "outputs/6.png", "outputs/12.png"})
}

func TestOnlyRunsOfTheSameCodeAreAveragedOverSeeds(t *testing.T) {
	u := clienttest.NewUser(t, map[string]string{".gitignore": "sortie.yaml\n"})
	u.Fake(config.LocalName)
	submit := func(flags string) *client.Run { return u.Submit("{name: job, run: 'true " + flags + "'}") }
	runs := []*client.Run{submit("--lr=1 --seed=1"), submit("--lr=1 --seed=2"), submit("--lr=2 --seed=1")}
	u.Write(map[string]string{"train.py": "changed"})
	runs = append(runs, submit("--lr=2 --seed=2"))

	page := pageOf(t, report.NewBuilder(), runs...)

	clienttest.Equal(t, "the first line's label", page.Lines[0].Label, "--lr=1 --seed=1")
	clienttest.Equal(t, "the means", page.Means, []report.Line{
		{Label: "--lr=1", Runs: []string{runs[0].ID(), runs[1].ID()}},
		{Label: "--lr=2 " + runs[2].ID(), Runs: []string{runs[2].ID()}},
		{Label: "--lr=2 " + runs[3].ID(), Runs: []string{runs[3].ID()}},
	})
}

func TestComparisonShowsHowTheCodeDiffers(t *testing.T) {
	u := clienttest.NewUser(t, map[string]string{"train.py": "lr = 1\n", "weights.bin": "\x00a", "same.py": ""})
	u.Fake(config.LocalName)
	first := u.Submit("run: 'true'")
	u.Write(map[string]string{"train.py": "lr = 20\n", "weights.bin": "\x00bb", "new.py": "new\n"})
	second := u.Submit("run: 'true'")

	reports := save(t, first, second).Page.Runs

	clienttest.Equal(t, "the first run's diffs", reports[0].Diffs, nil)
	diffs := reports[1].Diffs
	clienttest.Equal(t, "the files that differ", len(diffs), 3)
	clienttest.Contains(t, diffs[0].Path+" "+diffs[0].Text, "new.py", "+new\n")
	clienttest.Equal(t, "a text's diff", diffs[1], report.Diff{Path: "train.py", Text: "@@ -1 +1 @@\n-lr = 1\n+lr = 20\n"})
	clienttest.Equal(t, "a binary's diff", diffs[2].Text, "it differs, in what cannot be shown as text")

	path, err := report.DefaultPath([]*client.Run{first, second})
	testenv.Must(t, err)
	clienttest.Equal(t, "the path", path, "sortie-runs/"+first.ID()+"-and-1-more.html")
}

// This test has a real runner, since only that makes trials and reads metrics.
func TestSweepHasTheCurvesOfItsTrials(t *testing.T) {
	u := clienttest.NewUser(t, map[string]string{"train.sh": `
		for step in 1 2; do echo "{\"step\": $step, \"loss\": $SORTIE_PARAM_X}" >>"$SORTIE_METRICS"; done`})
	r := u.Submit("{run: sh train.sh, sweep: {metric: loss, goal: minimize, params: {x: [5, 4]}}}")
	u.Await(r)

	saved := save(t, r)

	var curves []string
	for _, line := range saved.Page.Lines {
		curves = append(curves, fmt.Sprint(line.Label, " ", saved.Curves[line.Runs[0]]["loss"].Values))
	}
	clienttest.Equal(t, "the curves", curves, []string{"trial 2 [4 4]", "trial 1 [5 5]"})

	// A page that has been left open may ask a builder that has forgotten its runs.
	mean, err := report.NewBuilder().Curve(t.Context(), []*client.Run{r.Trial(1), r.Trial(2)}, report.CurveQuery{Metric: "loss"})
	testenv.Must(t, err)
	clienttest.Equal(t, "the mean", mean.Values, []float64{4.5, 4.5})
}
