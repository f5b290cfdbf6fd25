package slurm

import (
	"context"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// Survey describes the cluster as a target would use it. It returns nil on a host without Slurm.
func (b *Backend) Survey(ctx context.Context, t plan.Target) (*backend.Overview, problem.List) {
	return b.after(ctx, t.Setup).surveyHere(ctx, t)
}

// surveyHere is Survey, of the cluster that this backend's commands lead to.
func (b *Backend) surveyHere(ctx context.Context, t plan.Target) (*backend.Overview, problem.List) {
	if _, err := b.tools.command("sbatch"); err != nil {
		return nil, problem.From(err)
	}
	c, err := b.tools.describe(ctx)
	if err != nil && len(c.partitions) == 0 {
		return &backend.Overview{}, problem.List{unreachable(err)}
	}

	overview := &backend.Overview{Version: c.config["SLURM_VERSION"]}
	for _, p := range c.partitions {
		overview.Partitions = append(overview.Partitions, p.overview())
	}
	associations := b.associations(ctx)
	overview.Accounts = accountsOf(associations)
	overview.DefaultAccount = b.defaultAccount(ctx)
	help, _ := b.tools.output(ctx, "srun", "--help") // It lists the options of plugins too.
	overview.HasPyxis = strings.Contains(help, "--container-image")

	s := &search{backend: b, cluster: c, target: t, associations: associations}
	s.complete(ctx, overview)
	return overview, nil
}

func (p partition) overview() backend.Partition {
	var nodes []string
	for _, kind := range p.byHardware() {
		nodes = append(nodes, text.Count(kind.count, "node")+" with "+kind.hardware())
	}
	return backend.Partition{
		Name:    p.name,
		Default: p.isDefault(),
		Up:      p.isUp(),
		MaxTime: p.maxTime(),
		Nodes:   nodes,
	}
}

// accountsOf lists the names of the user's accounts, in order.
func accountsOf(associations []association) []string {
	var names []string
	for _, a := range associations {
		names = append(names, a.account)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
