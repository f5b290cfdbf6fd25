package cli

import (
	"cmp"
	"fmt"
	"net"
	"strconv"

	"github.com/cli/browser"
	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/cli/web"
	"github.com/sortie/sortie/internal/lib/problem"
)

func (a *app) uiCommand() *cobra.Command {
	var port int
	cmd := &cobra.Command{
		Use:     "ui",
		Short:   "Serve a live dashboard of all runs, on this machine only",
		Long:    "Serve a live dashboard of all runs, until Ctrl-C. It listens on loopback only, and answers only\nto the address that it prints, which holds a token.",
		Example: "  sortie ui\n  sortie ui --port 8400",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
			if err != nil {
				return problem.Errorf(problem.PortInUse, "cannot listen on port %d: %v", port, err).WithFix("pass another with --port, or leave it out for any that is free")
			}
			dashboard := web.NewDashboard(a.Client)
			address := dashboard.Address(listener)
			if a.json {
				err = a.printJSON(map[string]string{"url": address})
			} else if _, err = fmt.Fprintln(a.stdout, address); a.isAtDesktop() {
				go func() { _ = browser.OpenURL(address) }() // it has been printed
			}
			a.Say("Ctrl-C stops the dashboard; the runs go on")
			return cmp.Or(err, dashboard.Serve(cmd.Context(), listener))
		},
	}
	cmd.Flags().IntVar(&port, "port", 0, "the `port` to listen on (default: any that is free)")
	return cmd
}
