package slurm

import (
	"cmp"
	"context"
	"errors"
	"os/user"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// Survey describes the cluster as a target would use it. It returns nil on a host without Slurm.
func (b *Backend) Survey(ctx context.Context, t plan.Target) (*backend.Overview, problem.List) {
	if _, err := b.tools.command("sbatch"); err != nil {
		return nil, problem.From(err)
	}
	c, err := b.tools.describe(ctx)
	if err != nil && len(c.partitions) == 0 {
		return &backend.Overview{}, problem.List{unreachable(err)}
	}
	o := &backend.Overview{Version: c.config["SLURM_VERSION"]}
	for _, p := range c.partitions {
		var nodes []string
		for _, kind := range p.kinds {
			nodes = append(nodes, text.Count(kind.count, "node")+" with "+p.hardware(kind))
		}
		o.Partitions = append(o.Partitions, backend.Partition{Name: p.name, Default: p.settings["Default"] == "YES", Up: p.isUp(), MaxTime: p.maxTime(), Nodes: nodes})
	}
	for _, row := range b.associations(ctx) {
		o.Accounts = append(o.Accounts, row[0])
	}
	slices.Sort(o.Accounts)
	o.Accounts = slices.Compact(o.Accounts)
	for _, row := range b.askAccounting(ctx, "user", "name="+b.userName(), "format=user,defaultaccount") {
		o.DefaultAccount = row[1]
	}
	b.findNeeds(ctx, t, c, o)
	return o, nil
}

// findNeeds asks sbatch what a job must name. The settings do not tell: a site's
// plugin may demand an account that has a default, or pick the partition itself.
func (b *Backend) findNeeds(ctx context.Context, t plan.Target, c cluster, o *backend.Overview) {
	named := map[string]string{"account": optionsOf(t).Account, "partition": optionsOf(t).Partition}
	options, _ := applyTargetOptions(nil, optionsOf(t).SbatchOptions) // a check reports faulty ones
	for _, option := range options {
		named[option.name] = option.value
	}
	_, hasDefault := c.partition("")
	for range 2 { // sbatch makes one complaint at a time
		switch said := b.complaint(ctx, named["account"], named["partition"]); {
		case strings.Contains(said, "account") && named["account"] == "":
			if o.NeedsAccount = true; o.Accounts == nil {
				return
			}
			named["account"] = o.Accounts[0]
		case strings.Contains(said, "partition") && named["partition"] == "" && !hasDefault:
			o.NeededPartition = c.largestPartition()
			named["partition"] = o.NeededPartition
		default:
			return
		}
	}
}

// complaint returns, in lower case, why sbatch would refuse the smallest job; "" if it would not.
func (b *Backend) complaint(ctx context.Context, account, partition string) string {
	args := []string{"--test-only", "--time=1"}
	if account != "" {
		args = append(args, "--account="+account)
	}
	if partition != "" {
		args = append(args, "--partition="+partition)
	}
	_, _, err := b.sbatch(ctx, backend.Request{Text: "#!/bin/sh\ntrue\n"}, "", args...)
	if refusal, refused := errors.AsType[*process.Failure](err); refused {
		return strings.ToLower(refusal.Stderr)
	}
	return ""
}

func (p partition) isUp() bool { return cmp.Or(p.settings["State"], "UP") == "UP" }

// largestPartition returns the one with the most nodes, as the likeliest to be for everyone.
func (c cluster) largestPartition() (name string) {
	most := 0
	for _, p := range c.partitions {
		if nodes := p.capacity(plan.Resources{}); p.isUp() && nodes > most {
			name, most = p.name, nodes
		}
	}
	return name
}

// associations lists the user's accounts, each with its QOS.
func (b *Backend) associations(ctx context.Context) [][]string {
	return b.askAccounting(ctx, "associations", "user="+b.userName(), "format=account,qos")
}

// askAccounting returns rows of two fields; none on a site without accounting.
func (b *Backend) askAccounting(ctx context.Context, query ...string) [][]string {
	out, _ := b.tools.output(ctx, "sacctmgr", append([]string{"--noheader", "--parsable2", "show"}, query...)...)
	return rows(out, 2)
}

func (b *Backend) userName() string {
	if env, err := b.tools(); err == nil && env["USER"] != "" {
		return env["USER"]
	}
	if me, err := user.Current(); err == nil {
		return me.Username
	}
	return ""
}
