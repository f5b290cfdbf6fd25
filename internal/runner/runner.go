// Package runner is the command line of the program that runs beside a job.
// Only sortie itself calls it, so it is no part of the public interface.
package runner

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/sortie/sortie/internal/backend/slurm"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/node"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/internal/target/ssh"
)

type arguments struct {
	verb                                           string
	root, cache, run, kind, placement, leader, box string
	project, endpoint                              string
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
	flags.StringVar(&a.project, "project", "", "the Google Cloud project of a store that is a bucket")
	flags.StringVar(&a.endpoint, "endpoint", "", "the address that takes the calls to Google")
	flags.StringVar(&a.cache, "cache", "", "the cache")
	flags.StringVar(&a.box, "box", "", "inside a container, the host's folder behind it")
	flags.BoolVar(&a.overSSH, "over-ssh", false, "no login shell has run")
	flags.StringVar(&a.kind, "kind", "", "the kind of target")
	flags.StringVar(&a.run, "run", "", "the run's id")
	flags.StringVar(&a.placement, "slurm", "", "where the nodes go in this Slurm allocation")
	flags.StringVar(&a.leader, "leader", "", "the leader's addresses")
	flags.IntVar(&a.attempt, "attempt", 0, "the attempt's number")
	flags.IntVar(&a.node, "node", 0, "the node's number")
	flags.IntVar(&a.worker, "worker", -1, "the number of a sweep's worker")
	flags.DurationVar(&a.evictionGrace, "eviction-grace", link.StopGrace, "how long the job has after TERM")
	err = flags.Parse(args[1:])
	a.flags, a.rest = args[1:len(args)-flags.NArg()], flags.Args()
	return a, err
}

func (a arguments) site() (*target.Site, error) {
	config := target.Config{Target: plan.Target{Kind: a.kind, Cache: a.cache}, Root: a.root}
	if a.overSSH {
		return target.OpenOverSSH(config)
	}
	return target.Open(config)
}

// config returns the cloud target of a plan, as this machine reaches it.
func (a arguments) config(p *plan.Plan) target.Config {
	c := target.Config{Target: p.Target, Root: a.root}
	c.Google.Project, c.Google.Endpoint = a.project, a.endpoint
	return c
}

func (a arguments) store() store.Store {
	if strings.HasPrefix(a.root, gcs.Scheme) {
		return target.OpenCloud(a.config(&plan.Plan{}), shell.Current()).Store()
	}
	return dir.Store(a.root)
}

func (a arguments) storeFlags() []string {
	if a.project == "" {
		return []string{"--root", a.root}
	}
	return []string{"--root", a.root, "--project", a.project, "--endpoint", a.endpoint}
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
		ssh.Serve(os.Stdin, os.Stdout, a.site)
		return 0, nil
	}
	evicted, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if a.box != "" {
		if err := node.TakeOver(); err != nil {
			return 0, err
		}
	}
	s := a.store()
	p, err := run.ReadPlan(context.WithoutCancel(evicted), s, a.run)
	if problem.Has(err, problem.RunNotFound) && (a.verb == "keep" || a.verb == "cloud") { // the run has been removed, and a failure would store a log in its place
		return 0, nil
	}
	if err := errors.Join(err, process.Adopt()); err != nil {
		return 0, err
	}
	switch {
	case a.verb == "lead":
		return runLeader(evicted, p, a)
	case a.verb == "cloud":
		return runInCloud(evicted, s, p, a)
	case a.verb == "keep":
		return 0, target.OpenCloud(a.config(p), shell.Current()).Keep(evicted, p.ID)
	case a.verb == "machine" && len(a.rest) == 1:
		return runMachine(evicted, p, a)
	case a.verb == "build":
		site, err := a.site()
		if err != nil {
			return 0, err
		}
		site.LendStdin(os.Stdin)
		return 0, site.Build(evicted, p, run.Key{Run: a.run})
	case a.verb == "node":
		return 0, node.Start(evicted, node.Config{
			Store: s, Plan: p, Attempt: a.attempt, Number: a.node, Leader: strings.Split(a.leader, ","),
			Key: link.Key(os.Getenv(link.KeyVariable)), EvictionGrace: a.evictionGrace, Box: a.box,
		}, a.flags)
	}
	return 0, errors.New("unknown verb")
}

// runMachine is what Slurm starts on each machine. It runs that machine's nodes,
// and clears up after one that is killed.
func runMachine(evicted context.Context, p *plan.Plan, a arguments) (code int, err error) {
	numbers, err := slurm.OwnNodes(a.rest[0])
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
