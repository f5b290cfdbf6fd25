package rendezvous

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
)

// torch sets what torchrun would, and the PET_* defaults that torchrun itself reads.
func (v View) torch(local int) shell.Environ {
	w := v.world()
	master := v.coordinator()
	port := strconv.Itoa(master.FrameworkPorts[0])
	nodeRank := strconv.Itoa(w.nodeRank)
	nodes := strconv.Itoa(len(w.nodes))
	return shell.Environ{
		"MASTER_ADDR":      master.IP,
		"MASTER_PORT":      port,
		"RANK":             strconv.Itoa(w.firstRank + local),
		"WORLD_SIZE":       strconv.Itoa(w.size),
		"LOCAL_RANK":       strconv.Itoa(local),
		"LOCAL_WORLD_SIZE": strconv.Itoa(v.Node.Procs()),
		"GROUP_RANK":       nodeRank,
		"GROUP_WORLD_SIZE": nodes,
		"NODE_RANK":        nodeRank,
		"ROLE_NAME":        v.Node.Role.Name,
		"ROLE_RANK":        strconv.Itoa(v.Node.FirstIndex() + local),
		"ROLE_WORLD_SIZE":  strconv.Itoa(v.Node.Role.Count()),

		"TORCHELASTIC_RUN_ID":        v.Plan.ID,
		"TORCHELASTIC_RESTART_COUNT": "0",
		"TORCHELASTIC_MAX_RESTARTS":  "0",

		"PET_MASTER_ADDR": master.IP,
		"PET_MASTER_PORT": port,
		"PET_NNODES":      nodes,
		"PET_NODE_RANK":   nodeRank,
	}
}

// lightning picks the way in which Lightning finds its ranks. It tries torchrun's variables, then Slurm's,
// and with neither it starts a process for each device itself. Only with Slurm's does it save on a signal.
func (v View) lightning(local int) shell.Environ {
	env := v.torch(local)
	if v.Node.Role.Launch == plan.LaunchOwn {
		return env.Only("MASTER_ADDR", "MASTER_PORT", "NODE_RANK")
	}
	if v.Plan.Resume == nil && v.Slurm["SLURM_JOB_ID"] == "" {
		return env
	}
	return env.Without("TORCHELASTIC_*").With(v.asTaskAnywhere(local))
}

// TaskTypes are the ones that TensorFlow knows.
var TaskTypes = []string{"chief", "master", "worker", "ps", "evaluator"}

// taskType names a role's index-th process. There is one chief, so its siblings are workers.
func taskType(role *plan.Role, index int) string {
	name := "worker"
	switch {
	case role.TaskType != "":
		name = role.TaskType
	case slices.Contains(TaskTypes, role.Name):
		name = role.Name
	case role.Primary:
		name = "chief"
	}
	if index > 0 && (name == "chief" || name == "master") {
		return "worker"
	}
	return name
}

// tensorFlow sets TF_CONFIG, in which every process has a port of its own.
func (v View) tensorFlow(local int) shell.Environ {
	type task struct {
		Type  string `json:"type"`
		Index int    `json:"index"`
	}
	config := struct {
		Cluster map[string][]string `json:"cluster"`
		Task    task                `json:"task"`
	}{Cluster: map[string][]string{}}
	for _, n := range v.world().nodes {
		member := v.Members[n.Number]
		for i, port := range member.FrameworkPorts {
			name := taskType(n.Role, n.FirstIndex()+i)
			if n.Number == v.Node.Number && i == local {
				config.Task = task{Type: name, Index: len(config.Cluster[name])}
			}
			config.Cluster[name] = append(config.Cluster[name], address(member, port))
		}
	}
	data, _ := json.Marshal(config) // Strings and numbers cannot fail.
	return shell.Environ{"TF_CONFIG": string(data)}
}

// jax speaks as Slurm would, on every target: JAX has no variables of its own for
// a process's number, and a bare jax.distributed.initialize() reads Slurm's.
func (v View) jax(local int) shell.Environ {
	if v.Node.Role.Resources.TPU != "" && v.Plan.Target.Traits.HasTPUs { // A slice tells JAX all of this itself.
		return nil
	}
	coordinator := v.coordinator()
	env := v.asTaskAnywhere(local)
	env["JAX_COORDINATOR_ADDRESS"] = address(coordinator, coordinator.FrameworkPorts[0])
	env["SLURM_STEP_NODELIST"] = coordinator.Host
	if procs := v.Node.Procs(); procs > 1 && v.GPUs > 0 {
		share := max(1, v.GPUs/procs)
		env["JAX_LOCAL_DEVICE_IDS"] = span(local*share%v.GPUs, share)
	}
	return env
}
