package cli

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/cli/browser"
	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/cli/web"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/report"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/safefile"
)

type viewOptions struct {
	output string
}

func newViewCommand(f *factory) *cobra.Command {
	var o viewOptions
	cmd := &cobra.Command{
		Use:   "view [RUN...]",
		Short: "Write a report of a run, or a comparison of several, as one HTML file",
		Long: "Write a report of a run, or a comparison of several, as one HTML file that works offline.\n" +
			"It holds the run's log and its variables, but no secrets. On a desktop, without -o, it is opened.\n\n" +
			runHelp,
		Example: "  sortie view\n  sortie view baseline bigger-batch -o comparison.html",
	}
	cmd.Flags().StringVarP(&o.output, "output", "o", "",
		"the `file` to write, instead of sortie-runs/<id>.html; - is standard output")
	return withRuns(f, cmd, client.Here, func(ctx context.Context, runs []*client.Run) error {
		return runView(ctx, f.console, runs, o)
	})
}

func runView(ctx context.Context, con *console, runs []*client.Run, o viewOptions) error {
	page, err := buildPage(ctx, runs)
	if err != nil {
		return err
	}
	if o.output == "-" {
		_, err := page.WriteTo(con.stdout)
		return err
	}

	path := o.output
	if path == "" {
		path, err = report.DefaultPath(runs)
	} else {
		err = checkMayReplace(path)
	}
	if err != nil {
		return err
	}
	if err := safefile.Write(path, page, 0o644); err != nil {
		return err
	}

	if err := con.printResult(path, map[string]string{"file": path}); err != nil {
		return err
	}
	if o.output == "" && !con.wantsJSON && con.isAtDesktop() {
		openInBrowser(browser.OpenFile, path)
	}
	return nil
}

func buildPage(ctx context.Context, runs []*client.Run) (*bytes.Buffer, error) {
	saved, err := report.Save(ctx, runs)
	if err != nil {
		return nil, err
	}
	var page bytes.Buffer
	if err := web.WriteReport(&page, saved); err != nil {
		return nil, err
	}
	return &page, nil
}

// checkMayReplace refuses a path that holds anything but an earlier report.
func checkMayReplace(path string) error {
	start, err := startOf(path)
	isOtherFile := err == nil && len(start) > 0 && !web.IsReport(start)
	if isOtherFile || errors.Is(err, syscall.EISDIR) {
		return problem.Errorf(problem.FileExists, "%s exists, and is not a report", path).
			WithFix("name another file, or delete that one")
	}
	return nil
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

// openInBrowser opens a file or a URL, silently. It may fail, since the user has been shown the address.
func openInBrowser(open func(string) error, address string) {
	browser.Stdout = io.Discard
	browser.Stderr = io.Discard
	_ = open(address)
}
