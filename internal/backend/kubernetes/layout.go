package kubernetes

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

// A pool is the nodes of one Job, whose pods all have one template.
// The first pool has the leader, and its Job owns all else that is made for the run.
type pool struct {
	// name is the Job's.
	name  string
	roles []string
	shape shape
	// A sweep's workers each have all of the pool's nodes, whose numbers start at first.
	first, nodes int
}

// A shape is what one pod needs.
type shape struct {
	plan.Resources
	image string
}

// jobName returns the name of a run's first Job, which is also the run's native id and its Secret's name.
func jobName(id string) string { return "sortie-" + id }

// layOut gives roles that follow each other, and have one shape, one pool.
func layOut(p *plan.Plan) []pool {
	var pools []pool
	first := 0
	for i := range p.Roles {
		role := &p.Roles[i]
		wanted := shapeOf(p, role)
		if len(pools) == 0 || !pools[len(pools)-1].takes(wanted, p) {
			name := jobName(p.ID)
			if len(pools) > 0 {
				name += "-r" + strconv.Itoa(i)
			}
			pools = append(pools, pool{name: name, shape: wanted, first: first})
		}

		last := &pools[len(pools)-1]
		last.shape = larger(last.shape, wanted)
		last.roles = append(last.roles, role.Name)
		last.nodes += role.Hosts()
		first += role.Hosts()
	}
	return pools
}

// takes reports whether pods of a shape can join the pool.
func (pl pool) takes(wanted shape, p *plan.Plan) bool {
	if pl.shape.TPU != "" || wanted.TPU != "" { // A slice counts its hosts by their Job.
		return false
	}
	return pl.shape == wanted || p.Packed && larger(pl.shape, wanted) == larger(wanted, pl.shape)
}

// larger returns the first shape, grown to hold the second. The order matters only if no pod can be both.
func larger(a, b shape) shape {
	a.CPUs = max(a.CPUs, b.CPUs)
	a.Memory = max(a.Memory, b.Memory)
	a.Disk = max(a.Disk, b.Disk)
	a.GPUs = max(a.GPUs, b.GPUs)
	a.GPUType = cmp.Or(a.GPUType, b.GPUType)
	return a
}

// The memory that a pod gets if its job does not say.
const (
	memoryPerCPU         = 2 * units.GB
	memoryPerAccelerator = 8 * units.GB
)

// shapeOf fills in what a role leaves to the target, since a quota refuses a pod that asks for nothing.
func shapeOf(p *plan.Plan, role *plan.Role) shape {
	asked := role.Resources
	_, _, chips := asked.TPUShape()
	accelerators := max(asked.GPUs, chips)

	s := shape{Resources: asked, image: cmp.Or(settingsOf(p.Target.Options).Image, defaultImage)}
	s.CPUs = cmp.Or(asked.CPUs, max(1, role.ProcsPerNode, accelerators))
	s.Memory = cmp.Or(asked.Memory, max(int64(s.CPUs)*memoryPerCPU, int64(accelerators)*memoryPerAccelerator))
	if role.Image != nil {
		s.image = cmp.Or(role.Image.Ref, strings.TrimPrefix(role.Image.Given, "docker://"))
	}

	// These mean nothing here, and must not part two roles.
	s.Partition = ""
	s.BootImage = ""
	s.Runtime = ""
	s.Spot = false
	return s
}

// spansHosts reports whether the pool is a TPU slice of several hosts, which find each other by name.
func (pl pool) spansHosts() bool {
	_, hosts, _ := pl.shape.TPUShape()
	return hosts > 1
}

// placement tells a pod's runner which nodes its Job has.
func (pl pool) placement() string { return fmt.Sprintf("%d,%d", pl.first, pl.nodes) }

// checkLayout finds what no cluster could run.
func checkLayout(p *plan.Plan, pools []pool) problem.List {
	var problems problem.List
	refuse := func(message, fix string) {
		problems.Add(problem.Errorf(problem.BadValue, "%s", message).WithFix("%s", fix))
	}

	for _, pl := range pools {
		_, hosts, _ := pl.shape.TPUShape()
		if pl.spansHosts() && pl.nodes*p.Workers() > hosts {
			refuse("on Kubernetes a role can have only one TPU slice of several hosts",
				"give each slice a role of its own, and run one trial of a sweep at a time")
		}
	}
	for i := range p.Roles {
		role := &p.Roles[i]
		isBuiltByLeader := !p.Target.Traits.MachinePerNode && role.Environment != plan.Environment{}
		if isBuiltByLeader && shapeOf(p, role).image != pools[0].shape.image {
			refuse("on a claim the first role's pod builds every environment, and "+role.Name+" has another image",
				"give the two roles one image, or put that role's packages in its image")
		}
	}
	return problems
}

// jobGrace is how long the job has after TERM. A node gives half of it to the checkpoint.
func jobGrace(p *plan.Plan) time.Duration {
	if p.Resume == nil || p.Resume.Signal == "" {
		return 10 * time.Second
	}
	return 2 * cmp.Or(p.Resume.Grace, 30*time.Second)
}

// podGrace is how long a pod has after TERM. It is seldom used up, since the runner leaves when it is done.
func podGrace(p *plan.Plan) time.Duration {
	if p.Target.Traits.DiskDiesWithRun {
		return jobGrace(p) + plan.SaveTime
	}
	return jobGrace(p) + 20*time.Second
}

// podLife bounds the time for which a pod holds its place on a node. The runner keeps the job's own time
// limit, so this only ends a pod whose runner is stuck or has never started.
func podLife(p *plan.Plan) time.Duration {
	const longest, longestBuild = 365 * 24 * time.Hour, 2 * time.Hour
	attempts := time.Duration(p.MostAttempts())
	if p.Sweep != nil { // If the other workers never get their turn, one runs every trial.
		attempts *= time.Duration(p.Sweep.Trials)
	}

	each := min(p.TimeLimit()+p.ArrivalLimit(), longest/attempts) // This keeps the product from overflowing.
	life := attempts*each + plan.SaveTime
	if p.NeedsSupplies() {
		life += longestBuild
	}
	return life
}

func seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
