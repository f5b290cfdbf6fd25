package node

import (
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/run/metrics"
)

// nodesWithHistory is how many of a role's nodes record their use over time. More could not be told apart in a plot.
const nodesWithHistory = 8

// A history records what a node uses over time, as metrics whose steps are seconds since 1970.
type history struct {
	// recorder is nil on a node that records nothing.
	recorder *metrics.Recorder
	// prefix tells the node from the run's others.
	prefix string
	// pending holds the readings since the time written, by name.
	pending        map[string]*metrics.Batch
	began, written time.Time
	// latest has the last step of each name.
	latest map[string]int64
}

func (n *node) newHistory() *history {
	now := time.Now()
	h := &history{pending: map[string]*metrics.Batch{}, latest: map[string]int64{}, began: now, written: now}
	if n.self.Rank < nodesWithHistory {
		h.recorder = metrics.NewRecorder(n.Store, n.folder.UsageOf(n.Attempt, n.Number), os.TempDir())
	}
	if len(n.Plan.Nodes()) > 1 {
		h.prefix = fmt.Sprintf("%s/%d/", n.self.Role.Name, n.self.Rank)
	}
	return h
}

// add takes a reading, unless that second has one.
func (h *history) add(name string, at time.Time, value float64) {
	if h.recorder == nil || at.Unix() <= h.latest[name] {
		return
	}
	h.latest[name] = at.Unix()
	if h.pending[name] == nil {
		h.pending[name] = &metrics.Batch{Name: h.prefix + name}
	}
	h.pending[name].Append(at.Unix(), at.UnixMilli(), value)
}

func (h *history) addProcesses(at time.Time, cpus float64, memory int64) {
	if memory > 0 { // Otherwise no process runs, or the system does not tell.
		h.add("cpu", at, math.Round(100*cpus)/100)
		h.add("memory", at, float64(memory))
	}
}

func (h *history) addGPUs(at time.Time, loads []gpu.Load) {
	for i, load := range loads {
		h.add(fmt.Sprintf("gpu%d/busy", i), at, float64(load.Busy))
		h.add(fmt.Sprintf("gpu%d/memory", i), at, float64(load.Used))
	}
}

// writeIfDue writes less often as the attempt grows older, since a bucket bills each write.
// The history is not worth a word to the user if the store fails, which the logs then report.
func (h *history) writeIfDue(ctx context.Context, now time.Time) {
	pause := min(max(now.Sub(h.began)/10, 3*time.Second), time.Minute)
	if h.recorder != nil && now.Sub(h.written) >= pause {
		h.written = now
		h.write()
		_ = h.recorder.UpdateIndex(ctx)
	}
}

func (h *history) write() {
	for _, name := range slices.Sorted(maps.Keys(h.pending)) {
		_ = h.recorder.Add(h.pending[name])
	}
	clear(h.pending)
}

// close stores the rest. An attempt that has ended before the first write is too short to have a history.
func (h *history) close(ctx context.Context) {
	if h.written.After(h.began) {
		h.write()
		_ = h.recorder.Close(ctx)
	}
}
