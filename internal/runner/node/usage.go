package node

import (
	"context"
	"math"
	"time"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/run"
)

// A meter keeps track of what the node's processes use.
type meter struct {
	process.Meter
	usage run.Usage
	// busySum adds up how busy a GPU was, over gpuSamples readings.
	busySum    int
	gpuSamples int
}

// sample reads the processes' memory and CPU time, and returns the usage so far.
func (m *meter) sample() run.Usage {
	m.Sample()
	m.usage.Memory = m.PeakMemory
	m.usage.CPUs = math.Round(10*m.PeakCPUs) / 10
	return m.usage
}

func (m *meter) addGPUs(loads []gpu.Load) {
	for _, load := range loads {
		if load.Used >= m.usage.GPUMemory {
			m.usage.GPUMemory = load.Used
			m.usage.GPUCapacity = load.Total
		}
		m.busySum += load.Busy
		m.gpuSamples++
		m.usage.GPUBusy = m.busySum / m.gpuSamples
	}
}

// measure samples the usage while the job runs, and reports it now and then.
func (n *node) measure(ctx context.Context) {
	const leastPause = 500 * time.Millisecond
	var told run.Usage
	var toldAt, gpusReadAt time.Time
	mayHaveGPUs := true
	began := time.Now()
	pause := leastPause

	for backoff.Sleep(ctx, pause) == nil {
		now := time.Now()
		n.meter.sample()
		// Sampling grows rarer, and never takes more than a small part of one CPU.
		byAge := min(max(time.Since(began)/20, leastPause), 5*time.Second)
		byCost := min(300*time.Since(now), 30*time.Second)
		pause = max(byAge, byCost)

		if mayHaveGPUs && now.Sub(gpusReadAt) > 3*pause {
			n.meter.addGPUs(gpu.Loads(ctx, n.env))
			gpusReadAt = now
			mayHaveGPUs = n.meter.gpuSamples > 0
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
