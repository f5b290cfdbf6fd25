package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
)

func newConnectCommand(f *factory) *cobra.Command {
	return &cobra.Command{
		Use:   "connect TARGET",
		Short: "Log in once, and hold the connection for other commands",
		Long: `Log in once, and hold the connection until Ctrl-C. Meanwhile commands in other terminals
go through it, so a password or a second factor is asked for only here.`,
		Example:           "  sortie connect cedar",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeTargets(f),
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := f.client.FindTarget(args[0])
			if err != nil {
				return err
			}
			return runConnect(cmd.Context(), f.console, t)
		},
	}
}

func runConnect(ctx context.Context, con *console, t client.Target) error {
	return t.Hold(ctx, func() {
		con.Say("connected to %s; leave this running, and use sortie in another terminal. Ctrl-C disconnects",
			t.Config.Name)
	})
}
