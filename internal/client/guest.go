package client

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/target"
)

// GuestOptions say what is to run in a hold.
type GuestOptions struct {
	// File is the job file, if it is not the usual one.
	File  string
	Flags jobfile.Flags
	// TakesInput is set if this command will feed the run's first process, through an InputFeeder.
	TakesInput bool
}

// CheckGuest loads a job, and checks it for this hold. It returns an error only if there is no job to check.
func (h *Hold) CheckGuest(ctx context.Context, o GuestOptions) (*Checked, error) {
	if h.Entry.Run.State.Final() {
		return nil, target.HoldIsOver(h.Entry.Run)
	}
	job, problems := jobfile.Load(o.File, h.withDefaults(o.Flags))
	if job == nil {
		return nil, problems
	}

	p := job.Plan
	p.In = h.ID()
	p.TakesInput = o.TakesInput && p.Sweep == nil
	if p.Sweep != nil { // Its trials each want all of the hold.
		p.Sweep.Parallel = 1
	}
	if len(p.Target.Options) > 0 {
		problems.Add(problem.Warnf(problem.BadValue, "the scheduler's flags mean nothing with --in, which queues no job").
			WithFix("give them to `sortie hold`"))
	}
	problems.Add(fitIntoHold(p, h.plan)...)

	checked := h.client.Check(ctx, job, h.Entry.Where.Name)
	checked.Problems = append(problems, checked.Problems...)
	checked.Plan.Target.Options = h.plan.Target.Options
	checked.Plan.Target.Traits.TimeStep = 0 // The platform enforces only the hold's limit.
	return checked, nil
}

// fitIntoHold gives a guest the hold's resources where it names none, and finds what it asks for beyond those.
// Its nodes take the places of the hold's, in order.
func fitIntoHold(guest, hold *plan.Plan) problem.List {
	nodes, places := guest.Nodes(), hold.Nodes()
	if len(nodes) > len(places) {
		return problem.List{tooLarge(hold, text.Count(len(nodes), "node"), text.Count(len(places), "node"), "--num-nodes")}
	}
	// A scheduler starts each shape of node apart, and the leader cannot tell one with nothing to do from one that failed.
	if len(nodes) > 1 && places[len(nodes)-1].Role != places[len(places)-1].Role {
		return problem.List{problem.Errorf(problem.BadRoles,
			"the run's %d nodes would leave a role of the hold %s empty", len(nodes), hold.Name).
			WithFix("run it on one node, or get a hold of its own shape")}
	}

	var problems problem.List
	for i, node := range nodes {
		asked, held := &node.Role.Resources, places[i].Role.Resources
		problems.Add(compareResources(hold, *asked, held)...)
		if node.Rank == 0 {
			asked.CPUs = cmp.Or(asked.CPUs, held.CPUs)
			asked.Memory = cmp.Or(asked.Memory, held.Memory)
			asked.GPUs = cmp.Or(asked.GPUs, held.GPUs)
		}
	}
	return problems
}

// compareResources finds what one node asks for beyond what its place in a hold has.
func compareResources(hold *plan.Plan, asked, held plan.Resources) (problems problem.List) {
	if asked.GPUs > held.GPUs {
		problems.Add(tooLarge(hold, text.Count(asked.GPUs, "GPU")+" on a node", text.Count(held.GPUs, "GPU"), "--gpus"))
	}
	if asked.GPUType != "" && held.GPUType != "" && !strings.EqualFold(asked.GPUType, held.GPUType) {
		problems.Add(tooLarge(hold, asked.GPUType, held.GPUType, "--gpus"))
	}
	// Without a scheduler, a run may use all of its host.
	if !hold.Target.Traits.MayEvict {
		return problems
	}

	const siteDefault = "what the site gives by default"
	switch cpus := text.Count(asked.CPUs, "CPU"); {
	case asked.CPUs > 1 && held.CPUs == 0:
		problems.Add(tooLarge(hold, cpus, siteDefault, "--cpus").AsWarning())
	case asked.CPUs > max(1, held.CPUs):
		problems.Add(tooLarge(hold, cpus, text.Count(held.CPUs, "CPU"), "--cpus"))
	}
	switch memory := units.Size(asked.Memory) + " of memory"; {
	case asked.Memory > 0 && held.Memory == 0:
		problems.Add(tooLarge(hold, memory, siteDefault, "--mem").AsWarning())
	case asked.Memory > held.Memory:
		problems.Add(tooLarge(hold, memory, units.Size(held.Memory), "--mem"))
	}
	return problems
}

func tooLarge(hold *plan.Plan, asked, held, flag string) problem.Problem {
	return problem.Errorf(problem.LargerThanHold, "the run asks for %s, and the hold %s has %s", asked, hold.Name, held).
		WithFix("ask for what it has with %s, or get a larger hold with `sortie hold %[1]s`", flag)
}

// skipsTarget reports whether the target need not be asked about a plan. A guest waits in no queue, so to run it is the
// quickest check. Only an image cannot be sent without the target's report.
func skipsTarget(p *plan.Plan) bool {
	return p.In != "" && !slices.ContainsFunc(p.Roles, func(role plan.Role) bool { return role.Image != nil })
}

// connectOnly takes the place of askTarget. It logs in and lists the target's packs, and waits for neither.
func (c *checker) connectOnly(ctx context.Context) {
	c.Report.Request = target.GuestRequest(c.Plan)
	connection, err := c.target.connect()
	if err != nil {
		c.Problems.Add(problem.From(err)...)
		return
	}

	c.connection = connection
	awaitPacks := sync.OnceValues(func() (map[string]int64, error) { return snapshot.Packs(ctx, connection.Store()) })
	c.awaitPacks = awaitPacks
	go func() { _, _ = awaitPacks() }() // Its later callers get the same answer.
}

// trustDraft uses a draft that no check has borne out. If the target has lost a pack, the submit says so.
func (s *stager) trustDraft(draft *snapshot.Draft) {
	s.draft = draft
	s.announceSnapshot(draft.Uploaded)
	s.background.Go(func() {
		if stored, err := s.checked.awaitPacks(); err == nil {
			draft.Remember(stored)
		}
	})
}
