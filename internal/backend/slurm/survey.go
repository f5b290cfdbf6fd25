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
	overview.Accounts = b.accounts(ctx)
	overview.DefaultAccount = b.defaultAccount(ctx)
	b.findNeeds(ctx, t, c, overview)
	return overview, nil
}

func (p partition) overview() backend.Partition {
	var nodes []string
	for _, kind := range p.kinds {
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

// accounts lists the names of the user's accounts, in order.
func (b *Backend) accounts(ctx context.Context) []string {
	var names []string
	for _, a := range b.associations(ctx) {
		names = append(names, a.account)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// findNeeds asks sbatch what a job must name, and adds that to the overview. The settings do not
// tell: a site's plugin may demand an account that has a default, or pick the partition itself.
func (b *Backend) findNeeds(ctx context.Context, t plan.Target, c cluster, overview *backend.Overview) {
	account, partitionName := namedBy(t)
	_, hasDefault := c.partition("")

	for range 2 { // sbatch makes one complaint at a time.
		said := b.complaint(ctx, account, partitionName)
		switch {
		case strings.Contains(said, "account") && account == "":
			overview.NeedsAccount = true
			if len(overview.Accounts) == 0 {
				return
			}
			account = overview.Accounts[0]
		case strings.Contains(said, "partition") && partitionName == "" && !hasDefault:
			partitionName = c.largestPartition()
			overview.NeededPartition = partitionName
		default:
			return
		}
	}
}

// namedBy returns the account and the partition that a target names, by its keys or in its sbatch_options.
func namedBy(t plan.Target) (account, partitionName string) {
	target := optionsOf(t)
	account = target.Account
	partitionName = target.Partition
	for _, o := range addedOptions(t) {
		switch o.name {
		case "account":
			account = o.value
		case "partition":
			partitionName = o.value
		}
	}
	return account, partitionName
}

// complaint returns, in lower case, why sbatch would refuse the smallest job, or "" if it would not.
func (b *Backend) complaint(ctx context.Context, account, partitionName string) string {
	args := []string{"--test-only", "--time=1"}
	if account != "" {
		args = append(args, "--account="+account)
	}
	if partitionName != "" {
		args = append(args, "--partition="+partitionName)
	}

	result := b.sbatch(ctx, backend.Request{Text: "#!/bin/sh\ntrue\n"}, "", args...)
	if !result.hasFailed() {
		return ""
	}
	return strings.ToLower(result.stderr)
}

// largestPartition names the one with the most nodes, as the likeliest to be for everyone.
func (c cluster) largestPartition() string {
	var largest partition
	for _, p := range c.partitions {
		if p.isUp() && p.size() > largest.size() {
			largest = p
		}
	}
	return largest.name
}
