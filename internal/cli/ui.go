package cli

import (
	"context"
	"net"
	"strconv"

	"github.com/cli/browser"
	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/cli/web"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
)

type uiOptions struct {
	port int
}

func newUICommand(f *factory) *cobra.Command {
	var o uiOptions
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a live dashboard of all runs, on this machine only",
		Long: "Serve a live dashboard of all runs, until Ctrl-C. It listens on loopback only, and answers only\n" +
			"to the address that it prints, which holds a token.",
		Example: "  sortie ui\n  sortie ui --port 8400",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runUI(cmd.Context(), f.console, f.client, o)
		},
	}
	cmd.Flags().IntVar(&o.port, "port", 0, "the `port` to listen on (default: any that is free)")
	return cmd
}

func runUI(ctx context.Context, con *console, c *client.Client, o uiOptions) error {
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(o.port))
	if err != nil {
		return problem.Errorf(problem.PortInUse, "cannot listen on port %d: %w", o.port, err).
			WithFix("pass another with --port, or leave it out for any that is free")
	}
	defer listener.Close()

	dashboard := web.NewDashboard(c)
	address := dashboard.Address(listener)
	if err := con.printResult(address, map[string]string{"url": address}); err != nil {
		return err
	}
	if !con.wantsJSON && con.isAtDesktop() {
		go openInBrowser(browser.OpenURL, address)
	}
	con.Say("Ctrl-C stops the dashboard; the runs go on")
	return dashboard.Serve(ctx, listener)
}
