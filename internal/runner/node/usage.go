package node

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/run"
)

// A meter keeps track of what the node's processes use.
type meter struct {
	process.Meter
	usage run.Usage
	// busySum adds up how busy a GPU was, over gpuSamples readings.
	busySum    int
	gpuSamples int
	// workingGPUs has those that have been seen at work, by their place in a reading.
	workingGPUs map[int]bool
}

// sample reads the processes' memory and CPU time, and returns the usage so far.
func (m *meter) sample() run.Usage {
	m.Sample()
	m.usage.Memory = m.PeakMemory
	m.usage.CPUs = math.Round(10*m.PeakCPUs) / 10
	return m.usage
}

// addGPUs takes a reading of the node's GPUs, of which it asked for some.
func (m *meter) addGPUs(loads []gpu.Load, asked int) {
	if m.workingGPUs == nil {
		m.workingGPUs = map[int]bool{}
	}
	for i, load := range loads {
		if load.Busy > 0 {
			m.workingGPUs[i] = true
		}
		if load.Used >= m.usage.GPUMemory {
			m.usage.GPUMemory = load.Used
			m.usage.GPUCapacity = load.Total
		}
		m.busySum += load.Busy
		m.gpuSamples++
		m.usage.GPUBusy = m.busySum / m.gpuSamples
	}
	if len(loads) > 0 {
		m.usage.UnusedGPUs = max(min(asked, len(loads))-len(m.workingGPUs), 0)
	}
}

// gpuPatience is how long a job may take to get its GPUs to work. Sites that cancel idle jobs wait longer than this.
const gpuPatience = 10 * time.Minute

func (n *node) warnOfUnusedGPUs() {
	unused := n.meter.usage.UnusedGPUs
	if unused == 0 {
		return
	}
	n.note("%s has left %d of its %s unused for %s; some sites cancel such jobs",
		n.self, unused, text.Count(n.self.Role.Resources.GPUs, "GPU"), units.Duration(gpuPatience))
}

// measure samples the usage while the job runs, and reports it now and then.
func (n *node) measure(ctx context.Context) {
	const leastPause = 500 * time.Millisecond
	var told run.Usage
	var toldAt, gpusReadAt time.Time
	mayHaveGPUs := true
	warnOnce := sync.OnceFunc(n.warnOfUnusedGPUs)
	began := time.Now()
	pause := leastPause
	history := n.newHistory()
	defer history.close(context.WithoutCancel(ctx))

	for backoff.Sleep(ctx, pause) == nil {
		now := time.Now()
		n.meter.sample()
		history.addProcesses(now, n.meter.CPUs, n.meter.Memory)
		// Sampling grows rarer, and never takes more than a small part of one CPU.
		byAge := min(max(time.Since(began)/20, leastPause), 5*time.Second)
		byCost := min(300*time.Since(now), 30*time.Second)
		pause = max(byAge, byCost)

		if mayHaveGPUs && now.Sub(gpusReadAt) > 3*pause {
			loads := gpu.Loads(ctx, n.env)
			n.meter.addGPUs(loads, n.self.Role.Resources.GPUs)
			history.addGPUs(now, loads)
			gpusReadAt = now
			mayHaveGPUs = n.meter.gpuSamples > 0
		}

		history.writeIfDue(ctx, now)
		if now.Sub(began) > gpuPatience {
			warnOnce()
		}
		if usage := n.meter.usage; isWorthTelling(usage, told, now.Sub(toldAt), now.Sub(began)) {
			n.report(run.Event{Kind: run.Used, Usage: &usage})
			told = usage
			toldAt = now
		}
	}
}

// isWorthTelling is true at once if memory has grown by much, so that a node that is killed for it has said so.
// Other changes wait, the longer the older the attempt is.
func isWorthTelling(usage, told run.Usage, sinceTold, age time.Duration) bool {
	if usage.Memory > told.Memory+max(told.Memory/20, 32<<20) {
		return true
	}
	return usage != told && sinceTold > max(10*time.Second, age/5)
}
