package slurm

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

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
	ask(&nodes, "sinfo", "--noheader", "--exact", nodeFormat)
	err := group.Wait()
	return parseCluster(config, partitions, nodes), err
}

// nodeFormat makes sinfo print what parseNodes reads.
const nodeFormat = "--format=%R|%D|%c|%m|%G|%f"

// nodesOutOfService returns the nodes that take no jobs for now, by partition. If sinfo fails, there are none.
func (t tools) nodesOutOfService(ctx context.Context) map[string][]nodeKind {
	nodes, _ := t.output(ctx, "sinfo", "--states=down,drain,fail,maint,no_respond", "--noheader", "--exact", nodeFormat)
	return parseNodes(nodes)
}

// parseNodes returns the kinds of node in each partition.
func parseNodes(nodes string) map[string][]nodeKind {
	kinds := map[string][]nodeKind{}
	for _, row := range rows(nodes, 6) {
		kind := nodeKind{
			count:  atoi(row[1]),
			cpus:   atoi(row[2]),
			memory: int64(atoi(row[3])) * units.MB,
			gpus:   parseGres(row[4]),
		}
		if features := row[5]; features != "" && features != "(null)" {
			kind.features = strings.Split(features, ",")
		}
		kinds[row[0]] = append(kinds[row[0]], kind)
	}
	return kinds
}

// parseCluster reads the three answers that describe gets.
func parseCluster(config, partitions, nodes string) cluster {
	kinds := parseNodes(nodes)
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

// listsNodes reports whether the site shows any of its nodes.
func (c cluster) listsNodes() bool {
	return slices.ContainsFunc(c.partitions, func(p partition) bool { return p.size() > 0 })
}

// partitionOf returns the partition that a shape is sure to get, if there is one.
// Where a job names none, a site's plugin may choose another than the default.
func (c cluster) partitionOf(shape plan.Resources) (partition, bool) {
	plugins := c.config["JobSubmitPlugins"]
	siteChooses := shape.Partition == "" && plugins != "" && plugins != "(null)"
	if siteChooses || strings.Contains(shape.Partition, ",") {
		return partition{}, false
	}
	return c.partition(shape.Partition)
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

// featuresOf lists the features of the nodes that pass a test, with the commonest first.
func (c cluster) featuresOf(passes func(nodeKind) bool) []string {
	counts := map[string]int{}
	for _, p := range c.partitions {
		for _, kind := range p.kinds {
			if !passes(kind) {
				continue
			}
			for _, feature := range kind.features {
				counts[feature] += kind.count
			}
		}
	}
	return commonestFirst(counts)
}

// commonestFirst returns the names that have been counted.
func commonestFirst(counts map[string]int) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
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
