//go:build unix

package report_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/client/report"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func TestMain(m *testing.M) { backendtest.Main(m) }

func build(t *testing.T, builders ...*report.Builder) []report.Report {
	t.Helper()
	reports, err := report.Build(t.Context(), builders)
	testenv.Must(t, err)
	return reports
}

func TestReportFollowsARunToItsEnd(t *testing.T) {
	const token = "hf_abcdefghijklmnopqrstuvwxyz01234567"
	u := clienttest.NewUser(t, nil)
	fake := u.Fake(config.LocalName)
	r := u.Submit("{run: 'true', procs_per_node: 2}")
	builder := report.NewBuilder(r)
	fake.Start(t, r.ID())
	fake.Print(t, r.ID(), "10%\r100%\n")

	live := build(t, builder)[0]
	clienttest.Equal(t, "the state", live.State, run.Running)
	clienttest.Equal(t, "the log", live.Log, "main/0 100%\n")

	fake.Print(t, r.ID(), "using "+token+"\nTraceback (most recent call last):\nKeyError: 'lr'\n")
	clienttest.WriteOutputs(t, fake, r.ID(), map[string]string{"model": "weights", "plot.PNG": "abc"})
	fake.Finish(t, r.ID(), 1)

	ended := build(t, builder)[0]
	clienttest.Equal(t, "the state", ended.State, run.Failed)
	clienttest.Equal(t, "the cause", ended.Why.Cause, "user-exception")
	clienttest.Equal(t, "the files", ended.Files, []report.File{
		{Path: "outputs/model", Size: 7},
		{Path: "outputs/plot.PNG", Size: 3, Image: "data:image/png;base64,YWJj"},
	})
	all, err := json.Marshal(ended)
	testenv.Must(t, err)
	clienttest.Equal(t, "whether it shows the token", strings.Contains(string(all), token), false)

	// A run that has ended is not read again.
	testenv.Must(t, r.ForceRemove(t.Context()))
	clienttest.Equal(t, "the next report", build(t, builder)[0], ended)
}

func TestComparisonShowsHowTheCodeDiffers(t *testing.T) {
	u := clienttest.NewUser(t, map[string]string{"train.py": "lr = 1\n", "weights.bin": "\x00a", "same.py": ""})
	u.Fake(config.LocalName)
	first := u.Submit("run: 'true'")
	u.Write(map[string]string{"train.py": "lr = 20\n", "weights.bin": "\x00bb", "new.py": "new\n"})
	second := u.Submit("run: 'true'")

	reports := build(t, report.NewBuilder(first), report.NewBuilder(second))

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
func TestSweepHasCurvesAndItsTrialsHaveSeries(t *testing.T) {
	u := clienttest.NewUser(t, map[string]string{"train.sh": `
		for step in 1 2; do echo "{\"step\": $step, \"loss\": $SORTIE_PARAM_X}" >>"$SORTIE_METRICS"; done`})
	r := u.Submit("{run: sh train.sh, sweep: {metric: loss, goal: minimize, params: {x: [5, 4]}}}")
	u.Await(r)

	reports := build(t, report.NewBuilder(r), report.NewBuilder(r.Trial(1)))

	var curves []string
	for _, curve := range reports[0].Curves {
		curves = append(curves, fmt.Sprint(curve.Name, " ", curve.Values))
	}
	clienttest.Equal(t, "the curves", curves, []string{"trial 2 [4 4]", "trial 1 [5 5]"})
	clienttest.Equal(t, "the trial's series", reports[1].Series[0].Name, "loss")
}
