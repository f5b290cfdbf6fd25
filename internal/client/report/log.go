package report

import (
	"context"
	"fmt"
	"strings"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/target"
)

// A report shows at most about this many lines, and this many bytes, of the end of a run's log.
const (
	logLines = 2000
	logBytes = 300 << 10
)

// A processLog is the end of one log of a run.
type processLog struct {
	// label starts each line, if the run has several processes.
	label string
	data  []byte
}

func (b *Builder) readLog(ctx context.Context) error {
	var logs []*processLog
	bySource := map[string]*processLog{}
	keep := func(chunk target.Chunk) error {
		log := bySource[chunk.Source()]
		if log == nil {
			log = &processLog{}
			if chunk.LabelWidth > 0 {
				log.label = fmt.Sprintf("%-*s ", chunk.LabelWidth, chunk.Process)
			}
			bySource[chunk.Source()] = log
			logs = append(logs, log)
		}
		// More is kept than is shown, since progress bars shrink to their last frame.
		log.data = append(log.data, chunk.Data...)
		log.data = log.data[max(0, len(log.data)-4*logBytes):]
		return nil
	}

	tail := max(3, logLines/len(b.stored.Plan.Processes()))
	if _, err := b.run.Watch(ctx, client.Watcher{Logs: &target.LogQuery{Tail: &tail}, Chunk: keep}); err != nil {
		return err
	}
	b.latest.Log = secret.NewRedactor(b.stored.Plan).Text(joinLogs(logs))
	return nil
}

// joinLogs returns logs as one printable text of at most logBytes.
func joinLogs(logs []*processLog) string {
	var all strings.Builder
	for _, log := range logs {
		for line := range strings.Lines(string(log.data)) {
			shown := text.LastFrame(strings.TrimSuffix(line, "\n"))
			fmt.Fprintf(&all, "%s%.2000s\n", log.label, text.Printable(shown))
		}
	}
	end := all.String()[max(0, all.Len()-logBytes):]
	return strings.ToValidUTF8(end, "")
}
