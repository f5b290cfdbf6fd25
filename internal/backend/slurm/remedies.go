package slurm

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// A remedy is a key of the target that a search may set when sbatch refuses a job.
type remedy struct {
	key string
	// values has the likeliest first.
	values []string
	why    string
	// hint matches the complaints that point to it.
	hint func() *regexp.Regexp
	// isWorthAGuess is set if it is tried without such a hint too, since sites seldom give one for it.
	isWorthAGuess bool
}

// maxValues bounds how many of a remedy's values are tried.
const maxValues = 3

func (r remedy) proposals() proposals {
	var all proposals
	for _, value := range r.values[:min(len(r.values), maxValues)] {
		all = append(all, backend.Proposal{Key: r.key, Value: value, Why: r.why})
	}
	return all
}

var (
	hintsAtAccount    = text.Pattern(`(?i)\baccounts?\b|project|allocation|assoc`)
	hintsAtQOS        = text.Pattern(`(?i)qos`)
	hintsAtTasks      = text.Pattern(`(?i)task|\s-n\b`)
	hintsAtPartition  = text.Pattern(`(?i)partition|queue|node configuration`)
	hintsAtConstraint = text.Pattern(`(?i)constraint|feature|architecture|polic`)
	hintsAtGPUForm    = text.Pattern(`(?i)gres|gpus-per-node`)
	hintsAtGPUType    = text.Pattern(`(?i)type|model`)
)

// remediesForAnyJob returns those that have nothing to do with GPUs.
func (s *search) remediesForAnyJob() []remedy {
	return []remedy{
		{key: "account", values: accountsOf(s.associations), hint: hintsAtAccount},
		{key: "qos", values: s.ordinaryQOS(), why: "jobs must name a QOS", hint: hintsAtQOS},
		{key: "task_request", values: []string{perNode}, why: "jobs must give a number of tasks", hint: hintsAtTasks},
	}
}

func (s *search) remediesForCPUs() []remedy {
	lacksGPUs := func(kind nodeKind) bool { return !kind.hasGPUs() }
	features := slices.DeleteFunc(s.cluster.featuresOf(lacksGPUs), suggestsGPUs)
	return append(s.remediesForAnyJob(),
		remedy{
			key:           "partition",
			values:        s.cluster.rankPartitions(nodesForCPUs),
			why:           "jobs must name one, and this one seems to be for ordinary jobs",
			hint:          hintsAtPartition,
			isWorthAGuess: true,
		},
		remedy{
			key:           "constraint",
			values:        withFirst("cpu", features),
			why:           "jobs must name a feature of their nodes",
			hint:          hintsAtConstraint,
			isWorthAGuess: true,
		},
	)
}

func (s *search) remediesForGPUs() []remedy {
	gpuNodes := func(p partition) int { return p.capacity(plan.Resources{GPUs: 1}) }
	partitions := slices.DeleteFunc(s.cluster.rankPartitions(gpuNodes), func(name string) bool {
		p, _ := s.cluster.partition(name)
		return gpuNodes(p) == 0
	})
	// The user's own choice of a partition stands, unless that is known to have no GPUs.
	if name := s.settingsWith(nil).Partition; name != "" {
		if chosen, isKnown := s.cluster.partition(name); !isKnown || gpuNodes(chosen) > 0 {
			partitions = nil
		}
	}
	types, _ := s.cluster.wholeGPUTypes()

	return append(s.remediesForAnyJob(),
		remedy{
			key:           "gpu_partition",
			values:        partitions,
			why:           "jobs with GPUs must name a partition that has some",
			hint:          hintsAtPartition,
			isWorthAGuess: true,
		},
		remedy{
			key:           "gpu_constraint",
			values:        withFirst("gpu", s.cluster.gpuFeatures()),
			why:           "jobs with GPUs must name a feature of those nodes",
			hint:          hintsAtConstraint,
			isWorthAGuess: true,
		},
		remedy{
			key:           "gpu_request",
			values:        []string{perNode},
			why:           "the site takes --gpus-per-node, and not --gres",
			hint:          hintsAtGPUForm,
			isWorthAGuess: true,
		},
		remedy{
			key:    "gpu_type",
			values: types,
			why:    "jobs must name a type of GPU, and this is the commonest",
			hint:   hintsAtGPUType,
		},
	)
}

// waysToUnaskedGPUs lists the settings by which a job might get GPUs without asking for them.
// Where Slurm counts none, only names tell which nodes have some.
func (s *search) waysToUnaskedGPUs() []proposals {
	given := s.settingsWith(nil)
	if given.GPURequest != "" {
		return nil
	}
	c := s.cluster
	none := proposals{{Key: "gpu_request", Value: notAtAll, Why: "the site takes no request for GPUs"}}
	isGivenWithGPUs := func(name string) bool {
		p, isKnown := c.partition(name)
		if c.countsNoGPUs() {
			return suggestsGPUs(name)
		}
		return isKnown && p.isExclusive() && p.capacity(plan.Resources{GPUs: 1}) == p.size()
	}
	if given.GPUPartition != "" || given.GPUConstraint != "" || suggestsGPUs(given.Partition) {
		if c.countsNoGPUs() || isGivenWithGPUs(cmp.Or(given.GPUPartition, given.Partition)) {
			return []proposals{none}
		}
		return nil
	}

	const why = "it seems to have the nodes with GPUs; see the site's manual"
	partitions := remedy{key: "gpu_partition", why: why}
	for _, name := range c.rankPartitions(partition.size) {
		if isGivenWithGPUs(name) {
			partitions.values = append(partitions.values, name)
		}
	}
	features := remedy{key: "gpu_constraint", why: why}
	for _, name := range withFirst("gpu", c.gpuFeatures()) {
		if c.countsNoGPUs() && suggestsGPUs(name) {
			features.values = append(features.values, name)
		}
	}

	var ways []proposals
	for _, place := range partitions.proposals().with(features.proposals()...) {
		ways = append(ways, none.with(place))
	}
	return ways
}

var (
	gpuName = text.Pattern(`(?i)gpu|rtx|(^|[^a-z0-9])(gh|g[hb]\d00|[abhpv][12]00|a[134]0|l40s?|[lt]4|mi\d{2,3}[ax]?)` +
		`($|[^a-z0-9])`)
	noGPUName = text.Pattern(`(?i)non?[-_]?gpu`)
	// specialPartition matches the names of those that are not meant for everyday jobs.
	specialPartition = text.Pattern(`(?i)debug|dev|test|interact|bench|(big|large|hi|high)-?mem|admin|urgent`)
)

// suggestsGPUs reports whether a partition or a feature is named after GPUs.
func suggestsGPUs(name string) bool {
	return gpuName().MatchString(name) && !noGPUName().MatchString(name)
}

// nodesForCPUs counts those of a partition's nodes that seem to have no GPUs.
func nodesForCPUs(p partition) int {
	if suggestsGPUs(p.name) {
		return 0
	}
	return p.size() - p.capacity(plan.Resources{GPUs: 1})
}

// rankPartitions names those that are up, with the best for a small job first. nodes counts the nodes that would do.
func (c cluster) rankPartitions(nodes func(partition) int) []string {
	// A partition that bills whole nodes is better than one for a special purpose, which beats one with no such node.
	drawback := func(p partition) int {
		switch {
		case nodes(p) == 0:
			return 3
		case specialPartition().MatchString(p.name):
			return 2
		case p.isExclusive():
			return 1
		}
		return 0
	}
	ranked := slices.Clone(c.partitions)
	slices.SortStableFunc(ranked, func(a, b partition) int {
		return cmp.Or(drawback(a)-drawback(b), nodes(b)-nodes(a), b.size()-a.size())
	})
	return cluster{partitions: ranked}.partitionsWhere(partition.isUp)
}

// wholeGPUTypes lists the named types that are not slices, with the commonest first.
func (c cluster) wholeGPUTypes() (types []string, hasSlices bool) {
	counts := map[string]int{}
	for _, p := range c.partitions {
		for _, kind := range p.kinds {
			for name, count := range kind.gpus {
				if migProfile().MatchString(name) {
					hasSlices = true
				} else if name != "" {
					counts[name] += count * kind.count
				}
			}
		}
	}
	return commonestFirst(counts), hasSlices
}

// ordinaryQOS lists those of the user's that are safe to propose, since a faster one may cost more.
func (s *search) ordinaryQOS() []string {
	var names []string
	for _, a := range s.associations {
		names = append(names, strings.FieldsFunc(a.qos, func(r rune) bool { return r == ',' })...)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) == 1 {
		return names
	}
	return slices.DeleteFunc(names, func(name string) bool { return name != "normal" && name != "regular" })
}

// withFirst moves a name to the front of a list, if the list has it.
func withFirst(name string, names []string) []string {
	i := slices.Index(names, name)
	if i < 0 {
		return names
	}
	return slices.Concat([]string{name}, names[:i], names[i+1:])
}

// refusedTest returns the warning for a job that no remedy has helped.
func refusedTest(job, complaint string) problem.Problem {
	return invalid("Slurm refuses %s: %s", job, complaint).
		WithFix("give the target what the site asks for; `sortie target add --help` lists the settings").AsWarning()
}
