package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"

	"github.com/cli/browser"
	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/cli/web"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/safefile"
)

func (a *app) viewCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "view [RUN...]",
		Short: "Write a report of a run, or a comparison of several, as one HTML file",
		Long: "Write a report of a run, or a comparison of several, as one HTML file that works offline.\n" +
			"It holds the run's log and its variables, but no secrets. On a desktop, without -o, it is opened.\n\n" + runHelp,
		Example: "  sortie view\n  sortie view baseline bigger-batch -o comparison.html",
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "the `file` to write, instead of sortie-runs/<id>.html; - is standard output")
	return a.withRuns(cmd, func(ctx context.Context, entries []index.Entry) error {
		var dossiers []*client.Dossier
		for _, e := range entries {
			dossiers = append(dossiers, a.Dossier(e))
		}
		reports, err := client.Reports(ctx, dossiers)
		var page bytes.Buffer
		if err := cmp.Or(err, web.WriteReport(&page, reports)); err != nil {
			return err
		}
		path := output
		switch old, err := startOf(output); {
		case output == "-":
			_, err := page.WriteTo(a.stdout)
			return err
		case output == "":
			if path, err = client.ReportPath(entries); err != nil {
				return err
			}
		case err == nil && len(old) > 0 && !web.IsReport(old), errors.Is(err, syscall.EISDIR):
			return problem.Errorf(problem.FileExists, "%s exists, and is not a report", output).WithFix("name another file, or delete that one")
		}
		if err := safefile.Write(path, &page, 0o644); err != nil {
			return err
		}
		if a.json {
			return a.printJSON(map[string]string{"file": path})
		}
		if _, err = fmt.Fprintln(a.stdout, path); output == "" && a.isAtDesktop() {
			_ = browser.OpenFile(path) // its name has been printed
		}
		return err
	})
}

// startOf returns enough of a file to tell what it is.
func startOf(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, 1<<10))
}

// isAtDesktop reports whether a person is there to see a browser open.
func (a *app) isAtDesktop() bool {
	browser.Stdout, browser.Stderr = io.Discard, io.Discard
	return isTerminal(a.stdout) && os.Getenv("SSH_CONNECTION") == "" && (runtime.GOOS != "linux" || os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != "")
}
