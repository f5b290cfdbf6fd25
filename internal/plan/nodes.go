package plan

import (
	"fmt"
	"slices"
	"strings"
)

// A Node is one node of one role.
type Node struct {
	// Number counts the nodes of all roles from 0; Rank counts those of Role.
	Number, Rank int
	Role         *Role
}

func (n Node) String() string { return fmt.Sprintf("node %d of %s", n.Rank, n.Role.Name) }

// FirstIndex is the index, in its role, of the node's first process.
func (n Node) FirstIndex() int { return n.Rank * n.Role.ProcsPerNode }

// Nodes lists the run's nodes by number.
func (p *Plan) Nodes() []Node {
	var nodes []Node
	for i := range p.Roles {
		for rank := range p.Roles[i].Hosts() {
			nodes = append(nodes, Node{Number: len(nodes), Rank: rank, Role: &p.Roles[i]})
		}
	}
	return nodes
}

// RepeatsSetup reports whether an earlier node runs the same setup steps as this one, in the same folder.
func (p *Plan) RepeatsSetup(n Node) bool {
	if !p.SharesFolder() || len(n.Role.Setup.Steps) == 0 {
		return false
	}
	for _, earlier := range p.Nodes()[:n.Number] {
		for _, step := range earlier.Role.Setup.Steps {
			if slices.Contains(n.Role.Setup.Steps, step) {
				return true
			}
		}
	}
	return false
}

// Procs is the number of processes on the node.
func (n Node) Procs() int {
	remaining := max(0, n.Role.Count()-n.FirstIndex())
	return min(n.Role.ProcsPerNode, remaining)
}

// Count is the number of processes in the role.
func (r *Role) Count() int {
	switch {
	case r.Command.IsZero():
		return 0
	case r.Framework == Ray && r.Primary: // The driver runs on the head, and the other nodes only join.
		return r.ProcsPerNode
	}
	return r.Hosts() * r.ProcsPerNode
}

// A Process is a process of a role, or a service. Each has a log.
type Process struct {
	Role  string `json:"role"`
	Index int    `json:"index"`
}

func (p Process) String() string { return fmt.Sprintf("%s/%d", p.Role, p.Index) }

// Processes lists everything in the run that writes a log. Ray's own daemon on
// each node goes under the name "ray", by node number.
func (p *Plan) Processes() []Process {
	var all []Process
	for _, role := range p.Roles {
		for index := range role.Count() {
			all = append(all, Process{role.Name, index})
		}
		for _, service := range role.Services {
			all = append(all, Process{service.Name, 0})
		}
	}
	for _, node := range p.Nodes() {
		if node.Role.Framework == Ray {
			all = append(all, Process{Ray, node.Number})
		}
	}
	return all
}

// Variable returns the name of a role's or service's SORTIE_<NAME>_<suffix> variable.
func Variable(name, suffix string) string { return "SORTIE_" + inVariable(name) + "_" + suffix }

func inVariable(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
