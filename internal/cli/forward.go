package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// processFlags adds the flags that pick a process of a run.
func processFlags(cmd *cobra.Command, p *plan.Process) {
	cmd.Flags().StringVar(&p.Role, "role", "", "the `role` or service, if not the first")
	cmd.Flags().IntVar(&p.Index, "index", 0, "the process with index `N` in its role")
}

func (a *app) forwardCommand() *cobra.Command {
	var to plan.Process
	var forwards []client.Forward
	cmd := &cobra.Command{
		Use:   "forward RUN [LOCAL:]PORT...",
		Short: "Reach a port of a run's node from this machine",
		Long: `Reach a port of a run's node from this machine's loopback, until the run ends or Ctrl-C.
LOCAL is the port here: the same unless given, and any free one if 0.

` + runHelp,
		Example: `  sortie forward latest 8081
  sortie forward cartpole 16006:6006 0:8265 --role learner`,
		ValidArgsFunction: a.completeRuns,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 2 {
				return usage("write `sortie forward latest 8081`", "a run and a port are needed")
			}
			for _, word := range args[1:] {
				forward, err := parseForward(word, to)
				if err != nil {
					return err
				}
				forwards = append(forwards, forward)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			entry, err := a.find(args[0])
			if err != nil {
				return err
			}
			return a.forward(cmd.Context(), entry, forwards)
		},
	}
	processFlags(cmd, &to)
	return cmd
}

func parseForward(word string, to plan.Process) (client.Forward, error) {
	here, there, differs := strings.Cut(word, ":")
	if !differs {
		there = here
	}
	local, localErr := strconv.ParseUint(here, 10, 16)
	remote, remoteErr := strconv.ParseUint(there, 10, 16)
	if localErr != nil || remoteErr != nil || remote == 0 {
		return client.Forward{}, usage("write a number up to 65535, or two as in 18081:8081", "%q is not a port", word)
	}
	return client.Forward{Local: int(local), Remote: int(remote), To: to}, nil
}

// A forwardedPort is an item of the JSON of `sortie forward`, a public format.
type forwardedPort struct {
	Port int    `json:"port"`
	URL  string `json:"url"`
}

func (a *app) forward(ctx context.Context, entry index.Entry, forwards []client.Forward) error {
	place, err := a.Locate(ctx, entry, forwards[0].To)
	if err != nil {
		return err
	}
	forwarder, err := a.OpenForwarder(ctx, place)
	if err != nil {
		return err
	}
	var ports []forwardedPort
	var lines strings.Builder
	for _, forward := range forwards {
		url, err := forwarder.Listen(ctx, forward)
		if err != nil {
			return err
		}
		ports = append(ports, forwardedPort{forward.Remote, url})
		fmt.Fprintln(&lines, url)
	}
	if a.json {
		err = a.printJSON(ports)
	} else {
		_, err = fmt.Fprint(a.stdout, lines.String())
	}
	if err != nil {
		return err
	}
	a.Say("forwarding to run %s until it ends; Ctrl-C stops the forwarding and not the run", entry.Run.ID)
	narrator := &narrator{console: a.console}
	views, err := a.Watch(ctx, []index.Entry{entry}, client.Watcher{Follow: true, View: func(v run.View) {
		forwarder.See(v)
		narrator.tell(v)
	}})
	if err == nil {
		a.announceEnd(views[entry.Run.ID], false)
	}
	return err
}

// forwardServices returns what to call with each view of a run, so that its services can be opened here until ctx ends.
func (a *app) forwardServices(ctx context.Context, entry index.Entry, p *plan.Plan) func(run.View) {
	forwarder, pending := a.NewForwarder(entry, p), !p.Target.Traits.PlatformStartsNodes && p.Sweep == nil
	return func(v run.View) {
		// By then the services have their ports, which a listener here could take from them.
		if forwarder.See(v); !pending || v.State != run.Running || !v.HasReached(run.StepRun) {
			return
		}
		pending = false
		for _, role := range p.Roles {
			for _, service := range role.Services {
				if service.Port != 0 {
					a.forwardService(ctx, forwarder, service)
				}
			}
		}
	}
}

func (a *app) forwardService(ctx context.Context, forwarder *client.Forwarder, s plan.Service) {
	forward := client.Forward{Local: s.Port, Remote: s.Port, To: plan.Process{Role: s.Name}}
	url, err := forwarder.Listen(ctx, forward)
	if problem.Has(err, problem.PortInUse) {
		forward.Local = 0
		url, err = forwarder.Listen(ctx, forward)
	}
	if err != nil {
		a.Say("cannot forward %s: %s", s.Name, problem.First(err).Message)
		return
	}
	a.Say("%s is at %s", s.Name, url)
}
