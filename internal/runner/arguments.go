package runner

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/store"
	stores "github.com/sortie/sortie/internal/store/all"
	"github.com/sortie/sortie/internal/target"
)

// noWorker is the value of --worker for any process but a sweep's worker that the runner itself has started.
const noWorker = -1

// arguments is a command line. All verbs take the same flags, which parse describes.
type arguments struct {
	verb string

	root    string
	options string
	cache   string
	kind    string
	overSSH bool

	run           string
	placement     string
	worker        int
	attempt       int
	node          int
	leader        string
	box           string
	evictionGrace time.Duration

	// flags has the flags as they were given, to be passed on. operands has what follows them.
	flags    []string
	operands []string
}

func parse(args []string) (arguments, error) {
	var a arguments
	if len(args) == 0 {
		return a, errors.New("this command is for sortie's own use")
	}
	a.verb = args[0]

	flags := flag.NewFlagSet(a.verb, flag.ContinueOnError)
	flags.StringVar(&a.root, "root", "", "the store")
	flags.StringVar(&a.options, "options", "", "the target's options that lead to the store, as JSON")
	flags.StringVar(&a.cache, "cache", "", "the cache")
	flags.StringVar(&a.kind, "kind", "", "the kind of target")
	flags.BoolVar(&a.overSSH, "over-ssh", false, "no login shell has run")
	flags.StringVar(&a.run, "run", "", "the run's id")
	flags.StringVar(&a.placement, "placement", "", "where the nodes go, in the backend's own words")
	flags.IntVar(&a.worker, "worker", noWorker, "the number of a sweep's worker")
	flags.IntVar(&a.attempt, "attempt", 0, "the attempt's number")
	flags.IntVar(&a.node, "node", 0, "the node's number")
	flags.StringVar(&a.leader, "leader", "", "the leader's addresses")
	flags.StringVar(&a.box, "box", "", "inside a container, the host's folder behind it")
	flags.DurationVar(&a.evictionGrace, "eviction-grace", link.StopGrace, "how long the job has after TERM")
	if err := flags.Parse(args[1:]); err != nil {
		return a, err
	}

	a.flags = args[1 : len(args)-flags.NArg()]
	a.operands = flags.Args()
	return a, nil
}

// operand returns the only argument that follows the flags.
func (a arguments) operand() (string, error) {
	if len(a.operands) != 1 {
		return "", fmt.Errorf("it takes one argument after its flags, and got %d", len(a.operands))
	}
	return a.operands[0], nil
}

// openSite opens a target on this host.
func (a arguments) openSite(t plan.Target) (*target.Site, error) {
	config := backend.Config{Target: t, Access: backend.Access{Root: a.root}}
	if a.overSSH {
		return target.OpenOverSSH(config)
	}
	return target.Open(config)
}

func (a arguments) openStore() (store.Store, error) {
	access := stores.Access{Env: shell.Current(), IsSecret: run.IsSecrets}
	if a.options != "" {
		if err := json.Unmarshal([]byte(a.options), &access.Options); err != nil {
			return nil, fmt.Errorf("reading --options: %w", err)
		}
	}
	return stores.Open(a.root, access), nil
}

// storeFlags returns the flags that lead another runner to the same store.
func (a arguments) storeFlags() []string {
	if a.options == "" {
		return []string{"--root", a.root}
	}
	return []string{"--root", a.root, "--options", a.options}
}
