// Package runner is the command line of the program that runs beside a job.
// Only sortie itself calls it, so it is no part of the public interface.
package runner

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/node"
	"github.com/sortie/sortie/internal/store"
	stores "github.com/sortie/sortie/internal/store/all"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/internal/target/ssh"
)

type arguments struct {
	verb                                           string
	root, cache, run, kind, placement, leader, box string
	options                                        string
	overSSH                                        bool
	attempt, node, worker                          int
	evictionGrace                                  time.Duration
	flags, rest                                    []string
}

// Main runs the verb in args and returns the exit code.
func Main(args []string) int {
	a, err := parse(args)
	code := 0
	if err == nil {
		code, err = dispatch(a)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "sortie runner %s: %v\n", a.verb, err)
		return run.ExitSortie
	}
	return code
}

func parse(args []string) (a arguments, err error) {
	if len(args) == 0 {
		return a, errors.New("this command is for sortie's own use")
	}
	a.verb = args[0]
	flags := flag.NewFlagSet(a.verb, flag.ContinueOnError)
	flags.StringVar(&a.root, "root", "", "the store")
	flags.StringVar(&a.options, "options", "", "the target's options that lead to the store, as JSON")
	flags.StringVar(&a.cache, "cache", "", "the cache")
	flags.StringVar(&a.box, "box", "", "inside a container, the host's folder behind it")
	flags.BoolVar(&a.overSSH, "over-ssh", false, "no login shell has run")
	flags.StringVar(&a.kind, "kind", "", "the kind of target")
	flags.StringVar(&a.run, "run", "", "the run's id")
	flags.StringVar(&a.placement, "placement", "", "where the nodes go, in the backend's own words")
	flags.StringVar(&a.leader, "leader", "", "the leader's addresses")
	flags.IntVar(&a.attempt, "attempt", 0, "the attempt's number")
	flags.IntVar(&a.node, "node", 0, "the node's number")
	flags.IntVar(&a.worker, "worker", -1, "the number of a sweep's worker")
	flags.DurationVar(&a.evictionGrace, "eviction-grace", link.StopGrace, "how long the job has after TERM")
	err = flags.Parse(args[1:])
	a.flags, a.rest = args[1:len(args)-flags.NArg()], flags.Args()
	return a, err
}

// site opens a target on this host.
func (a arguments) site(t plan.Target) (*target.Site, error) {
	config := backend.Config{Target: t, Access: backend.Access{Root: a.root}}
	if a.overSSH {
		return target.OpenOverSSH(config)
	}
	return target.Open(config)
}

func (a arguments) store() (store.Store, error) {
	access := stores.Access{Env: shell.Current(), IsSecret: run.IsSecrets}
	if a.options != "" {
		if err := json.Unmarshal([]byte(a.options), &access.Options); err != nil {
			return nil, fmt.Errorf("reading --options: %w", err)
		}
	}
	return stores.Open(a.root, access), nil
}

func (a arguments) storeFlags() []string {
	if a.options == "" {
		return []string{"--root", a.root}
	}
	return []string{"--root", a.root, "--options", a.options}
}

func dispatch(a arguments) (int, error) {
	switch {
	case a.verb == "probe": // shows that this file runs here
		return 0, nil
	case a.verb == "env" && len(a.rest) == 1:
		return 0, shell.Dump(a.rest[0])
	}

	// A dropped connection must not end the runner. These are caught, not ignored,
	// since children would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	if a.verb == "serve" {
		ssh.Serve(os.Stdin, os.Stdout, func() (*target.Site, error) {
			return a.site(plan.Target{Kind: a.kind, Cache: a.cache})
		})
		return 0, nil
	}
	evicted, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if a.box != "" {
		if err := node.TakeOver(); err != nil {
			return 0, err
		}
	}
	s, err := a.store()
	if err != nil {
		return 0, err
	}
	p, err := run.ReadPlan(context.WithoutCancel(evicted), s, a.run)
	if problem.Has(err, problem.RunNotFound) && stores.IsBucket(a.root) && (a.verb == "agent" || a.verb == "cloud") { // the run has been removed, and a failure would store a log in its place
		return 0, nil
	}
	if err := errors.Join(err, process.Adopt()); err != nil {
		return 0, err
	}
	kind, err := kinds.Get(p.Target.Kind)
	if err != nil {
		return 0, err
	}
	switch {
	case a.verb == "lead":
		return runLeader(evicted, kind, p, a)
	case a.verb == "cloud":
		return runInCloud(evicted, kind, s, p, a)
	case a.verb == "machine" && len(a.rest) == 1:
		return runMachine(evicted, kind, p, a)
	case a.verb == "agent":
		site, err := a.site(siteOf(p))
		if err != nil {
			return 0, err
		}
		site.LendStdin(os.Stdin)
		return 0, site.RunAgent(evicted, p)
	case a.verb == "node":
		return 0, node.Start(evicted, node.Config{
			Store: s, Plan: p, Attempt: a.attempt, Number: a.node, Leader: strings.Split(a.leader, ","),
			Key: link.Key(os.Getenv(link.KeyVariable)), EvictionGrace: a.evictionGrace, Box: a.box, CheckMachine: kind.CheckMachine,
		}, a.flags)
	}
	return 0, errors.New("unknown verb")
}

// runMachine is what Slurm starts on each machine. It runs that machine's nodes,
// and clears up after one that is killed.
func runMachine(evicted context.Context, kind backend.Kind, p *plan.Plan, a arguments) (code int, err error) {
	numbers, err := kind.OwnNodes(a.rest[0])
	if err != nil {
		return 0, err
	}
	children, err := node.Launcher{Plan: p, Args: a.flags, Env: shell.Current()}.Start(numbers)
	for _, child := range children {
		child.TerminateWhen(evicted) // Slurm may have signalled only this process
	}
	for _, child := range children {
		code = max(code, child.Wait().Code)
	}
	process.StopAll(0)
	for _, number := range numbers {
		node.ClearUp(p, number)
	}
	return code, err
}

// siteOf returns the target of a plan, less the cache, which the plan has resolved already.
func siteOf(p *plan.Plan) plan.Target {
	t := p.Target
	t.Cache = ""
	return t
}
