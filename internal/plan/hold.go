package plan

import (
	"time"

	"github.com/sortie/sortie/internal/lib/text"
)

// A Hold makes a run that only keeps its allocation, for other runs to start in. Those are its guests.
type Hold struct {
	// Idle is how long it lasts while nothing uses it. If it is zero, only a time limit ends it.
	Idle time.Duration `json:"idle_ns,omitempty"`
	// Flags are the flags that it was made with. They are the defaults of its guests.
	Flags HoldFlags `json:"flags,omitzero"`
}

// HoldFlags are flags as they were typed.
type HoldFlags struct {
	CPUs         string `json:"cpus,omitempty"`
	Memory       string `json:"memory,omitempty"`
	GPUs         string `json:"gpus,omitempty"`
	Nodes        string `json:"num_nodes,omitempty"`
	ProcsPerNode string `json:"procs_per_node,omitempty"`
	Framework    string `json:"framework,omitempty"`
	Image        string `json:"image,omitempty"`
	// Inputs has each NAME=SOURCE.
	Inputs []text.Raw `json:"inputs,omitempty"`
	// EnvNames has only the names of the variables, since a value may be a secret. The roles have the other values.
	EnvNames []string   `json:"env_names,omitempty"`
	EnvFiles []text.Raw `json:"env_files,omitempty"`
}
