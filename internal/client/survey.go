package client

import (
	"context"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/internal/target/ssh"
)

// Survey asks the target what it has. Its login may ask the user for a password or a second factor.
func (t Target) Survey(ctx context.Context) (target.Survey, error) {
	connection, err := t.connect()
	if err != nil {
		return target.Survey{}, err
	}
	return t.surveyOver(ctx, connection)
}

// SurveyUnattended is Survey with nobody there to answer, so a login that needs an answer fails.
func (t Target) SurveyUnattended(ctx context.Context) (target.Survey, error) {
	if t.Config.Host == "" {
		return t.Survey(ctx)
	}
	login := t.login()
	login.Unattended = true
	connection := ssh.NewClient(t.Config.Host, login.Dial)
	defer connection.Close()
	return t.surveyOver(ctx, connection)
}

func (t Target) surveyOver(ctx context.Context, connection target.Target) (target.Survey, error) {
	return retryFor(ctx, t.client.reporter, func() (target.Survey, error) {
		return connection.Survey(ctx, t.Config.Target)
	})
}

// Advice is what follows from comparing a target's settings with what it has.
type Advice struct {
	Proposals []backend.Proposal
	Warnings  problem.List
}

func (a *Advice) propose(key, value, why string) {
	a.Proposals = append(a.Proposals, backend.Proposal{Key: key, Value: value, Why: why})
}

// Advise compares a target's settings with what it has.
func Advise(settings backend.Config, found target.Survey) Advice {
	a := Advice{Proposals: found.Platform.Proposals}
	if cluster := found.Scheduler; cluster != nil && cluster.Partitions != nil {
		a.adviseOnKind(settings, cluster)
		a.adviseOnPartition(settings, cluster)
		a.adviseOnAccount(settings, cluster)
		a.Proposals = append(a.Proposals, cluster.Proposals...)
		if cluster.HasPyxis {
			a.adviseOnEnroot(settings, found.Engines)
		}
		a.Warnings = slices.Concat(cluster.Warnings, a.Warnings)
	}

	a.adviseOnFolders(settings, found)
	isEngineElsewhere := settings.Traits.MachinePerNode || settings.BuildInJob
	if settings.Engine != "" && !isEngineElsewhere && !slices.Contains(found.Engines, settings.Engine) {
		a.Warnings.Add(problem.Warnf(problem.NoContainerEngine, "%s has no %s", settings.Name, settings.Engine).
			WithFix("install it, add its module with --module, or leave --engine out"))
	}
	return a
}

func (a *Advice) adviseOnFolders(settings backend.Config, found target.Survey) {
	scratch, exists := target.FirstWritable(found.Scratch)
	switch {
	case !exists:
	case found.Scheduler != nil && found.RootInHome && settings.Root == backend.DefaultRoot:
		a.propose("root", scratch.Root(), "jobs would fill your home folder; collect results before the site purges them")
	case settings.Cache == "" && found.CacheInHome:
		a.propose("cache", scratch.Name+"/sortie-cache", "images, environments and inputs would fill your home folder")
	}
}

// adviseOnEnroot is for a cluster with pyxis. Its login nodes often have a Docker or a Podman that jobs cannot use.
func (a *Advice) adviseOnEnroot(settings backend.Config, engines []string) {
	const why = "the cluster runs images with it"
	switch {
	case settings.Engine != "" || slices.ContainsFunc(engines, container.UsesSIF):
	case slices.Contains(engines, container.Enroot):
		a.propose("engine", container.Enroot, why)
	default:
		a.propose("engine", container.Pyxis, why+"; builds and downloads then run inside the job")
	}
}

func (a *Advice) adviseOnKind(settings backend.Config, cluster *backend.Overview) {
	if settings.Traits.MayEvict || settings.Traits.IsLocal {
		return
	}
	a.Warnings.Add(problem.Warnf(problem.LoginNode,
		"%s has Slurm, and a target of kind ssh would run jobs on what may be its login node", settings.Host).
		WithFix("use --kind slurm, unless this machine is yours to run on"))
	a.propose("kind", cluster.Kind, "jobs would wait their turn, and run on compute nodes")
}

func (a *Advice) adviseOnPartition(settings backend.Config, cluster *backend.Overview) {
	var offered []string
	for _, partition := range cluster.Partitions {
		offered = append(offered, partition.Name)
	}
	for name := range strings.SplitSeq(settings.Options.Text("partition"), ",") {
		if name != "" && !slices.Contains(offered, name) {
			a.Warnings.Add(problem.Warnf(problem.SlurmRequestInvalid, "the cluster lists no partition %q", name).
				WithFix("use --partition with one of %s", text.Some(offered, 20)))
		}
	}
}

func (a *Advice) adviseOnAccount(settings backend.Config, cluster *backend.Overview) {
	account := settings.Options.Text("account")
	fix := "use --account with one of " + text.Some(cluster.Accounts, 20)
	if cluster.Accounts == nil {
		fix = "Slurm lists none of yours; ask the site which to give with --account"
	}

	switch {
	case cluster.NeedsAccount && len(cluster.Accounts) == 1:
		a.propose("account", cluster.Accounts[0], "jobs must name an account, and this is your only one")
	case cluster.NeedsAccount:
		a.Warnings.Add(problem.Warnf(problem.SlurmRequestInvalid, "Slurm refuses a job that names no account").
			WithFix("%s", fix))
	case account != "" && cluster.Accounts != nil && !slices.Contains(cluster.Accounts, strings.ToLower(account)):
		a.Warnings.Add(problem.Warnf(problem.SlurmRequestInvalid, "Slurm lists no account %q of yours", account).
			WithFix("%s", fix))
	}
}
