package cli

import (
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/trace"
)

// largeTransfer is the size from which a transfer gets a bar.
const largeTransfer = 1 << 20

// Progress shows a bar, on a terminal and for a transfer that is large enough to need one.
// With --debug it shows none, since a bar would draw over the lines of the log.
func (c *console) Progress(label string, total int64) client.Progress {
	return bar{progressbar.NewOptions64(max(total, 1),
		progressbar.OptionSetVisibility(c.isFancy && total > largeTransfer && !trace.IsEnabled()),
		progressbar.OptionSetWriter(c.stderr),
		progressbar.OptionSetDescription(label),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		progressbar.OptionUseIECUnits(true),
		progressbar.OptionSetWidth(20),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)}
}

// A bar ignores errors: a transfer may outgrow its total, and must not fail for its display.
type bar struct{ bar *progressbar.ProgressBar }

func (b bar) Add(bytes int64) { _ = b.bar.Add64(bytes) }

func (b bar) Write(p []byte) (int, error) {
	b.Add(int64(len(p)))
	return len(p), nil
}

func (b bar) Close() error {
	_ = b.bar.Finish()
	return nil
}
