// Package rendezvous turns a run's roster into the variables by which its
// processes find each other. Everything here is a pure function.
package rendezvous

import (
	"net"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/runner/link"
)

// A View is one node's view of a run.
type View struct {
	Plan    *plan.Plan
	Attempt int
	Node    plan.Node
	// Members is the roster, by node number.
	Members []link.Member
	// GPUs is how many the node sees.
	GPUs int
	// Interface is the network interface that has the node's address.
	Interface string
	// Token is a secret that only the run's nodes know.
	Token string
	// Slurm holds the variables that Slurm gave the node, if it runs in a Slurm job.
	Slurm shell.Environ
}

// Ports returns how many ports a node must reserve for its framework.
func Ports(n plan.Node) int {
	switch n.Role.Framework {
	case plan.Torch, plan.Lightning, plan.JAX:
		return 1
	case plan.TensorFlow:
		return n.Procs()
	case plan.Ray:
		return rayPorts
	}
	return 0
}

// NodeVariables returns what is the same for all of a node's processes, and its setup.
func (v View) NodeVariables() shell.Environ {
	env := shell.Environ{
		"SORTIE_RUN_ID":    v.Plan.ID,
		"SORTIE_ATTEMPT":   strconv.Itoa(v.Attempt),
		"SORTIE_ROLE":      v.Node.Role.Name,
		"SORTIE_INDEX":     strconv.Itoa(v.Node.FirstIndex()),
		"SORTIE_COUNT":     strconv.Itoa(v.Node.Role.Count()),
		"SORTIE_NODE_RANK": strconv.Itoa(v.Node.Rank),
		"SORTIE_NUM_NODES": strconv.Itoa(v.Node.Role.Hosts()),
	}
	if v.Plan.GitCommit != "" {
		env["SORTIE_GIT_COMMIT"] = v.Plan.GitCommit
	}

	var ips []string
	for _, n := range v.Plan.Nodes() {
		member := v.Members[n.Number]
		if n.Role.Name == v.Node.Role.Name {
			ips = append(ips, member.IP)
		}
		if n.Rank > 0 {
			continue
		}
		env[plan.Variable(n.Role.Name, "ADDR")] = address(member, member.Port)
		env[plan.Variable(n.Role.Name, "COUNT")] = strconv.Itoa(n.Role.Count())
		for _, service := range n.Role.Services {
			if service.Port != 0 {
				env[plan.Variable(service.Name, "ADDR")] = address(member, service.Port)
			}
		}
	}
	env["SORTIE_NODE_IPS"] = strings.Join(ips, "\n")
	return env
}

// ProcessVariables returns what the node's local-th process gets on top of the job's own variables.
func (v View) ProcessVariables(local int) shell.Environ {
	env := shell.Environ{"SORTIE_INDEX": strconv.Itoa(v.Node.FirstIndex() + local)}
	env = env.With(v.slurmVariables(local))
	switch v.Node.Role.Framework {
	case plan.Torch:
		return env.With(v.torch(local))
	case plan.Lightning:
		return env.With(v.lightning(local))
	case plan.TensorFlow:
		return env.With(v.tensorFlow(local))
	case plan.JAX:
		return env.With(v.jax(local))
	case plan.Ray:
		return env.With(v.RayVariables())
	}
	return env
}

// Defaults returns the variables that a job gets unless it sets them itself.
func (v View) Defaults() shell.Environ {
	env := shell.Environ{"PYTHONUNBUFFERED": "1"}
	framework := v.Node.Role.Framework
	usesGloo := framework == plan.Torch || framework == plan.Lightning
	if usesGloo && v.Interface != "" { // Gloo goes by the host's name, which often leads to loopback.
		env["GLOO_SOCKET_IFNAME"] = v.Interface
	}

	switch framework {
	case plan.Torch:
		if v.Node.Procs() > 1 {
			env["OMP_NUM_THREADS"] = "1"
		} else if v.Node.Role.Resources.GPUs > 0 && v.GPUs > 0 {
			env["PET_NPROC_PER_NODE"] = strconv.Itoa(v.GPUs)
		}
	case plan.JAX:
		// JAX would otherwise take one device, however many the process has to itself.
		if v.GPUs > 0 && v.Node.Procs() == 1 {
			env["JAX_LOCAL_DEVICE_IDS"] = span(0, v.GPUs)
		}
	case plan.Ray:
		env["RAY_USAGE_STATS_ENABLED"] = "0"
	}
	return env
}

// A world is the nodes that share this node's framework, and this node's place in it.
type world struct {
	nodes []plan.Node
	// size counts its processes.
	size int
	// nodeRank is this node's rank among the nodes, and firstRank that of its first process among the processes.
	nodeRank  int
	firstRank int
}

func (v View) world() (w world) {
	for _, n := range v.Plan.Nodes() {
		if !v.isPeer(n.Role) {
			continue
		}
		if n.Number == v.Node.Number {
			w.nodeRank = len(w.nodes)
			w.firstRank = w.size
		}
		w.nodes = append(w.nodes, n)
		w.size += n.Procs()
	}
	return w
}

// isPeer reports whether a role is in this node's world. A Trainer knows only equal nodes, so each has its own.
func (v View) isPeer(other *plan.Role) bool {
	own := v.Node.Role
	if own.Framework == "" || own.Framework == plan.Lightning {
		return other.Name == own.Name
	}
	return other.Framework == own.Framework
}

func (v View) coordinator() link.Member { return v.Members[v.world().nodes[0].Number] }

func address(m link.Member, port int) string { return net.JoinHostPort(m.IP, strconv.Itoa(port)) }

// span returns "first,first+1,..." with n numbers.
func span(first, n int) string {
	numbers := make([]string, n)
	for i := range numbers {
		numbers[i] = strconv.Itoa(first + i)
	}
	return strings.Join(numbers, ",")
}
