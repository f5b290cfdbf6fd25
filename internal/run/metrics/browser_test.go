package metrics

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/test/testenv"
)

// A countingStore counts the bytes that are read from it.
type countingStore struct {
	dir.Store
	read atomic.Int64
}

func (s *countingStore) Get(ctx context.Context, key string, off int64) (io.ReadCloser, error) {
	body, err := s.Store.Get(ctx, key, off)
	return countingBody{ReadCloser: body, read: &s.read}, err
}

type countingBody struct {
	io.ReadCloser
	read *atomic.Int64
}

func (b countingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read.Add(int64(n))
	return n, err
}

// A script says what an attempt logs under one name in one folder.
type script struct {
	folder, name string
	count        int
	step         func(i int) int64
	// seed decides its values.
	seed uint64
}

func from(first, stride int64) func(int) int64 {
	return func(i int) int64 { return first + stride*int64(i) }
}

func stepless(int) int64 { return noStep }

// play records some scripts side by side, a few hundred values at a time.
func play(t testing.TB, r *Recorder, scripts ...script) {
	const round = 700
	values := make([]*rand.Rand, len(scripts))
	longest := 0
	for i, s := range scripts {
		values[i] = rand.New(rand.NewPCG(s.seed, 0))
		longest = max(longest, s.count)
	}
	for start := 0; start < longest; start += round {
		for i, s := range scripts {
			found := collector{folder: s.folder, file: "tfevents", gaps: map[string]*gaps{}}
			for n := start; n < min(start+round, s.count); n++ {
				found.now = 1_700_000_000_000 + int64(n)
				found.add(s.name, s.step(n), float64(values[i].IntN(2000)-1000)/8)
			}
			testenv.Must(t, addBatches(r, found.take()))
		}
	}
}

// checkPlot holds a plot to all the points that it stands for.
func checkPlot(t *testing.T, plot Plot, all points, limit int) {
	t.Helper()
	testenv.Equal(t, plot.Name+": the total", plot.Total, len(all.Values))
	if limit == 0 || len(all.Values) <= limit {
		if !reflect.DeepEqual(plot.Series, all.series(plot.Name, false)) && len(all.Values) > 0 {
			t.Fatalf("%s: its %d points are not the %d that were logged", plot.Name, len(plot.Values), len(all.Values))
		}
		return
	}
	if n := len(plot.Values); n > limit+2 || n < limit/4 || plot.Steps[0] != all.Steps[0] || plot.Steps[n-1] != slices.Max(all.Steps) {
		t.Fatalf("%s: for a limit of %d it has %d points, from %d to %d", plot.Name, limit, n, plot.Steps[0], plot.Steps[n-1])
	}

	start := 0
	for i, step := range plot.Steps {
		at, isLogged := slices.BinarySearch(all.Steps, step)
		if !isLogged || all.Values[at] != plot.Values[i] || all.Times[at] != plot.Times[i] {
			t.Fatalf("%s: the point at step %d was not logged", plot.Name, step)
		}
		if plot.Counts[i] == 0 {
			continue
		}
		values := all.Values[start:][:plot.Counts[i]]
		start += plot.Counts[i]
		near := plot.Values[i:min(i+4, len(plot.Values))]
		hasExtremes := slices.Contains(near, slices.Min(values)) && slices.Contains(near, slices.Max(values))
		if math.Abs(plot.Means[i]-mean(values)) > 1e-9 || !hasExtremes {
			t.Fatalf("%s: the stretch at step %d has the mean %g and the points %v", plot.Name, step, plot.Means[i], near)
		}
	}
}

func TestBrowserAgreesWithTheWholeJournals(t *testing.T) {
	s := &mem.Store{} // This is a bucket, and the other tests have a folder.
	attempts := [][]script{{
		{name: "resumed", count: 50_000, step: from(0, 2), seed: 1},
		{name: "counted", count: 20_000, step: stepless, seed: 2},
		{name: "twice", count: 10_000, step: func(i int) int64 { return int64(i / 2) }, seed: 3},
		{name: "mixed", count: 9000, step: from(0, 1), seed: 4},
		{name: "short", count: 30, step: from(5, 1000), seed: 5},
		{name: "undone", count: 9000, step: from(100, 1), seed: 6},
		{name: "copied", folder: "a", count: 9000, step: from(0, 1), seed: 7},
		{name: "copied", folder: "b", count: 20_000, step: from(0, 1), seed: 7},
		{name: "split", folder: "a", count: 9000, step: from(0, 1), seed: 8},
		{name: "split", folder: "b", count: 9000, step: from(0, 1), seed: 9},
	}, {
		{name: "resumed", count: 70_000, step: from(60_001, 1), seed: 10},
		{name: "counted", count: 2 * blockSize, step: stepless, seed: 11},
		{name: "mixed", count: 9000, step: stepless, seed: 12},
		{name: "undone", count: 5000, step: from(0, 1), seed: 13},
	}}
	folders := []string{"1/metrics", "2/metrics"}
	browser := NewBrowser(s)
	for i, scripts := range attempts {
		recorder := NewRecorder(s, folders[i]+"/0", t.TempDir())
		play(t, recorder, scripts...)
		testenv.Must(t, recorder.storeIndex(t.Context(), 0))
		// What follows the index is too little for a new one.
		play(t, recorder, script{name: "late", count: 5000, step: from(int64(i)*5000, 1)}, script{name: "counted", count: 9, step: stepless})
		testenv.Must(t, recorder.Close(t.Context()))
		news, err := browser.Update(t.Context(), folders[:i+1])
		testenv.Must(t, err)
		testenv.Equal(t, "there is news", news, true)
	}
	testenv.Equal(t, "the attempts read from an index", len(slices.DeleteFunc(slices.Clone(browser.byName["resumed"]),
		func(s *source) bool { return s.tracks[0].Blocks == nil })), 2)
	testenv.Equal(t, "the names", fmt.Sprint(browser.Names()), "[a/split b/split copied counted late mixed resumed short twice undone]")

	var reader Reader
	_, err := reader.Update(t.Context(), s, folders)
	testenv.Must(t, err)
	whole, _ := reader.Series()

	random := rand.New(rand.NewPCG(1, 2))
	ranges := []Range{allSteps, {From: 60_000, To: 60_001}, {From: -5, To: -1}, {From: 9, To: 3}}
	for range 4 {
		first := random.Int64N(30_000)
		ranges = append(ranges, Range{From: first, To: first + random.Int64N(90_000)})
	}
	for _, steps := range ranges {
		for _, limit := range []int{0, 2, 100, 1000} {
			plots, err := browser.Plots(t.Context(), Query{Steps: &steps, Limit: limit})
			testenv.Must(t, err)
			for i, series := range whole {
				all := points{Steps: series.Steps, Times: series.Times, Values: series.Values}
				checkPlot(t, plots[i], all.within(steps), limit)
			}
		}
	}
}

// longRun records some metrics of many points each.
func longRun(t testing.TB, metrics, count int) *countingStore {
	s := &countingStore{Store: dir.Store(t.TempDir())}
	recorder := NewRecorder(s, "metrics/0", t.TempDir())
	var scripts []script
	for i := range metrics {
		scripts = append(scripts, script{name: fmt.Sprint("m", i), count: count, step: from(0, 1), seed: uint64(i)})
	}
	play(t, recorder, scripts...)
	testenv.Must(t, recorder.Close(t.Context()))
	return s
}

func opened(t testing.TB, s store.Store) *Browser {
	browser := NewBrowser(s)
	_, err := browser.Update(t.Context(), []string{"metrics"})
	testenv.Must(t, err)
	return browser
}

func TestBrowserReadsOnlyWhatAPlotNeeds(t *testing.T) {
	s := longRun(t, 3, 100_000)
	index, err := store.Read(t.Context(), s.Store, "metrics-index/0")
	testenv.Must(t, err)

	browser := opened(t, s)
	_, err = browser.Plots(t.Context(), Query{Limit: 1000})
	testenv.Must(t, err)
	testenv.Equal(t, "the bytes read for every plot", s.read.Swap(0), int64(len(index)))

	for range 2 {
		_, err = browser.Plots(t.Context(), Query{Names: []string{"m1"}, Steps: &Range{From: 5000, To: 5500}, Limit: 1000})
		testenv.Must(t, err)
	}
	testenv.Equal(t, "the bytes read for a zoom", s.read.Load(), browser.byName["m1"][0].tracks[0].Blocks[1].Size)
}

func TestBrowserDoesWithoutAnIndexThatIsDamagedOrMissing(t *testing.T) {
	s := longRun(t, 1, 100_000)
	want, err := opened(t, s).Plots(t.Context(), Query{})
	testenv.Must(t, err)
	index, err := store.Read(t.Context(), s, "metrics-index/0")
	testenv.Must(t, err)

	index[len(index)/2] ^= 1
	testenv.Must(t, s.Put(t.Context(), "metrics-index/0", store.Bytes(index)))
	testenv.Must(t, s.Delete(t.Context(), "metrics-blocks"))
	for range 2 {
		got, err := opened(t, s).Plots(t.Context(), Query{})
		testenv.Must(t, err)
		testenv.Equal(t, "the plots are the same", reflect.DeepEqual(got, want), true)
		testenv.Must(t, s.Delete(t.Context(), "metrics-index"))
	}
}

func TestEachValueHasItsTime(t *testing.T) {
	s, folders := harvested(t, nil, []files{
		{"tfruns.d/metrics.json": `{"loss": [3, 2]}`},
		{"tfruns.d/metrics.json": `{"loss": [3, 9, 1]}`},
	})
	var r Reader
	_, err := r.Update(t.Context(), s, folders)
	testenv.Must(t, err)
	all, _ := r.Series()
	testenv.Equal(t, "the times", fmt.Sprint(all[0].Values, all[0].Times), "[3 9 1] [1000 2000 2000]")
}

// BenchmarkOpen opens a run of 150 metrics with 100,000 points each, with its index and without.
func BenchmarkOpen(b *testing.B) {
	s := longRun(b, 150, 100_000)
	for _, name := range []string{"index", "journal"} {
		b.Run(name, func(b *testing.B) {
			s.read.Store(0)
			for b.Loop() {
				_, err := opened(b, s).Plots(b.Context(), Query{Limit: 1000})
				testenv.Must(b, err)
			}
			b.ReportMetric(float64(s.read.Load())/float64(b.N)/1e6, "MB-read/op")
		})
		testenv.Must(b, s.Delete(b.Context(), "metrics-index"))
	}
}
