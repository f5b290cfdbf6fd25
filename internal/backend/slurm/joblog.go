package slurm

import (
	"regexp"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
)

// startMark is logged each time the job starts, to set it apart from the time before.
const startMark = "sortie: the job has started"

// logTailSize is how much of the log's end is searched for Slurm's lines.
const logTailSize = 64 << 10

// logEndings lists what Slurm writes into a job's log when it ends the job. The first that fits is taken.
var logEndings = []struct {
	form   func() *regexp.Regexp
	reason run.Reason
}{
	{text.Pattern(`\*\*\* .* DUE TO TIME LIMIT`), run.ReasonTimeLimit},
	{text.Pattern(`\*\*\* .* DUE TO NODE FAILURE`), run.ReasonNodeLost},
	{text.Pattern(`\*\*\* .* DUE TO (PREEMPTION|JOB REQUEUE)`), run.ReasonPreempted},
	// This comes after those, since it is also logged at the end of a job that got past an earlier kill.
	{
		text.Pattern(`(?i)exceeded (job |step )?memory limit|oom[-_]kill event|task \d+: Out Of Memory`),
		run.ReasonOutOfMemory,
	},
	{text.Pattern(`\*\*\* JOB .* CANCELLED AT`), run.ReasonCancelled},
}

// logTail returns the end of a job's log. An array's first task stands for the rest.
func logTail(s dir.Store, k run.Key) string {
	log := run.Folder(k.Run).RunnerLog()
	if tail := s.Tail(log, logTailSize); tail != "" {
		return tail
	}
	return s.Tail(log+".0", logTailSize)
}

// withLog adds what Slurm wrote into the job's log, which outlasts its memory of the job.
func withLog(status run.Status, log string) run.Status {
	if reason := reasonInLog(log); reason != "" {
		return run.Status{Phase: run.PhaseEnded, Native: status.Native, Reason: reason, Detail: endings[reason]}
	}
	if last := text.LastLines(log, 1); len(last) > 0 && last[0] != startMark {
		status.Detail += "; its log ends: " + last[0]
	}
	return status
}

// reasonInLog returns why Slurm ended the job after its last start, or "".
func reasonInLog(log string) run.Reason {
	if start := strings.LastIndex(log, startMark); start >= 0 {
		log = log[start:]
	}
	for _, ending := range logEndings {
		if ending.form().MatchString(log) {
			return ending.reason
		}
	}
	return ""
}
