package run

import (
	"fmt"
	"math"

	"github.com/sortie/sortie/internal/lib/units"
)

// Leaner returns the resources to ask for next time, as a job file has them, where the role used far less than it had.
// Each leaves room above the peak.
func (v RoleView) Leaner() []string {
	peak := v.Peak
	if peak == nil {
		return nil
	}
	var settings []string

	gigabytes := max(int64(math.Ceil(1.3*float64(peak.Memory)/float64(units.GB))), 1)
	if peak.Memory > 0 && 2*gigabytes*units.GB <= v.Asked.Memory {
		settings = append(settings, fmt.Sprintf("memory: %dGB", gigabytes))
	}
	cpus := max(int(math.Ceil(1.2*peak.CPUs)), 1)
	if 2*cpus <= v.Asked.CPUs {
		settings = append(settings, fmt.Sprintf("cpus: %d", cpus))
	}
	if v.Asked.GPUs > 0 && peak.GPUCapacity > 0 && peak.UnusedGPUs > 0 {
		settings = append(settings, fmt.Sprintf("accelerators: %d", max(v.Asked.GPUs-peak.UnusedGPUs, 0)))
	}
	return settings
}
