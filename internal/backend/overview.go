package backend

import (
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
)

// An Overview is what a cluster offers its user. Any part may be missing: sites hide things.
type Overview struct {
	// Kind is that of a target that would use it.
	Kind           string      `json:"kind"`
	Version        string      `json:"version"`
	Partitions     []Partition `json:"partitions"`
	Accounts       []string    `json:"accounts"`
	DefaultAccount string      `json:"default_account"`
	// NeedsAccount is set if the target names no account, and the scheduler refuses a job for that.
	NeedsAccount bool `json:"needs_account"`
	// HasPyxis is set if the scheduler starts containers through that plugin.
	HasPyxis bool `json:"has_pyxis"`
	// Proposals are the other settings that the target lacks, and that jobs need there.
	Proposals []Proposal `json:"proposals"`
	// Warnings say which jobs the scheduler refuses even with those.
	Warnings problem.List `json:"warnings"`
}

// A Proposal is a setting that a target lacks, and would be better for.
type Proposal struct {
	// Key is that of the targets file.
	Key   string `json:"key"`
	Value string `json:"value"`
	Why   string `json:"why"`
}

// A Partition is a queue of an Overview.
type Partition struct {
	Name    string `json:"name"`
	Default bool   `json:"default"`
	Up      bool   `json:"up"`
	// MaxTime is 0 if there is no limit.
	MaxTime time.Duration `json:"max_time"`
	// Nodes describes each kind of node, with its number, CPUs, memory and GPUs.
	Nodes []string `json:"nodes"`
}
