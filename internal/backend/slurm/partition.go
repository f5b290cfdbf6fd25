package slurm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/plan"
)

// A partition is one of a cluster's queues, with its nodes.
type partition struct {
	name     string
	settings settings
	kinds    []nodeKind
}

// A nodeKind is a number of nodes with the same hardware.
type nodeKind struct {
	count, cpus int
	memory      int64
	// gpus counts a node's GPUs by type. The type is "" where the site names none.
	gpus map[string]int
	// features are the names that a constraint can ask for.
	features []string
}

func (k nodeKind) hasGPUs() bool { return k.hasAtLeast(plan.Resources{GPUs: 1}) }

// hasAtLeast reports whether one such node can give r.
func (k nodeKind) hasAtLeast(r plan.Resources) bool {
	gpus := 0
	for name, count := range k.gpus {
		if r.GPUType == "" || r.GPUType == name {
			gpus += count
		}
	}
	return k.cpus >= r.CPUs && k.memory >= r.Memory && gpus >= r.GPUs
}

// hardware describes one such node.
func (k nodeKind) hardware() string {
	parts := []string{describeShape(plan.Resources{CPUs: k.cpus, Memory: k.memory})}
	for _, name := range slices.Sorted(maps.Keys(k.gpus)) {
		if count := k.gpus[name]; count > 0 {
			parts = append(parts, describeShape(plan.Resources{GPUs: count, GPUType: name}))
		}
	}
	return strings.Join(parts, ", ")
}

func (p partition) isDefault() bool { return p.settings["Default"] == "YES" }

func (p partition) isUp() bool { return cmp.Or(p.settings["State"], "UP") == "UP" }

// isExclusive reports whether every job gets whole nodes.
func (p partition) isExclusive() bool { return p.settings["OverSubscribe"] == "EXCLUSIVE" }

// maxTime returns the longest that a job may ask for, or 0 if there is no limit.
func (p partition) maxTime() time.Duration { return parseTime(p.settings["MaxTime"]) }

// defaultTime returns the limit of a job that names none, or 0 if it has none.
func (p partition) defaultTime() time.Duration {
	return cmp.Or(parseTime(p.settings["DefaultTime"]), p.maxTime())
}

// gpuTypes lists the types of the partition's GPUs, in order.
func (p partition) gpuTypes() []string {
	var types []string
	for _, kind := range p.kinds {
		for name := range kind.gpus {
			types = append(types, name)
		}
	}
	slices.Sort(types)
	return slices.Compact(types)
}

// capacity counts the partition's nodes that have at least r.
func (p partition) capacity(r plan.Resources) int {
	nodes := 0
	for _, kind := range p.kinds {
		if kind.hasAtLeast(r) {
			nodes += kind.count
		}
	}
	return nodes
}

// size counts all of the partition's nodes.
func (p partition) size() int { return p.capacity(plan.Resources{}) }

// byHardware returns the kinds of node, with those that differ only in their features counted together.
func (p partition) byHardware() []nodeKind {
	var kinds []nodeKind
	for _, kind := range p.kinds {
		i := slices.IndexFunc(kinds, func(listed nodeKind) bool { return listed.hardware() == kind.hardware() })
		if i < 0 {
			kinds = append(kinds, kind)
		} else {
			kinds[i].count += kind.count
		}
	}
	return kinds
}

// describeNodes lists each kind of node with its number.
func (p partition) describeNodes() string {
	var kinds []string
	for _, kind := range p.byHardware() {
		kinds = append(kinds, fmt.Sprintf("%d x %s", kind.count, kind.hardware()))
	}
	return strings.Join(kinds, "; ")
}
