package run

import (
	"math"

	"github.com/sortie/sortie/internal/plan"
)

// Usage is the most that one node has used. Its JSON is a public format.
type Usage struct {
	Memory int64   `json:"memory_bytes"`
	CPUs   float64 `json:"cpus"`
	// GPUMemory is that of the fullest GPU, which has GPUCapacity. GPUBusy is the mean, in per cent.
	GPUMemory   int64 `json:"gpu_memory_bytes,omitempty"`
	GPUCapacity int64 `json:"gpu_capacity_bytes,omitempty"`
	GPUBusy     int   `json:"gpu_busy_percent,omitempty"`
	// UnusedGPUs is how many of those that it asked for have never been seen at work.
	UnusedGPUs int `json:"unused_gpus,omitempty"`
}

// Asked is what a role asked for on each node; 0 if it did not say. Its JSON is a public format.
type Asked struct {
	Memory  int64  `json:"memory_bytes"`
	CPUs    int    `json:"cpus"`
	GPUs    int    `json:"gpus"`
	GPUType string `json:"gpu_type,omitempty"`
}

func askedOf(r plan.Resources) Asked {
	return Asked{Memory: r.Memory, CPUs: r.CPUs, GPUs: r.GPUs, GPUType: r.GPUType}
}

// peakOf returns the most that any node has used of each thing, or nil if there are none.
func peakOf(nodes map[int]Usage) *Usage {
	if len(nodes) == 0 {
		return nil
	}
	peak := Usage{UnusedGPUs: math.MaxInt}
	for _, u := range nodes {
		peak.Memory = max(peak.Memory, u.Memory)
		peak.CPUs = max(peak.CPUs, u.CPUs)
		peak.GPUMemory = max(peak.GPUMemory, u.GPUMemory)
		peak.GPUCapacity = max(peak.GPUCapacity, u.GPUCapacity)
		peak.GPUBusy = max(peak.GPUBusy, u.GPUBusy)
		peak.UnusedGPUs = min(peak.UnusedGPUs, u.UnusedGPUs)
	}
	return &peak
}
