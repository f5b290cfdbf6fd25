package slurm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

// cluster is what a site says of itself. Any part may be missing: sites hide things.
type cluster struct {
	identity   string
	config     settings
	partitions []partition
}

type partition struct {
	name     string
	settings settings
	kinds    []nodeKind
}

// A nodeKind is a number of nodes with the same hardware.
type nodeKind struct {
	count, cpus int
	memory      int64
	gpus        map[string]int // by type; "" where the site names none
}

// settings is the Name=Value pairs that scontrol prints.
type settings map[string]string

var (
	settingForm = text.Pattern(`(?m)(?:^| )(\w+) *= ?(\S*)`)
	gresForm    = text.Pattern(`(?:^|,)gpu(?::([^:,(]+))??:(\d+)(?:\([^)]*\))?(?:$|\b)`)
	timeForm    = text.Pattern(`^(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)$`)
)

func parseSettings(output string) settings {
	s := settings{}
	for _, m := range settingForm().FindAllStringSubmatch(output, -1) {
		s[m[1]] = m[2]
	}
	return s
}

// number returns a setting's value; 0 if it is missing or UNLIMITED.
func (s settings) number(name string) int { return atoi(s[name]) }

func atoi(s string) int {
	n, _ := strconv.Atoi(strings.TrimSuffix(s, "+"))
	return n
}

// parseTime reads [[days-]hours:]minutes:seconds; 0 for NONE or UNLIMITED.
func parseTime(s string) time.Duration {
	m := timeForm().FindStringSubmatch(s)
	if m == nil {
		return 0
	}
	return time.Duration(((atoi(m[1])*24+atoi(m[2]))*60+atoi(m[3]))*60+atoi(m[4])) * time.Second
}

func (t tools) describe(ctx context.Context) (cluster, error) {
	var config, partitions, nodes string
	var group errgroup.Group
	ask := func(into *string, name string, args ...string) {
		group.Go(func() (err error) {
			*into, err = t.output(ctx, name, args...)
			return err
		})
	}
	ask(&config, "scontrol", "show", "config")
	ask(&partitions, "scontrol", "--oneliner", "show", "partition")
	ask(&nodes, "sinfo", "--noheader", "--exact", "--format=%R|%D|%c|%m|%G")
	err := group.Wait()
	return parseCluster(config, partitions, nodes), err
}

func parseCluster(config, partitions, nodes string) cluster {
	c := cluster{identity: identityOf(config), config: parseSettings(config)}
	for line := range strings.Lines(partitions) {
		p := partition{settings: parseSettings(line)}
		if p.name = p.settings["PartitionName"]; p.name == "" {
			continue
		}
		for _, row := range rows(nodes, 5) {
			if row[0] != p.name {
				continue
			}
			kind := nodeKind{count: atoi(row[1]), cpus: atoi(row[2]), memory: int64(atoi(row[3])) * units.MB, gpus: map[string]int{}}
			for _, m := range gresForm().FindAllStringSubmatch(row[4], -1) {
				kind.gpus[m[1]] += atoi(m[2])
			}
			p.kinds = append(p.kinds, kind)
		}
		c.partitions = append(c.partitions, p)
	}
	return c
}

// partition returns the first partition of a list such as "gpu,cpu", or the default for "".
func (c cluster) partition(list string) (partition, bool) {
	name, _, _ := strings.Cut(list, ",")
	i := slices.IndexFunc(c.partitions, func(p partition) bool {
		return p.name == name || name == "" && p.settings["Default"] == "YES"
	})
	if i < 0 {
		return partition{}, false
	}
	return c.partitions[i], true
}

func (c cluster) partitionsWhere(ok func(partition) bool) (names []string) {
	for _, p := range c.partitions {
		if ok(p) {
			names = append(names, p.name)
		}
	}
	return names
}

// gpuType returns the site's spelling of a type, looking first in the named partition.
func (c cluster) gpuType(wanted, partitionName string) string {
	first, _ := c.partition(partitionName)
	var types []string
	for _, p := range append([]partition{first}, c.partitions...) {
		types = append(types, p.gpuTypes()...)
	}
	for _, matches := range []func(name, wanted string) bool{strings.EqualFold, gpu.IsType} {
		if i := slices.IndexFunc(types, func(name string) bool { return matches(name, wanted) }); i >= 0 && wanted != "" {
			return types[i]
		}
	}
	return wanted
}

// defaultMemory returns what a node gets if the job does not say; 0 if that is all of it.
func (c cluster) defaultMemory(r plan.Resources) int64 {
	p, _ := c.partition(r.Partition)
	for _, s := range []settings{p.settings, c.config} {
		if mb := cmp.Or(s.number("DefMemPerNode"), s.number("DefMemPerCPU")*max(1, r.CPUs)); mb > 0 {
			return int64(mb) * units.MB
		}
	}
	return 0
}

func (p partition) maxTime() time.Duration { return parseTime(p.settings["MaxTime"]) }

func (p partition) defaultTime() time.Duration {
	return cmp.Or(parseTime(p.settings["DefaultTime"]), p.maxTime())
}

func (p partition) gpuTypes() (types []string) {
	for _, kind := range p.kinds {
		for name := range kind.gpus {
			types = append(types, name)
		}
	}
	slices.Sort(types)
	return slices.Compact(types)
}

// capacity counts the partition's nodes that have at least r.
func (p partition) capacity(r plan.Resources) (nodes int) {
	for _, kind := range p.kinds {
		gpus := 0
		for name, n := range kind.gpus {
			if r.GPUType == "" || r.GPUType == name {
				gpus += n
			}
		}
		if kind.cpus >= r.CPUs && kind.memory >= r.Memory && gpus >= r.GPUs {
			nodes += kind.count
		}
	}
	return nodes
}

// offer describes the partition's nodes.
func (p partition) offer() string {
	var kinds []string
	for _, kind := range p.kinds {
		kinds = append(kinds, fmt.Sprintf("%d x %s", kind.count, p.hardware(kind)))
	}
	return strings.Join(kinds, "; ")
}

// hardware describes one node of a kind.
func (p partition) hardware(kind nodeKind) string {
	s := describeShape(plan.Resources{CPUs: kind.cpus, Memory: kind.memory})
	for _, name := range p.gpuTypes() {
		if n := kind.gpus[name]; n > 0 {
			s += ", " + describeShape(plan.Resources{GPUs: n, GPUType: name})
		}
	}
	return s
}
