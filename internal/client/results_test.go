//go:build unix

package client_test

import (
	"testing"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/test/testenv"
)

// loggingRun returns a run that has logged these lines as its metrics. It has a real runner, which files them.
func loggingRun(t *testing.T, u *clienttest.User, lines string) *client.Run {
	t.Helper()
	u.Write(map[string]string{"lines": lines, "train.sh": `cat lines >>"$SORTIE_METRICS"`})
	r := u.Submit("{run: sh train.sh}")
	u.Await(r)
	return r
}

func resultsOf(t *testing.T, r *client.Run) *client.Results {
	t.Helper()
	stored, err := r.Load(t.Context())
	testenv.Must(t, err)
	results := stored.Results()
	for _, want := range []bool{true, false} {
		hasNews, err := results.Update(t.Context())
		testenv.Must(t, err)
		clienttest.Equal(t, "whether there is news", hasNews, want)
	}
	return results
}

func TestBandsAverageEachMetricOverTheRunsThatHaveIt(t *testing.T) {
	u := clienttest.NewUser(t, nil)
	first := loggingRun(t, u, `{"step": 1, "loss": 4, "score": 7}`+"\n"+`{"step": 2, "loss": 1}`+"\n")
	second := loggingRun(t, u, `{"step": 1, "loss": 6}`+"\n"+`{"step": 2, "loss": 3}`+"\n")

	bands, err := client.Bands(t.Context(), []*client.Results{resultsOf(t, first), resultsOf(t, second)}, metrics.Query{})
	testenv.Must(t, err)
	means := map[string][]float64{}
	counts := map[string][]int{}
	for _, band := range bands {
		means[band.Name] = band.Values
		counts[band.Name] = band.Runs
	}
	clienttest.Equal(t, "the means", means, map[string][]float64{"loss": {5, 2}, "score": {7}})
	clienttest.Equal(t, "the runs at each step", counts, map[string][]int{"loss": {2, 2}, "score": {1}})
}

func TestDetailsComeInTheOrderOfTheRuns(t *testing.T) {
	u := clienttest.NewUser(t, nil)
	sound := loggingRun(t, u, `{"step": 1, "loss": 4, "score": 7}`+"\n"+`{"step": 2, "loss": 1}`+"\n")
	diverged := loggingRun(t, u, `{"step": 1, "loss": 6}`+"\n"+`{"step": 2, "loss": NaN}`+"\n")

	extras := client.Extras{Command: true, Size: true, Metrics: []string{"loss", "accuracy"}}
	details, err := u.Client.Detail(t.Context(), []*client.Run{diverged, sound}, extras)
	testenv.Must(t, err)
	clienttest.Equal(t, "the metrics of the run that diverged", details[0].Metrics, map[string]*float64{"loss": nil})
	clienttest.Equal(t, "those of the other", details[1].Metrics, map[string]*float64{"loss": new(1.0)})
	for _, d := range details {
		clienttest.Equal(t, "the command", d.Command, "sh train.sh")
		clienttest.Equal(t, "whether its folder was measured", d.Bytes != nil && *d.Bytes > 0, true)
	}
}
