package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

type forwardOptions struct {
	to       plan.Process
	forwards []client.Forward
}

func newForwardCommand(f *factory) *cobra.Command {
	var o forwardOptions
	cmd := &cobra.Command{
		Use:   "forward RUN [LOCAL:]PORT...",
		Short: "Reach a port of a run's node from this machine",
		Long: `Reach a port of a run's node from this machine's loopback, until the run ends or Ctrl-C.
LOCAL is the port here: the same unless given, and any free one if 0.

` + runHelp,
		Example: `  sortie forward latest 8081
  sortie forward cartpole 16006:6006 0:8265 --role learner`,
		ValidArgsFunction: completeRuns(f),
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 2 {
				return usage("write `sortie forward latest 8081`", "a run and a port are needed")
			}
			for _, word := range args[1:] {
				forward, err := parseForward(word, o.to)
				if err != nil {
					return err
				}
				o.forwards = append(o.forwards, forward)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := findRun(cmd.Context(), f.client, args[0])
			if err != nil {
				return err
			}
			return runForward(cmd.Context(), f.console, r, o)
		},
	}
	addProcessFlags(cmd, &o.to)
	return cmd
}

// parseForward reads PORT or LOCAL:PORT.
func parseForward(word string, to plan.Process) (client.Forward, error) {
	here, there, hasBoth := strings.Cut(word, ":")
	if !hasBoth {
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

func runForward(ctx context.Context, con *console, r *client.Run, o forwardOptions) error {
	location, err := r.Locate(ctx, o.to)
	if err != nil {
		return err
	}
	forwarder, err := location.OpenForwarder(ctx)
	if err != nil {
		return err
	}

	var ports []forwardedPort
	var urls []string
	for _, forward := range o.forwards {
		url, err := forwarder.Listen(ctx, forward)
		if err != nil {
			return err
		}
		ports = append(ports, forwardedPort{Port: forward.Remote, URL: url})
		urls = append(urls, url)
	}
	if err := con.printResult(strings.Join(urls, "\n"), ports); err != nil {
		return err
	}

	con.Say("forwarding to run %s until it ends; Ctrl-C stops the forwarding and not the run", r.ID())
	progress := &progressPrinter{console: con}
	onView := func(view run.View) {
		forwarder.Update(view)
		progress.update(view)
	}
	view, err := r.Watch(ctx, client.Watcher{Follow: true, View: onView})
	if err != nil {
		return err
	}
	announceEnd(con, view)
	return nil
}
