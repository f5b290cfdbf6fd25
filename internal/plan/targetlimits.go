package plan

import (
	"slices"
	"time"
)

// TargetLimits are what a user allows their own runs on a target. A limit that is nil or zero is not set.
type TargetLimits struct {
	// GPUs is the most that all unfinished runs may hold together. It may be set to 0.
	GPUs *int `json:"gpus,omitempty"`
	// Runs is the most that may be unfinished.
	Runs int `json:"runs,omitempty"`
	// Time is the longest time limit that one run may have.
	Time time.Duration `json:"time_ns,omitempty"`
}

// NeedsAdmission reports whether the run may be queued only if the target's other runs leave room for it.
// A guest takes nothing beyond what its hold has.
func (p *Plan) NeedsAdmission() bool {
	limits := p.Target.Limits
	return p.In == "" && (limits.GPUs != nil || limits.Runs > 0)
}

// AcceleratorsPerWorker counts the GPUs and the TPU chips of a plain run, or of one trial of a sweep.
func (p *Plan) AcceleratorsPerWorker() int {
	count := 0
	for _, node := range p.Nodes() {
		_, _, chips := node.Role.Resources.TPUShape()
		count += node.Role.Resources.GPUs + chips
	}
	return count
}

// Accelerators is the most GPUs and TPU chips that the run holds at one time.
func (p *Plan) Accelerators() int { return p.AcceleratorsPerWorker() * p.Workers() }

// PeakAccelerators bounds what some unfinished runs can hold at one time.
// A run that waits for another of them starts after that one's end, so the two are not added up.
func PeakAccelerators(runs []*Plan) int {
	ids := map[string]bool{}
	for _, p := range runs {
		ids[p.ID] = true
	}

	const waitsForNone = ""
	followers := map[string][]*Plan{}
	for _, p := range runs {
		awaited := waitsForNone
		if at := slices.IndexFunc(p.After, func(e Earlier) bool { return ids[e.ID()] }); at >= 0 {
			awaited = p.After[at].ID()
		}
		followers[awaited] = append(followers[awaited], p)
	}

	var peakAfter func(id string) int
	peakAfter = func(id string) int {
		sum := 0
		for _, p := range followers[id] {
			sum += max(p.Accelerators(), peakAfter(p.ID))
		}
		return sum
	}
	return peakAfter(waitsForNone)
}
