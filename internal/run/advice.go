package run

import (
	"fmt"
	"math"
	"strconv"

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
	if gpus := v.gpusNeeded(); gpus < v.Asked.GPUs {
		settings = append(settings, "accelerators: "+accelerators(v.Asked.GPUType, gpus))
	}
	return settings
}

// gpusNeeded leaves one to a job that has held a GPU's memory, since its work may have fallen between the readings.
func (v RoleView) gpusNeeded() int {
	const heldByAnIdleGPU = 256 << 20
	least := 0
	if v.Peak.GPUMemory > heldByAnIdleGPU {
		least = 1
	}
	return max(v.Asked.GPUs-v.Peak.UnusedGPUs, least)
}

func accelerators(kind string, count int) string {
	if kind == "" || count == 0 {
		return strconv.Itoa(count)
	}
	return fmt.Sprintf(`"%s:%d"`, kind, count)
}
