package client

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/store"
)

// defaultHoldName keeps a hold from having the name of its guests, which would then hide it.
const defaultHoldName = "dev"

// CheckHold loads a job, and checks a hold of its shape for the named target. The hold ends once it has been idle
// for so long, unless that is zero. It returns an error only if there is no hold to check.
func (c *Client) CheckHold(
	ctx context.Context, file string, flags jobfile.Flags, on string, idle time.Duration,
) (*Checked, error) {
	t, err := c.FindTarget(on)
	if err != nil {
		return nil, err
	}
	if traits := t.Config.Traits; traits.PlatformStartsNodes || traits.DiskDiesWithRun {
		return nil, problem.Errorf(problem.PlatformAccess, "sortie cannot hold machines on %s", t.Config.Name).
			WithFix("pick this machine, an SSH host or a Slurm cluster with --on")
	}

	flags.Name = cmp.Or(flags.Name, defaultHoldName)
	flags.Command = []string{"sh"} // A job must have one, and a shell is what a hold's user gets.
	job, problems := jobfile.Load(file, flags)
	if job == nil {
		return nil, problems
	}
	makeHold(job.Plan, plan.Hold{Idle: idle, Flags: keptFlags(flags)}, jobfile.CommandOf(flags.Command))

	checked := c.Check(ctx, job, on)
	checked.Problems = append(problems, checked.Problems...)
	return checked, nil
}

// makeHold leaves a plan its nodes and their setup, and nothing that would run there or take a guest's ports.
func makeHold(p *plan.Plan, hold plan.Hold, standIn plan.Command) {
	p.Hold = &hold
	p.Interactive = true
	p.Sweep = nil
	p.Resume = nil
	p.Retries = 0
	for i := range p.Roles {
		role := &p.Roles[i]
		role.Command = standIn
		role.Framework = plan.NoFramework
		role.Services = nil
	}
}

// keptFlags returns those of a hold's flags that are also its guests'.
func keptFlags(flags jobfile.Flags) plan.HoldFlags {
	kept := plan.HoldFlags{
		CPUs:         flags.CPUs,
		Memory:       flags.Memory,
		GPUs:         flags.GPUs,
		Nodes:        flags.Nodes,
		ProcsPerNode: flags.ProcsPerNode,
		Framework:    flags.Framework,
		Image:        flags.Image,
		Inputs:       text.Convert[text.Raw](flags.Inputs),
	}
	for _, pair := range flags.Envs {
		name, _, _ := strings.Cut(pair, "=")
		kept.EnvNames = append(kept.EnvNames, name)
	}
	for _, file := range flags.EnvFiles {
		if absolute, err := filepath.Abs(file); err == nil {
			file = absolute
		}
		kept.EnvFiles = append(kept.EnvFiles, text.Raw(file))
	}
	return kept
}

// A Hold is a handle for a run that keeps an allocation.
type Hold struct {
	*Run
	plan *plan.Plan
}

// AsHold returns the hold that the run is, or that it is a guest of.
func (r *Run) AsHold(ctx context.Context) (*Hold, error) {
	p, err := r.loadHoldPlan(ctx)
	if err != nil {
		return nil, err
	}
	if p.Hold != nil {
		return &Hold{Run: r, plan: p}, nil
	}
	if p.In == "" {
		return nil, problem.Errorf(problem.BadValue, "run %s (%s) is not a hold", p.ID, p.Name).
			WithFix("get one with `sortie hold --on %s --name dev`, and name that", text.Quote(r.Entry.Where.Name))
	}

	entry, err := r.client.Index.Get(p.In)
	if err != nil {
		return nil, problem.Errorf(problem.UnknownRun, "run %s was in the hold %s, which is not listed here", p.ID, p.In).
			WithFix("name a hold that `sortie ls` lists")
	}
	return r.client.Run(entry).AsHold(ctx)
}

// loadHoldPlan returns the run's plan. That of the hold which was used last is kept here, to spare each guest a round trip.
func (r *Run) loadHoldPlan(ctx context.Context) (*plan.Plan, error) {
	file := filepath.Join(r.client.Home.Cache, "hold.json")
	var kept plan.Plan
	data, _ := os.ReadFile(file) // If it is not there, it cannot be decoded.
	if store.Decode(file, data, &kept) == nil && kept.ID == r.ID() {
		return &kept, nil
	}

	stored, err := r.Load(ctx)
	if err != nil {
		return nil, err
	}
	if data, err := store.Encode(stored.Plan); err == nil && stored.Plan.Hold != nil {
		_ = safefile.Write(file, bytes.NewReader(data), 0o600) // If this fails, it is read again next time.
	}
	return stored.Plan, nil
}

// withDefaults returns a guest's flags, with the hold's own where those are not given.
func (h *Hold) withDefaults(flags jobfile.Flags) jobfile.Flags {
	kept := h.plan.Hold.Flags
	flags.CPUs = cmp.Or(flags.CPUs, kept.CPUs)
	flags.Memory = cmp.Or(flags.Memory, kept.Memory)
	flags.GPUs = cmp.Or(flags.GPUs, kept.GPUs)
	flags.Nodes = cmp.Or(flags.Nodes, kept.Nodes)
	flags.ProcsPerNode = cmp.Or(flags.ProcsPerNode, kept.ProcsPerNode)
	flags.Framework = cmp.Or(flags.Framework, kept.Framework)
	flags.Image = cmp.Or(flags.Image, kept.Image)
	flags.Inputs = slices.Concat(text.Convert[string](kept.Inputs), flags.Inputs) // Of two with one name, the later counts.

	var pairs []string
	for _, name := range kept.EnvNames {
		isGiven := func(pair string) bool { return pair == name || strings.HasPrefix(pair, name+"=") }
		if !slices.ContainsFunc(flags.Envs, isGiven) {
			pairs = append(pairs, h.envFlag(name))
		}
	}
	flags.Envs = slices.Concat(pairs, flags.Envs)
	flags.EnvFiles = slices.Concat(text.Convert[string](kept.EnvFiles), flags.EnvFiles)
	return flags
}

// envFlag returns what --env takes for one of the hold's variables. No plan has a secret's value, so that is read here.
func (h *Hold) envFlag(name string) string {
	for _, env := range h.plan.Roles[0].Setup.Envs {
		if value, isLiteral := env.LiteralValue(); env.Name == name && isLiteral {
			return name + "=" + value
		}
	}
	return name
}
