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
	usage         run.Usage
	busy, samples int
}

func (m *meter) sample() run.Usage {
	m.Sample()
	m.usage.Memory, m.usage.CPUs = m.PeakMemory, math.Round(10*m.PeakCPUs)/10
	return m.usage
}

func (m *meter) add(loads []gpu.Load) {
	for _, l := range loads {
		if m.busy, m.samples = m.busy+l.Busy, m.samples+1; l.Used >= m.usage.GPUMemory {
			m.usage.GPUMemory, m.usage.GPUCapacity = l.Used, l.Total
		}
		m.usage.GPUBusy = m.busy / m.samples
	}
}

// measure reports the usage whenever memory has grown by much, so that a node that is killed for it has said so.
func (n *node) measure(ctx context.Context) {
	var told run.Usage
	var toldAt, gpusAt time.Time
	hasGPUs := true
	for began, pause := time.Now(), 500*time.Millisecond; backoff.Sleep(ctx, pause) == nil; {
		now := time.Now()
		n.meter.sample()
		// It grows rarer, and never takes more than a small part of one CPU.
		pause = max(min(max(time.Since(began)/20, 500*time.Millisecond), 5*time.Second), min(300*time.Since(now), 30*time.Second))
		if hasGPUs && now.Sub(gpusAt) > 3*pause {
			loads := gpu.Loads(ctx, n.env)
			n.meter.add(loads)
			gpusAt, hasGPUs = now, loads != nil || n.meter.samples > 0
		}
		if usage := n.meter.usage; usage.Memory > told.Memory+max(told.Memory/20, 32<<20) || usage != told && now.Sub(toldAt) > max(10*time.Second, now.Sub(began)/5) {
			n.report(run.Event{Kind: run.Used, Usage: &usage})
			told, toldAt = usage, now
		}
	}
}
