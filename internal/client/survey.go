package client

import (
	"context"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/internal/target/ssh"
)

// A Proposal is a setting that a target lacks, and would be better for.
type Proposal struct {
	// Key is that of the targets file, which is also the flag's name.
	Key, Value, Why string
}

// Survey asks a target what it has. Unless attended, a login that needs an answer fails.
func (c *Client) Survey(ctx context.Context, config backend.Config, attended bool) (target.Survey, error) {
	t, err := c.reach(config)
	if err != nil {
		return target.Survey{}, err
	}
	if config.Host != "" && !attended {
		login := c.ssh(config)
		login.Unattended = true
		t = ssh.NewClient(config.Host, login.Dial)
		defer t.Close()
	}
	return fetch(ctx, c, func() (target.Survey, error) { return t.Survey(ctx, config.Target) })
}

// Advise compares a target's settings with what it has.
func Advise(config backend.Config, found target.Survey) (proposals []Proposal, warnings problem.List) {
	if cluster := found.Scheduler; cluster != nil && cluster.Partitions != nil {
		proposals, warnings = adviseOnSlurm(config, cluster)
	}
	if i := slices.IndexFunc(found.Scratch, func(s target.Space) bool { return s.Writable }); i >= 0 && config.Cache == "" && found.CacheInHome {
		proposals = append(proposals, Proposal{"cache", found.Scratch[i].Name + "/sortie-cache", "images, environments and inputs would fill your home folder"})
	}
	if config.Engine != "" && !config.Traits.MachinePerNode && !slices.Contains(found.Engines, config.Engine) {
		warnings.Add(problem.Warnf(problem.NoContainerEngine, "%s has no %s", config.Name, config.Engine).WithFix("install it, add its module with --module, or leave --engine out"))
	}
	return proposals, warnings
}

func adviseOnSlurm(config backend.Config, cluster *backend.Overview) (proposals []Proposal, warnings problem.List) {
	if !config.Traits.MayEvict && !config.Traits.IsLocal {
		warnings.Add(problem.Warnf(problem.LoginNode, "%s has Slurm, and a target of kind ssh would run jobs on what may be its login node", config.Host).
			WithFix("use --kind slurm, unless this machine is yours to run on"))
		proposals = append(proposals, Proposal{"kind", cluster.Kind, "jobs would wait their turn, and run on compute nodes"})
	}
	var partitions []string
	for _, p := range cluster.Partitions {
		partitions = append(partitions, p.Name)
	}
	if cluster.NeededPartition != "" {
		proposals = append(proposals, Proposal{"partition", cluster.NeededPartition, "the cluster has no default, and this one has the most nodes"})
	}
	for name := range strings.SplitSeq(config.Options.Text("partition"), ",") {
		if name != "" && !slices.Contains(partitions, name) {
			warnings.Add(problem.Warnf(problem.SlurmRequestInvalid, "the cluster lists no partition %q", name).WithFix("use --partition with one of %s", text.Some(partitions, 20)))
		}
	}

	account := config.Options.Text("account")
	choose := "use --account with one of " + text.Some(cluster.Accounts, 20)
	switch {
	case cluster.NeedsAccount && len(cluster.Accounts) == 1:
		proposals = append(proposals, Proposal{"account", cluster.Accounts[0], "jobs must name an account, and this is your only one"})
	case cluster.NeedsAccount:
		if cluster.Accounts == nil {
			choose = "Slurm lists none of yours; ask the site which to give with --account"
		}
		warnings.Add(problem.Warnf(problem.SlurmRequestInvalid, "Slurm refuses a job that names no account").WithFix("%s", choose))
	case account != "" && cluster.Accounts != nil && !slices.Contains(cluster.Accounts, strings.ToLower(account)):
		warnings.Add(problem.Warnf(problem.SlurmRequestInvalid, "Slurm lists no account %q of yours", account).WithFix("%s", choose))
	}
	return proposals, warnings
}
