package backend

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
)

// A Kind is one way to get machines. Package all lists them.
//
// It is a struct of functions, and not an interface, so that a kind reads as
// one table and leaves out what it has no use for.
type Kind struct {
	// Name is what the targets file calls it.
	Name string
	// Platform is the name under which users look up a job's native id. It is empty if they have no use for that id.
	Platform string
	// Provider names the service that starts the nodes, if one does.
	Provider string
	// Traits are all that the client and the runner know of the kind.
	Traits plan.Traits
	// Arch is that of its machines, if the platform starts them and the client must supply their runner.
	Arch string
	// Polling paces the questions about its jobs.
	Polling backoff.Backoff

	// Keys are its own settings, beside those that every target has.
	Keys []Key
	// Complete, if set, checks a target whose keys have been read, and fills in what follows from them.
	Complete func(c *Config) error
	// Place, if set, tells apart the targets of this kind that share a root.
	Place func(options plan.Options) Place

	// Open returns the backend of a target whose store is s. It makes no call yet.
	Open func(c Config, s store.Store, host *Host) Backend
	// Draft, if set, returns a plan's request as far as it can be made without reaching the target.
	Draft func(c Config, p *plan.Plan) Request
	// Detect, if set, describes this kind's scheduler on a host, whichever kind the target has.
	// It returns nil if there is none. root is the folder in which the target would keep its runs.
	Detect func(ctx context.Context, t plan.Target, host *Host, root string) (*Overview, problem.List)
	// ShellAdvice says how to get a shell on a node, if the platform starts the nodes.
	// console is the address of the job's page.
	ShellAdvice func(p *plan.Plan, node plan.Node, console string) problem.Problem

	// Join is the first thing that the runner does, once the backend has started it.
	Join func(ctx context.Context, start StartInfo) (Position, error)
	// OwnNodes picks this machine's nodes from what Allocation.Spread has appended. It is needed only with that.
	OwnNodes func(machines string) ([]int, error)
	// CheckMachine, if set, fails if a node's machine lacks what it is billed for.
	CheckMachine func(ctx context.Context, node plan.Node) error
}

// A Place is where a target's jobs run, for a kind whose root does not tell.
type Place struct {
	// Account is what users know it by, such as a project. Area is the part of it that the target uses, such as a zone.
	Account, Area string
}

// PlaceOf returns the place of a target with these options.
func (k Kind) PlaceOf(options plan.Options) Place {
	if k.Place == nil {
		return Place{}
	}
	return k.Place(options)
}

// HasKey reports whether a key is one of the kind's own.
func (k Kind) HasKey(name string) bool {
	return slices.ContainsFunc(k.Keys, func(key Key) bool { return key.Name == name })
}

// A Form is the type of a key's value.
type Form int

// The forms.
const (
	// Word is a single value.
	Word Form = iota
	// Switch is true or false, and its flag takes no value.
	Switch
	// List is any number of values, and its flag may be repeated.
	List
)

// A Key is a setting in the targets file, and a flag of `sortie target add`.
type Key struct {
	Name string
	// Flag is the flag's name, if that is not Name with hyphens.
	Flag string
	// Usage is the flag's help. A word in back quotes names its value.
	Usage string
	Form  Form
	// PerRun is set if a run's own flag beats the target. The option must then have the key's name.
	PerRun bool
	// Read checks the value, and stores it in the target.
	Read func(n yamlfile.Node, c *Config)
}

// FlagName returns the name of the key's flag.
func (k Key) FlagName() string {
	if k.Flag != "" {
		return k.Flag
	}
	return strings.ReplaceAll(k.Name, "_", "-")
}

// A StartInfo is what a runner knows when a backend has started it.
type StartInfo struct {
	Plan  *plan.Plan
	Store store.Store
	// Placement is what the backend's request has passed to the runner as --placement.
	Placement string
}

// A Position is a runner's place in a job.
type Position struct {
	Allocation Allocation
	// Env is what the nodes start with.
	Env shell.Environ
	// Worker is the number of a sweep's worker.
	// Workers is how many the platform has started, if that may differ from the plan.
	Worker, Workers int
	// Node is the number of this machine's node, if the platform starts them. Node 0 leads.
	Node int
	// StopGrace, if set, is how long the job has after the platform's TERM.
	StopGrace time.Duration
	// UnfinishedCode, if set, is the exit code by which a leader tells the platform that the run has not ended.
	UnfinishedCode int
}
