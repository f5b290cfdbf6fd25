package run

import (
	"slices"

	"github.com/sortie/sortie/internal/plan"
)

// roleViews counts each role's processes in the latest attempt.
func roleViews(r *Record, state State) []RoleView {
	views := make([]RoleView, len(r.Plan.Roles))
	byName := map[string]*RoleView{}
	usage := map[string]map[int]Usage{}
	for i := range r.Plan.Roles {
		role := &r.Plan.Roles[i]
		views[i] = newRoleView(role)
		byName[role.Name] = &views[i]
		usage[role.Name] = map[int]Usage{}
	}

	nodes := r.Plan.Nodes()
	for _, e := range r.Current() {
		if e.Node < 0 || e.Node >= len(nodes) {
			continue
		}
		node := nodes[e.Node]
		byName[node.Role.Name].count(node, e)
		if e.Kind == Used && e.Usage != nil {
			usage[node.Role.Name][e.Node] = *e.Usage
		}
	}

	for i := range views {
		v := &views[i]
		v.Peak = peakOf(usage[v.Name])
		if state != Running { // Those that nobody saw end went down with their node.
			v.Stopped += v.Running
			v.Running = 0
		}
	}
	return views
}

func newRoleView(role *plan.Role) RoleView {
	return RoleView{
		Name:      role.Name,
		Primary:   role.Primary,
		Nodes:     role.Hosts(),
		Processes: role.Count(),
		Hosts:     []string{},
		Asked:     askedOf(role.Resources),
	}
}

// count adds an event of one of the role's nodes.
func (v *RoleView) count(node plan.Node, e Event) {
	switch {
	case e.Kind == Arrived:
		v.Arrived++
		if !slices.Contains(v.Hosts, e.Text) {
			v.Hosts = append(v.Hosts, e.Text)
		}
	case e.Kind == Stepped && e.Text == StepRun:
		v.Running += node.Procs()
	case e.Kind == Restarted:
		v.Restarts++
	case e.Kind == Stopped:
		v.Running--
		v.Stopped++
	case e.Kind == Exited && e.Code == 0:
		v.Running--
		v.Succeeded++
	case e.Kind == Exited:
		v.Running--
		v.Failed++
	}
}
