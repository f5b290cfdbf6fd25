package slurm

import (
	"cmp"
	"context"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

// A cluster is what a site says of itself. Any part may be missing, since sites hide things.
type cluster struct {
	identity   string
	config     settings
	partitions []partition
}

// describe asks about the cluster. With an error it still returns what it has learnt.
func (t tools) describe(ctx context.Context) (cluster, error) {
	var group errgroup.Group
	ask := func(answer *string, name string, args ...string) {
		group.Go(func() error {
			output, err := t.output(ctx, name, args...)
			*answer = output
			return err
		})
	}

	var config, partitions, nodes string
	ask(&config, "scontrol", "show", "config")
	ask(&partitions, "scontrol", "--oneliner", "show", "partition")
	ask(&nodes, "sinfo", "--noheader", "--exact", "--format=%R|%D|%c|%m|%G")
	err := group.Wait()
	return parseCluster(config, partitions, nodes), err
}

// parseCluster reads the three answers that describe gets.
func parseCluster(config, partitions, nodes string) cluster {
	kinds := map[string][]nodeKind{}
	for _, row := range rows(nodes, 5) {
		name := row[0]
		kinds[name] = append(kinds[name], nodeKind{
			count:  atoi(row[1]),
			cpus:   atoi(row[2]),
			memory: int64(atoi(row[3])) * units.MB,
			gpus:   parseGres(row[4]),
		})
	}

	c := cluster{identity: identityOf(config), config: parseSettings(config)}
	for line := range strings.Lines(partitions) {
		s := parseSettings(line)
		if name := s["PartitionName"]; name != "" {
			c.partitions = append(c.partitions, partition{name: name, settings: s, kinds: kinds[name]})
		}
	}
	return c
}

// partition returns the first partition of a list such as "gpu,cpu", or the default for "".
func (c cluster) partition(list string) (partition, bool) {
	name, _, _ := strings.Cut(list, ",")
	for _, p := range c.partitions {
		if p.name == name || name == "" && p.isDefault() {
			return p, true
		}
	}
	return partition{}, false
}

// partitionsWhere returns the names of the partitions that pass a test.
func (c cluster) partitionsWhere(passes func(partition) bool) []string {
	var names []string
	for _, p := range c.partitions {
		if passes(p) {
			names = append(names, p.name)
		}
	}
	return names
}

// gpuType returns the site's spelling of a type, looking first in the named partition.
func (c cluster) gpuType(wanted, partitionName string) string {
	if wanted == "" {
		return ""
	}
	first, _ := c.partition(partitionName)
	types := first.gpuTypes()
	for _, p := range c.partitions {
		types = append(types, p.gpuTypes()...)
	}

	// The very name, anywhere, beats a longer one that has its words.
	for _, name := range types {
		if strings.EqualFold(name, wanted) {
			return name
		}
	}
	for _, name := range types {
		if gpu.IsType(name, wanted) {
			return name
		}
	}
	return wanted
}

// defaultMemory returns what a node gets if the job does not say, or 0 if that is all of it.
func (c cluster) defaultMemory(r plan.Resources) int64 {
	p, _ := c.partition(r.Partition)
	for _, s := range []settings{p.settings, c.config} {
		forCPUs := s.number("DefMemPerCPU") * max(1, r.CPUs)
		if megabytes := cmp.Or(s.number("DefMemPerNode"), forCPUs); megabytes > 0 {
			return int64(megabytes) * units.MB
		}
	}
	return 0
}
