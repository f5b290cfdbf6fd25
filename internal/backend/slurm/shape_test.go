//go:build unix

package slurm

import (
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// build returns a plan's options on a cluster with these nodes, less those that every job has, and its problems.
func build(p *plan.Plan, nodes string) (options, problems string) {
	batch, found := parseCluster(siteConfig, sitePartitions, nodes).buildJob("/r", p, run.Key{})
	var components []string
	for _, all := range batch.options {
		var shown []string
		for _, o := range all {
			if !hasOption([]option{o}, "job-name", "output", "open-mode", "no-requeue", "requeue", "array") {
				shown = append(shown, o.String())
			}
		}
		components = append(components, strings.Join(shown, " "))
	}
	return strings.Join(components, " : "), found.Error()
}

func TestTargetSaysHowTheSiteWantsARequest(t *testing.T) {
	a10 := plan.Resources{GPUs: 2, GPUType: "A10", Memory: units.GB}
	defaults := targetOptions{Partition: "cpu", Constraint: "old", GPUPartition: "gpu", GPUConstraint: "ib", GPUType: "a10"}
	for name, c := range map[string]struct {
		target targetOptions
		asked  plan.Resources
		want   string
	}{
		"by gres":  {targetOptions{}, a10, "--nodes=2 --mem=1024M --gres=gpu:a10:2"},
		"per node": {targetOptions{GPURequest: perNode}, a10, "--nodes=2 --mem=1024M --gpus-per-node=a10:2"},
		"by constraint": {
			targetOptions{GPURequest: byConstraint}, a10, "--constraint=A10 --nodes=2 --mem=1024M --gres=gpu:2",
		},
		"not at all": {
			targetOptions{GPURequest: notAtAll, MemoryRequest: notAtAll, TaskRequest: perNode}, a10, "--nodes=2 --ntasks=2",
		},
		"a type that is only a feature": {
			targetOptions{}, plan.Resources{GPUs: 1, GPUType: "V100", Constraint: "a|b"},
			`--constraint="(a|b)&GPU_SKU:V100_SXM2" --nodes=2 --gres=gpu:1`,
		},
		"the defaults without GPUs": {defaults, plan.Resources{}, "--partition=cpu --constraint=old --nodes=2"},
		"those with GPUs": {
			defaults, plan.Resources{GPUs: 1}, "--partition=gpu --constraint=ib --nodes=2 --gres=gpu:a10:1",
		},
		"the job beats them": {
			defaults, plan.Resources{GPUs: 1, Partition: "own", Constraint: "new"},
			"--partition=own --constraint=new --nodes=2 --gres=gpu:a10:1",
		},
		"and beats its options, except that it adds to the nodes to exclude": {
			targetOptions{SbatchOptions: []string{"-C old", "-x g1", "--reservation=a", "--gres=disk:9"}},
			plan.Resources{GPUs: 1, Constraint: "new", Exclude: "g[2-3]", Reservation: "b"},
			"--constraint=new --exclude=g1,g[2-3] --reservation=b --nodes=2 --gres=gpu:1,disk:9",
		},
	} {
		p := planOf(nodesOf(2, c.asked))
		p.Target = targetWith(c.target)
		options, problems := build(p, siteNodes)
		equal(t, name, options, c.want)
		equal(t, "the problems of "+name, problems, "")
	}
}

func TestGPUTypeTakesTheSitesSpelling(t *testing.T) {
	const nodes = `gpu|2|8|64000|gpu:h100:4(S:0-1),gpu:nvidia_h100_80gb_hbm3_1g.10gb:8|(null)
gpu|2|8|64000|gpu:a100-40gb:4,gpu:a100-80gb:4,gpu:a10:2,gpu:3090:4,gpu:v100:no_consume:2|(null)
`
	for wanted, want := range map[string][2]string{
		"H100":      {"h100"},
		"H100-80GB": {"h100"},
		"1g.10gb":   {"nvidia_h100_80gb_hbm3_1g.10gb"},
		"A100-80GB": {"a100-80gb"},
		"A10":       {"a10"},
		"3090":      {"3090"},
		"B200":      {"B200"},
		"A100":      {"a100-40gb", "A100 fits several of the cluster's GPUs, and the job asks for a100-40gb"},
		"V100-32GB": {"v100", "the job asks for v100, since Slurm does not say which of those are V100-32GB"},
	} {
		options, warning := build(planOf(nodesOf(1, plan.Resources{GPUs: 1, GPUType: wanted})), nodes)
		equal(t, "the request for "+wanted, options, "--nodes=1 --gres=gpu:"+want[0]+":1")
		equal(t, "the warning for "+wanted, warning, want[1])
	}
	equal(t, "a type that is a number", parseGres("gpu:3090:4(S:0,1),gpu,mps:9"), map[string]int{"3090": 4, "": 1})
}

func TestModelThatOnlyAFeatureNames(t *testing.T) {
	const nodes = "gpu|2|8|64000|gpu:4|gpu,a100,hbm40g\ngpu|2|8|64000|gpu:4|gpu,v100-16g\n"
	for wanted, want := range map[string][2]string{
		"A100":      {"--constraint=a100 --nodes=1 --gres=gpu:1"},
		"V100-32GB": {"--nodes=1 --gres=gpu:V100-32GB:1"},
		"A100-40GB": {
			"--constraint=a100 --nodes=1 --gres=gpu:1",
			"the job asks for a100, since Slurm does not say which of those are A100-40GB",
		},
	} {
		options, warning := build(planOf(nodesOf(1, plan.Resources{GPUs: 1, GPUType: wanted})), nodes)
		equal(t, "the request for "+wanted, options, want[0])
		equal(t, "the warning for "+wanted, warning, want[1])
	}
}

func TestWhichConstraintsANodeMayMeet(t *testing.T) {
	for constraint, want := range map[string]bool{
		"": true, "a": true, "a&b": true, "x|b": true, "(x|a)&b": true,
		"x": false, "a&x": false, "x|y": false, "(x|y)&b": false,
		// These are left to Slurm.
		"x&y|a": true, "[x|y]": true, "x*2&a": true,
	} {
		equal(t, constraint, mayMeet([]string{"a", "b"}, constraint), want)
	}
}

func TestPackingGivesEachNodeTheGPUsOfAMachineWhereSlurmCountsNone(t *testing.T) {
	p := planOf(nodesOf(1, plan.Resources{CPUs: 1}), nodesOf(2, plan.Resources{GPUs: 1}), nodesOf(2, plan.Resources{}))
	p.Target = targetWith(targetOptions{GPURequest: notAtAll, GPUPartition: "gpu", Packed: true})
	components, _ := parseCluster(siteConfig, sitePartitions, siteNodes).layOut(p)
	equal(t, "the placement", formatPlacement(components), "0+2+4,1+3")
}

func TestWhatOnlyCloudsUseMakesNoHeterogeneousJob(t *testing.T) {
	p := planOf(
		nodesOf(1, plan.Resources{CPUs: 1, InstanceType: "n1-highmem-32", Spot: true}),
		nodesOf(1, plan.Resources{CPUs: 1, InstanceType: "n1-standard-4", Disk: units.GB}),
	)
	p.Sweep = &plan.Sweep{Trials: 1}
	options, problems := build(p, siteNodes)
	equal(t, "the options", options, "--nodes=2 --cpus-per-task=1")
	equal(t, "the problems", problems, "")
}

func TestPackedMachinesGoWhereTheGPUsAre(t *testing.T) {
	p := planOf(nodesOf(1, plan.Resources{Exclude: "g1"}), nodesOf(1, plan.Resources{GPUs: 1}))
	p.Target = targetWith(targetOptions{Partition: "cpu", Constraint: "old", GPUPartition: "gpu", GPUConstraint: "ib"})
	options, _ := build(p, siteNodes)
	equal(t, "apart", options,
		"--partition=cpu --constraint=old --exclude=g1 --nodes=1 : --partition=gpu --constraint=ib --nodes=1 --gres=gpu:1")

	p.Packed = true
	options, _ = build(p, siteNodes)
	equal(t, "packed", options, "--partition=gpu --constraint=ib --exclude=g1 --nodes=1 --cpus-per-task=2 --gres=gpu:1")
}

func TestOptionsThatContradictTheJobAreRefused(t *testing.T) {
	const needsNodes, needsGPUs = "and the job needs 2 nodes", "and the job asks for 2 a10 GPUs on each node"
	for item, want := range map[string]string{
		"--nodes=1":              "has --nodes=1, " + needsNodes,
		"-n 1":                   "has --ntasks=1, " + needsNodes,
		"--gpus-per-node=a10:1":  "has --gpus-per-node=a10:1, " + needsGPUs,
		"--gres=gpu:h100:2":      "has --gres=gpu:h100:2, " + needsGPUs,
		"--gpus=a10:2":           "has --gpus=a10:2, " + needsGPUs,
		"-t 5":                   "has --time=5, and the job asks for --time=01:00:00",
		"--mem-per-cpu=1G":       "has --mem-per-cpu=1G, and the job asks for --mem=1024M",
		"-C old":                 "has --constraint=old, and the job asks for --constraint=ib",
		"--no-requeue":           "has --no-requeue, and the job asks for --requeue",
		"-o log":                 "has --output, which is sortie's own to set",
		"--nodes=2":              "",
		"--gpus=a10:4":           "",
		"--gpus-per-node=a10:2":  "",
		"--ntasks-per-node=4":    "",
		"--mail-type=FAIL,BEGIN": "",
	} {
		p := planOf(nodesOf(2, plan.Resources{GPUs: 2, GPUType: "A10", Memory: units.GB, Constraint: "ib"}))
		p.Time = time.Hour
		p.Retries = 1
		p.SbatchOptions = []string{item}
		_, problems := build(p, siteNodes)
		equal(t, item, strings.TrimPrefix(problems, fromJob+" "), want)
	}
}

func TestTargetMayOverruleSizesAndNotCounts(t *testing.T) {
	p := planOf(nodesOf(2, plan.Resources{Memory: units.GB}))
	p.Target = targetWith(targetOptions{SbatchOptions: []string{"--mem=0", "--nodes=1"}})
	_, problems := cluster{}.buildJob("/r", p, run.Key{})
	equal(t, "the problems", spelledOut(problems), "warning slurm-request-invalid: the target's sbatch_options has "+
		"--mem=0, which replaces the job's --mem=1024M | remove it there, if the job should decide\n"+
		"error slurm-request-invalid: the target's sbatch_options has --nodes=1, and the job needs 2 nodes | remove it; "+
		"sortie always gives the number of nodes, and that of tasks if the target has `task_request: per-node`")
}

func TestJobThatStartsItsOwnTasksMayAskForItsOwnNodes(t *testing.T) {
	p := leastPlan()
	p.Target = targetWith(targetOptions{GPUPartition: "gpu"})
	p.SbatchOptions = []string{"--nodes=2-4", "--gpus=8", "--gpus-per-node=4"}
	_, problems := build(p, siteNodes)
	equal(t, "an ordinary job's problems", problems, "the job's sbatch_options has --nodes=2-4, and the job runs on 1 node")

	p.Roles[0].Framework = plan.NoFramework
	options, problems := build(p, siteNodes)
	equal(t, "the options", options, "--partition=gpu --nodes=2-4 --gpus=8 --gpus-per-node=4")
	equal(t, "the problems", problems, "")

	p.SbatchOptions = []string{"--ntasks=64"}
	options, _ = build(p, siteNodes)
	equal(t, "the options if Slurm is to count the nodes", options, "--ntasks=64")
}
