package process

import "time"

// A Meter measures this process's descendants together. It is not for concurrent use.
type Meter struct {
	// PeakMemory counts shared pages once, and PeakCPUs is how many were busy between two samples.
	PeakMemory int64
	PeakCPUs   float64
	// Memory and CPUs are the same for the latest sample. Memory takes the share of shared pages to be as it was at the peak.
	Memory int64
	CPUs   float64

	// unshared is what was left of peakResident when shared pages were counted once.
	unshared     int64
	peakResident int64
	cpu          time.Duration
	sampled      time.Time
}

// Sample takes a measurement. After the last process has ended, it still finds a peak that fell between two.
func (m *Meter) Sample() {
	pids := descendants(nil)
	now := time.Now()
	cpu, largest := reaped()
	var resident int64
	for _, pid := range pids {
		if p, ok := lookup(pid); ok {
			cpu += p.cpu
			resident += p.resident
		}
	}
	// The exact figure takes a walk through every page, so it is sought only when the rough one has grown.
	if resident > m.peakResident+m.peakResident/50 {
		m.peakResident = resident
		m.unshared = proportional(pids, resident)
		m.PeakMemory = max(m.PeakMemory, m.unshared)
	}
	m.Memory = int64(float64(m.unshared) * min(1, float64(resident)/float64(max(m.peakResident, 1))))
	m.PeakMemory = max(m.PeakMemory, largest)
	if !m.sampled.IsZero() {
		// Over a shorter time, the kernel's ticks are too coarse.
		elapsed := max(now.Sub(m.sampled), 500*time.Millisecond)
		m.CPUs = max(0, (cpu-m.cpu).Seconds()/elapsed.Seconds())
		m.PeakCPUs = max(m.PeakCPUs, m.CPUs)
	}
	m.cpu = cpu
	m.sampled = now
}
