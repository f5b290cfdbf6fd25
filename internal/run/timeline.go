package run

import (
	"cmp"
	"slices"
	"time"
)

// timeline follows node 0, since every node takes the same kind of steps.
func timeline(r *Record, s Summary) []Step {
	var steps []Step
	finish := func(at time.Time) {
		if n := len(steps); n > 0 && steps[n-1].Ended == nil {
			steps[n-1].Ended = &at
		}
	}
	begin := func(attempt int, name, detail string, at time.Time) {
		finish(at)
		steps = append(steps, Step{Attempt: attempt, Name: name, Detail: detail, Started: at})
	}

	submitted := r.Plan.Created
	if r.Intent != nil && !r.Plan.IsTrial() {
		submitted = r.Intent.Time
	}
	begin(1, StepSubmitted, "", submitted)
	queued := s.State != Preparing && !r.Plan.IsTrial()
	if r.Plan.BuildsAhead() && !r.Plan.IsTrial() {
		begin(1, StepPrepare, "", submitted)
		if queued = r.Receipt != nil; queued {
			submitted = r.Receipt.Time
		}
	}
	if queued {
		begin(1, StepQueued, r.Waited, submitted)
	}
	for i, attempt := range r.Attempts {
		for _, e := range attempt {
			switch {
			case e.Kind == Waiting:
				if last := &steps[len(steps)-1]; !r.Plan.Target.Traits.PlatformStartsNodes || last.Detail == "" && last.Name == StepQueued {
					last.Detail = e.Text
				}
			case e.Kind == Stepped && e.Node == 0:
				begin(i+1, e.Text, "", e.Time)
			case e.Kind == Ended && e.Final:
				finish(e.Time)
			case e.Kind == Ended && e.Outcome != nil:
				finish(e.Time)
				if i+1 < len(r.Attempts) || s.State == Queued {
					begin(i+1, StepEnded, e.Outcome.Message, e.Time)
					begin(i+2, StepQueued, "", e.Time)
				}
			}
		}
	}
	if last := &steps[len(steps)-1]; s.State == Queued && last.Name == StepQueued {
		last.Detail = cmp.Or(s.Message, last.Detail)
	}
	if s.Ended != nil {
		finish(*s.Ended)
	}
	return steps
}

func roles(r *Record, state State) []RoleView {
	views := make([]RoleView, len(r.Plan.Roles))
	byName, usage := map[string]*RoleView{}, map[string]map[int]Usage{}
	for i, role := range r.Plan.Roles {
		views[i] = RoleView{Name: role.Name, Primary: role.Primary, Nodes: role.Hosts(), Processes: role.Count(), Hosts: []string{}}
		views[i].Asked = Asked{role.Resources.Memory, role.Resources.CPUs, role.Resources.GPUs}
		byName[role.Name], usage[role.Name] = &views[i], map[int]Usage{}
	}
	nodes := r.Plan.Nodes()
	for _, e := range r.Current() {
		if e.Node < 0 || e.Node >= len(nodes) {
			continue
		}
		node := nodes[e.Node]
		switch v := byName[node.Role.Name]; {
		case e.Kind == Arrived:
			v.Arrived++
			if !slices.Contains(v.Hosts, e.Text) {
				v.Hosts = append(v.Hosts, e.Text)
			}
		case e.Kind == Stepped && e.Text == StepRun:
			v.Running += node.Procs()
		case e.Kind == Used && e.Usage != nil:
			usage[v.Name][e.Node] = *e.Usage
		case e.Kind == Restarted:
			v.Restarts++
		case e.Kind == Stopped:
			v.Running, v.Stopped = v.Running-1, v.Stopped+1
		case e.Kind == Exited && e.Code == 0:
			v.Running, v.Succeeded = v.Running-1, v.Succeeded+1
		case e.Kind == Exited:
			v.Running, v.Failed = v.Running-1, v.Failed+1
		}
	}
	for name, v := range byName {
		v.Peak = peakOf(usage[name])
	}
	if state != Running { // those that nobody saw end went down with their node
		for i := range views {
			views[i].Stopped, views[i].Running = views[i].Stopped+views[i].Running, 0
		}
	}
	return views
}
