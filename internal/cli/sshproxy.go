package cli

import (
	"context"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/plan"
)

const homeVariable = "SORTIE_HOME"

// proxyOptions are written into users' ssh configs, so their flags must go on working.
type proxyOptions struct {
	// home and dir are sortie's home and the user's folder, as they were when the entry was printed.
	home, dir  string
	keyName    string
	knownHosts string
	into       plan.Process
}

// arguments returns the command line that newSSHProxyCommand parses.
func (o proxyOptions) arguments(ref string) []string {
	args := []string{"ssh-proxy", "--dir", o.dir, "--key", o.keyName, "--known-hosts", o.knownHosts}
	if o.home != "" {
		args = append(args, "--home", o.home)
	}
	if o.into != (plan.Process{}) {
		args = append(args, "--role="+o.into.Role, "--index="+strconv.Itoa(o.into.Index))
	}
	return append(args, "--", ref)
}

func newSSHProxyCommand(f *factory) *cobra.Command {
	var o proxyOptions
	cmd := &cobra.Command{
		Use:    "ssh-proxy RUN",
		Short:  "Carry a connection of ssh's into a run, for the entry that ssh-config prints",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		PersistentPreRunE: func(cmd *cobra.Command, args []string) error {
			if o.home != "" {
				if err := os.Setenv(homeVariable, o.home); err != nil {
					return err
				}
			}
			_ = os.Chdir(o.dir) // If the project has moved, the name is looked for among all runs.
			return cmd.Root().PersistentPreRunE(cmd, args)
		},
	}
	cmd.Flags().StringVar(&o.home, "home", "", "sortie's home `folder`")
	cmd.Flags().StringVar(&o.dir, "dir", "", "the `folder` from which to look for RUN")
	cmd.Flags().StringVar(&o.keyName, "key", "", "the `name` of the key to let in")
	cmd.Flags().StringVar(&o.knownHosts, "known-hosts", "", "the `file` that is to hold the node's key")
	cobra.CheckErr(cmd.MarkFlagRequired("key"))
	cobra.CheckErr(cmd.MarkFlagRequired("known-hosts"))
	addProcessFlags(cmd, &o.into)
	return withRun(f, cmd, func(ctx context.Context, r *client.Run) error {
		return runSSHProxy(ctx, f.console, r, o)
	})
}

func runSSHProxy(ctx context.Context, con *console, r *client.Run, o proxyOptions) error {
	location, err := r.Locate(ctx, o.into)
	if err != nil {
		return err
	}
	return location.CarrySSH(ctx, client.Proxy{KeyName: o.keyName, KnownHosts: o.knownHosts, In: con.stdin, Out: con.stdout})
}
