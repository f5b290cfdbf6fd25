package process

import "time"

// A Meter measures this process's descendants together. It is not for concurrent use.
type Meter struct {
	// PeakMemory counts shared pages once, and PeakCPUs is how many were busy between two samples.
	PeakMemory int64
	PeakCPUs   float64

	peakResident int64
	cpu          time.Duration
	sampled      time.Time
}

// Sample takes a measurement. After the last process has ended, it still finds a peak that fell between two.
func (m *Meter) Sample() {
	pids, now := descendants(nil), time.Now()
	cpu, largest := reaped()
	var resident int64
	for _, pid := range pids {
		if p, ok := lookup(pid); ok {
			cpu, resident = cpu+p.cpu, resident+p.resident
		}
	}
	// The exact figure takes a walk through every page, so it is sought only when the rough one has grown.
	if resident > m.peakResident+m.peakResident/50 {
		m.peakResident, m.PeakMemory = resident, max(m.PeakMemory, proportional(pids, resident))
	}
	m.PeakMemory = max(m.PeakMemory, largest)
	// Over a short time, the kernel's ticks are too coarse.
	if !m.sampled.IsZero() {
		m.PeakCPUs = max(m.PeakCPUs, (cpu-m.cpu).Seconds()/max(now.Sub(m.sampled).Seconds(), 0.5))
	}
	m.cpu, m.sampled = cpu, now
}
