package slurm

import (
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

func FuzzSlurmOutput(f *testing.F) {
	f.Add(
		"DefMemPerCPU = 1000\n",
		"PartitionName=a Default=YES MaxTime=1-00:00:00 DefaultTime=NONE\n",
		"a|4|8|16000|gpu:a100:2(S:0-1)|ib\n",
		"7|PENDING|0|1|Priority|x\n",
	)
	f.Add("=", "PartitionName=", "|||||\na|x|0|0|gpu|,\n", "|||||\n")

	f.Fuzz(func(t *testing.T, config, partitions, nodes, queue string) {
		c := parseCluster(config, partitions, nodes)
		if p, found := c.partition(""); found && len(p.kinds) > 0 && p.describeNodes() == "" {
			t.Error("a partition's nodes have no description")
		}
		_, _ = c.nameGPUs(plan.Resources{GPUs: 1, GPUType: "a100"}, byGres)
		c.defaultMemory(plan.Resources{CPUs: 1, GPUs: 1})

		for _, j := range parseQueue(queue) {
			if j.status().Phase == run.PhaseUnknown {
				t.Errorf("a listed job in the state %q has no phase", j.state)
			}
		}
	})
}
