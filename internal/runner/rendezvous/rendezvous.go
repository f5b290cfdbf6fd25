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

// A Seat is one node's view of a run.
type Seat struct {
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
}

// Ports returns how many ports a node must reserve for its framework.
func Ports(n plan.Node) int {
	switch n.Role.Framework {
	case plan.Torch, plan.JAX:
		return 1
	case plan.TensorFlow:
		return n.Procs()
	case plan.Ray:
		return rayPorts
	}
	return 0
}

// NodeVariables returns what is the same for all of a node's processes, and its setup.
func (s Seat) NodeVariables() shell.Environ {
	env := shell.Environ{
		"SORTIE_RUN_ID":    s.Plan.ID,
		"SORTIE_ATTEMPT":   strconv.Itoa(s.Attempt),
		"SORTIE_ROLE":      s.Node.Role.Name,
		"SORTIE_INDEX":     strconv.Itoa(s.Node.FirstIndex()),
		"SORTIE_COUNT":     strconv.Itoa(s.Node.Role.Count()),
		"SORTIE_NODE_RANK": strconv.Itoa(s.Node.Rank),
		"SORTIE_NUM_NODES": strconv.Itoa(s.Node.Role.Hosts()),
	}
	if s.Plan.GitCommit != "" {
		env["SORTIE_GIT_COMMIT"] = s.Plan.GitCommit
	}

	var ips []string
	for _, n := range s.Plan.Nodes() {
		member := s.Members[n.Number]
		if n.Role.Name == s.Node.Role.Name {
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
func (s Seat) ProcessVariables(local int) shell.Environ {
	env := shell.Environ{"SORTIE_INDEX": strconv.Itoa(s.Node.FirstIndex() + local)}
	switch s.Node.Role.Framework {
	case plan.Torch:
		return env.With(s.torch(local))
	case plan.TensorFlow:
		return env.With(s.tensorFlow(local))
	case plan.JAX:
		return env.With(s.jax(local))
	case plan.Ray:
		return env.With(s.RayVariables())
	}
	return env
}

// Defaults returns the variables that a job gets unless it sets them itself.
func (s Seat) Defaults() shell.Environ {
	env := shell.Environ{"PYTHONUNBUFFERED": "1"}
	switch s.Node.Role.Framework {
	case plan.Torch:
		if s.Interface != "" { // Gloo goes by the host's name, which often leads to loopback.
			env["GLOO_SOCKET_IFNAME"] = s.Interface
		}
		if s.Node.Procs() > 1 {
			env["OMP_NUM_THREADS"] = "1"
		} else if s.Node.Role.Resources.GPUs > 0 && s.GPUs > 0 {
			env["PET_NPROC_PER_NODE"] = strconv.Itoa(s.GPUs)
		}
	case plan.JAX:
		// JAX would otherwise take one device, however many the process has to itself.
		if s.GPUs > 0 && s.Node.Procs() == 1 {
			env["JAX_LOCAL_DEVICE_IDS"] = span(0, s.GPUs)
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

func (s Seat) world() (w world) {
	for _, n := range s.Plan.Nodes() {
		if n.Role.Framework != s.Node.Role.Framework {
			continue
		}
		if n.Number == s.Node.Number {
			w.nodeRank = len(w.nodes)
			w.firstRank = w.size
		}
		w.nodes = append(w.nodes, n)
		w.size += n.Procs()
	}
	return w
}

func (s Seat) coordinator() link.Member { return s.Members[s.world().nodes[0].Number] }

func address(m link.Member, port int) string { return net.JoinHostPort(m.IP, strconv.Itoa(port)) }

// span returns "first,first+1,..." with n numbers.
func span(first, n int) string {
	numbers := make([]string, n)
	for i := range numbers {
		numbers[i] = strconv.Itoa(first + i)
	}
	return strings.Join(numbers, ",")
}
