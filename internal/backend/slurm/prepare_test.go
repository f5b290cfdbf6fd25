//go:build unix

package slurm

import (
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

func TestPrepareTellsWhatTheSiteChooses(t *testing.T) {
	sized := planOf(nodesOf(2, plan.Resources{CPUs: 4, Memory: 8 * units.GB}))
	sized.Time = time.Hour
	withOptions := func(options ...string) *plan.Plan {
		p := leastPlan()
		p.Target = targetWith(targetOptions{SbatchOptions: options})
		return p
	}

	for name, c := range map[string]struct {
		plan           *plan.Plan
		note, problems string
	}{
		"everything": {
			plan: leastPlan(),
			note: "1 node in partition cpu; by the site's default, 1 CPU, 256 MB, a limit of 1h",
			problems: "warning low-memory: the site's default gives this job only 256 MB of memory | " +
				"ask for what it needs with --mem 8GB, or resources.memory",
		},
		"the partition's own memory": {
			plan: planOf(nodesOf(1, plan.Resources{GPUs: 1, Partition: "gpu"})),
			note: "1 node in partition gpu with 1 GPU; by the site's default, 1 CPU, 4 GB",
		},
		"nothing": {
			plan: sized,
			note: "2 nodes in partition cpu with 4 CPUs, 8 GB",
		},
		"the target sets all": {
			plan: withOptions("--exclusive", "--mem=0", "-t 5", "-N 3"),
			note: "the command runs once, and its own srun has the nodes that sbatch_options ask for, in partition cpu",
		},
		"options decide the CPUs, and so the memory": {
			plan: withOptions("--ntasks-per-node=8"),
			note: "1 node in partition cpu; by the site's default, a limit of 1h",
		},
		"the target sets the partition": {
			plan: withOptions("-p gpu", "-C ib"),
			note: "1 node in partition gpu, constrained to ib; by the site's default, 1 CPU, 4 GB",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFakeSlurm(t)
			request, problems := f.prepare(t, c.plan)
			equal(t, "the notes", strings.Join(request.Notes, "\n"), c.note)
			equal(t, "the problems", spelledOut(problems), c.problems)
			equal(t, "what sbatch judged", f.onlyCall(t, "sbatch --test-only").stdin, request.Text)
			equal(t, "jobs", f.liveJobs(), 0)
		})
	}
}

// errorsOf returns a plan's problems, less the warnings.
func (f *fakeSlurm) errorsOf(t *testing.T, p *plan.Plan) string {
	_, problems := f.prepare(t, p)
	var lines []string
	for line := range strings.SplitSeq(spelledOut(problems), "\n") {
		if !strings.HasPrefix(line, "warning ") {
			lines = append(lines, strings.TrimPrefix(line, "error slurm-request-invalid: "))
		}
	}
	return strings.Join(lines, "\n")
}

func TestPrepareExplainsARefusal(t *testing.T) {
	for name, c := range map[string]struct {
		role plan.Role
		time time.Duration
		want string
	}{
		"a type of GPU": {
			role: nodesOf(1, plan.Resources{GPUs: 1, GPUType: "H100"}),
			want: "the cluster has no H100 GPUs | the cluster offers GPUs of no named type (in gpu), a10 (in gpu), " +
				"nvidia_a100-sxm4-80gb (in gpu); name one of those, or only a count, as in --gpus 1",
		},
		"the time": {
			role: plan.Role{Nodes: 1},
			time: 96 * time.Hour,
			want: "a time of 4d is over the limit of partition cpu, 3d | " +
				"use --partition gpu, or lower --time to 3d; with `resume:` a run goes on across limits",
		},
		"GPUs in another partition": {
			role: nodesOf(1, plan.Resources{GPUs: 1}),
			want: "1 node of 1 GPU cannot be had in partition cpu | " +
				"use --partition gpu, or ask for less; cpu has 100 x 48 CPUs, 187.5 GB",
		},
		"too many large nodes": {
			role: nodesOf(3, plan.Resources{GPUs: 5, Partition: "gpu"}),
			want: "3 nodes of 5 GPUs cannot be had in partition gpu | ask for less; gpu has " +
				"2 x 16 CPUs, 125 GB, 2 a10 GPUs, 4 nvidia_a100-sxm4-80gb GPUs; 5 x 8 CPUs, 62.5 GB, 4 GPUs",
		},
		"too many GPUs for any partition": {
			role: nodesOf(8, plan.Resources{GPUs: 1, Partition: "cpu,gpu"}),
			want: "8 nodes of 1 GPU cannot be had in any partition | ask for less; gpu has " +
				"2 x 16 CPUs, 125 GB, 2 a10 GPUs, 4 nvidia_a100-sxm4-80gb GPUs; 5 x 8 CPUs, 62.5 GB, 4 GPUs",
		},
		"the partition and the size": {
			role: nodesOf(1, plan.Resources{CPUs: 64, Partition: "lng"}),
			want: `the cluster has no partition "lng" | use --partition with one of cpu (up to 3d), gpu` + "\n" +
				"1 node of 64 CPUs cannot be had in any partition | ask for less; cpu has 100 x 48 CPUs, 187.5 GB",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFakeSlurm(t)
			f.on("sbatch", refusal("Not today"))
			p := planOf(c.role)
			p.Time = c.time
			const quoted = "Slurm refuses the job: Not today | see below for what the cluster offers\n"
			equal(t, "the errors", f.errorsOf(t, p), quoted+c.want)
		})
	}
}

func TestPrepareQuotesTheSiteAndGuessesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		answer reply
		want   string
	}{
		"a plugin": {
			answer: reply{stderr: "sbatch: error: no policy fits\nallocation failure: Unspecified error", code: 1},
			want:   "no policy fits | " + generalAdvice,
		},
		"a wrapper": {
			answer: reply{stdout: "-----\n--> Verifying the host...OK\n--> give -N\n", code: 1},
			want:   "--> give -N | " + generalAdvice,
		},
		"a missing time": {
			answer: refusal("Please specify a walltime"),
			want:   "Please specify a walltime | give the job a time limit with --time 1h, or resources.time",
		},
		"a limit of the QOS": {
			answer: reply{stderr: "QOSMaxWallDurationPerJobLimit\nJob violates accounting/QOS policy", code: 1},
			want: "QOSMaxWallDurationPerJobLimit; Job violates accounting/QOS policy | " +
				"lower --time, or use another --qos; with `resume:` a run goes on across limits",
		},
		"a feature": {
			answer: refusal("Invalid feature specification"),
			want: "Invalid feature specification | " +
				"correct --constraint; the features that the cluster lists are ib, GPU_SKU:V100_SXM2",
		},
	} {
		// The default partition has no GPUs, and the site's plugin may not use it.
		f := newFakeSlurm(t)
		f.on("scontrol show config", reply{stdout: siteConfig + "JobSubmitPlugins = lua\n"})
		f.on("sbatch", c.answer)
		equal(t, name, f.errorsOf(t, planOf(nodesOf(1, plan.Resources{GPUs: 1}))), "Slurm refuses the job: "+c.want)
	}
}

func TestPrepareSaysThatAConstraintHasReplacedTheTargets(t *testing.T) {
	for own, want := range map[string]string{
		"big":     "the job's constraint replaces the target's, gpu; if the site wants both, use --constraint 'gpu&big'",
		"big&gpu": generalAdvice,
	} {
		f := newFakeSlurm(t)
		f.on("sbatch", refusal("No policy fits"))
		p := planOf(nodesOf(1, plan.Resources{GPUs: 1, Partition: "gpu", Constraint: own}))
		p.Target = targetWith(targetOptions{Constraint: "cpu", GPUConstraint: "gpu"})
		equal(t, own, f.errorsOf(t, p), "Slurm refuses the job: No policy fits | "+want)
	}
}

func TestPrepareNamesAConstraintThatNoNodeMeets(t *testing.T) {
	f := newFakeSlurm(t)
	f.on("sbatch", refusal(noSuchNodes))
	p := planOf(nodesOf(1, plan.Resources{GPUs: 6, Partition: "gpu", Constraint: "GPU_SKU:V100_SXM2"}))
	equal(t, "the errors", f.errorsOf(t, p), "Slurm refuses the job: "+noSuchNodes+" | change the constraint "+
		"GPU_SKU:V100_SXM2, which no node of that size meets; such nodes have the features ib")
}

func TestPrepareListsFeaturesWhereGPUsHaveNoTypes(t *testing.T) {
	f := newFakeSlurm(t)
	f.on("sinfo", reply{stdout: "gpu|5|8|64000|gpu:4|ampere,ib\n"})
	f.on("sbatch", refusal("No"))
	_, problems := f.prepare(t, planOf(nodesOf(1, plan.Resources{GPUs: 1, GPUType: "A100", Partition: "gpu"})))
	equal(t, "the fault", spelledOut(problems[1:]), "error slurm-request-invalid: the cluster does not say which of its "+
		"GPUs are A100 | give only a count, as in --gpus 1; --constraint picks among its GPU nodes' features, ampere, ib")
}

func TestPrepareWarnsOfLowMemoryWhicheverPartitionTheSitePicks(t *testing.T) {
	for partitions, want := range map[string]string{
		"PartitionName=cpu\nPartitionName=gpu\n":                    "the site's default gives this job only 256 MB of memory",
		"PartitionName=cpu\nPartitionName=gpu DefMemPerNode=4096\n": "",
	} {
		f := newFakeSlurm(t)
		f.on("scontrol --oneliner show partition", reply{stdout: partitions})
		_, problems := f.prepare(t, planOf(nodesOf(1, plan.Resources{GPUs: 1, Memory: units.GB}), plan.Role{Nodes: 1}))
		equal(t, partitions, problems.Error(), want)
	}
}

func TestPrepareTakesThePartitionFromSbatchAndTestsInTheRoot(t *testing.T) {
	f := newFakeSlurm(t)
	existing := string(f.store)
	f.store += "/not/yet"
	f.on("sbatch", reply{stderr: "sbatch: Job 7 to start at 12:00 using 1 processors on nodes g1 in partition gpu"})
	request, _ := f.prepare(t, leastPlan())
	equal(t, "the notes", request.Notes, []string{"1 node in partition gpu; by the site's default, 1 CPU, 4 GB"})
	equal(t, "sbatch's folder", f.onlyCall(t, "sbatch").dir, existing)
}

func TestPrepareCanSkipTheTest(t *testing.T) {
	f := newFakeSlurm(t)
	p := leastPlan()
	p.Target = targetWith(targetOptions{SkipTest: true})
	equal(t, "the errors", f.errorsOf(t, p), "")
	equal(t, "calls of sbatch", len(f.callsOf("sbatch")), 0)
}

func TestPrepareAsksForNoGPUsWhereSlurmCountsNone(t *testing.T) {
	f := newFakeSlurm(t)
	f.on("sinfo", reply{stdout: "cpu|100|48|192000|(null)|(null)\n"})
	f.onCall("sbatch", func(c call) reply {
		if strings.Contains(c.stdin, "--gres") {
			return refusal("Invalid generic resource (gres) specification")
		}
		return reply{}
	})
	request, problems := f.prepare(t, planOf(nodesOf(1, plan.Resources{GPUs: 1, Memory: units.GB})))
	equal(t, "the problems", problems, problem.List{uncountedGPUs()})
	equal(t, "whether it asks", strings.Contains(string(request.Text), "--gres"), false)
}

func TestPrepareTellsDrainedNodesFromMissingOnes(t *testing.T) {
	p := planOf(nodesOf(1, plan.Resources{GPUs: 1, Partition: "gpu", Constraint: "ib"}))
	for outOfService, want := range map[string]string{
		"gpu|5|8|64000|gpu:4|ib\n":  problem.NodesUnavailable,
		"gpu|5|8|64000|gpu:4|old\n": problem.SlurmRequestInvalid,
		"cpu|5|8|64000|(null)|ib\n": problem.SlurmRequestInvalid,
	} {
		f := newFakeSlurm(t)
		f.on("sbatch", refusal("Requested node configuration is not available"))
		f.on("sinfo --states=", reply{stdout: outOfService})
		_, problems := f.prepare(t, p)
		equal(t, "the problem with "+outOfService, problems[0].ID, want)
	}
}

func TestPrepareListsTheAccountsWhenOneIsRefused(t *testing.T) {
	f := newFakeSlurm(t)
	f.on("sbatch", refusal("Invalid account"))
	const want = "Slurm refuses the job: Invalid account | name one with --account or --qos, or in the target"
	equal(t, "without accounting", f.errorsOf(t, leastPlan()), want)

	f.on("sacctmgr", reply{stdout: "lab|high,low\ncourse|\n"})
	equal(t, "with it", f.errorsOf(t, leastPlan()), want+"; your accounts are lab (QOS high,low), course (QOS any)")
}

func TestPrepareFindsASiteThatForbidsHeterogeneousJobs(t *testing.T) {
	f := newFakeSlurm(t)
	f.onCall("sbatch", func(c call) reply {
		if strings.Contains(c.stdin, "hetjob") {
			return refusal("Not supported")
		}
		return reply{}
	})
	equal(t, "the errors", f.errorsOf(t, learnerAndActors()),
		"Slurm takes each role's nodes, but not as one heterogeneous job: Not supported | if the site forbids "+
			"such jobs, set `layout: packed` in the job or the target; otherwise ask for fewer nodes")
}

func TestPrepareRefusesWhatSlurmWouldTakeAndNeverStart(t *testing.T) {
	p := planOf(
		nodesOf(4, plan.Resources{CPUs: 1, Partition: "gpu"}),
		nodesOf(4, plan.Resources{CPUs: 2, Partition: "gpu"}),
	)
	equal(t, "the errors", newFakeSlurm(t).errorsOf(t, p), "the job needs 8 nodes in partition gpu, which has 7 | "+
		"ask for fewer, or let roles share nodes with `layout: packed`")
}

func TestPrepareRefusesASweepOfSeveralShapes(t *testing.T) {
	p := learnerAndActors()
	p.Sweep = &plan.Sweep{Trials: 2}
	equal(t, "the errors", newFakeSlurm(t).errorsOf(t, p), "a sweep is a job array, which cannot have nodes of "+
		"different shapes | set `layout: packed`, or give the roles the same resources")
}

func TestPrepareRefusesABackslashInTheRoot(t *testing.T) {
	f := newFakeSlurm(t)
	f.store = `/a\b`
	equal(t, "the errors", f.errorsOf(t, leastPlan()),
		`Slurm cannot write its log below /a\b, because of the backslash | give the target another root`)
}

func TestPrepareOnlyWarnsOfNodesThatAreDown(t *testing.T) {
	f := newFakeSlurm(t)
	f.on("sbatch", refusal("Required node not available (down, drained or reserved)"))
	_, problems := f.prepare(t, planOf(nodesOf(1, plan.Resources{Memory: units.GB})))
	equal(t, "the problems", spelledOut(problems), "warning nodes-unavailable: the nodes that this job needs are "+
		"down, drained or reserved | it will wait for them; a shorter --time may fit before a maintenance window")
}

func TestPrepareGoesOnAtASiteThatHidesItsSettings(t *testing.T) {
	f := newFakeSlurm(t)
	f.on("scontrol", reply{stderr: "Access/permission denied", code: 1})
	request, problems := f.prepare(t, leastPlan())
	equal(t, "the problems", spelledOut(problems), "")
	equal(t, "what sbatch judged", f.onlyCall(t, "sbatch").stdin, request.Text)
}
