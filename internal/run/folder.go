// Package run defines the run folder, which is the truth about a run, and how a
// state follows from it.
package run

import (
	"context"
	"fmt"
	"path"
	"strconv"
	"time"

	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
)

// Dir is the store's folder of runs.
const Dir = "runs"

// RunnerDir is the store's folder of runners.
const RunnerDir = "bin"

// Folder is a run's id, and names every key of the run. A trial's lies in its sweep's, and shares what the submit made.
type Folder string

// Key returns the key of something in the folder.
func (f Folder) Key(name string) string { return f.Root() + "/" + name }

// Root holds all the rest.
func (f Folder) Root() string {
	if _, trial := plan.SplitID(string(f)); trial > 0 {
		return f.Top().Trials() + "/" + strconv.Itoa(trial)
	}
	return Dir + "/" + string(f)
}

// Top is the folder of a trial's sweep, or else f.
func (f Folder) Top() Folder {
	id, _ := plan.SplitID(string(f))
	return Folder(id)
}

// Trials holds a sweep's trials.
func (f Folder) Trials() string { return f.Key("trials") }

// Trial is claimed by the worker that runs trial n, and holds its Trial.
func (f Folder) Trial(n int) string { return fmt.Sprintf("%s/%d.json", f.Trials(), n) }

// Plan holds the plan.Plan.
func (f Folder) Plan() string { return f.Key("plan.json") }

// Cancel exists once the run has been cancelled. It may say why.
func (f Folder) Cancel() string { return f.Key("cancel") }

// Result holds the Result. Whoever creates it decides how the run ended.
func (f Folder) Result() string { return f.Key("result.json") }

// Secrets holds the values of the run's secrets, until it ends.
func (f Folder) Secrets() string { return f.Top().Key("secrets") }

// IsSecrets reports whether a key is some run's Secrets.
func IsSecrets(key string) bool { return key == Folder(path.Base(path.Dir(key))).Secrets() }

// Supplies says where the run's image, environment and inputs are. In the cloud each node has its own.
func (f Folder) Supplies(node int) string { return f.Top().Key(ofNode("supplies", node) + ".json") }

// Builder is held by the process that gets the run's supplies ready and then submits it.
func (f Folder) Builder() string { return f.Launch() + "/builder" }

// Launch holds the records of the submit and of the native job. Stored runs have the number in its name.
func (f Folder) Launch() string { return f.Top().Key("launches/1") }

// Intent is claimed just before a submit.
func (f Folder) Intent() string { return f.Launch() + "/intent" }

// Fate is claimed by a submit that has failed, to remove the run, or else by a repeat of it, to go on with the run.
func (f Folder) Fate() string { return f.Launch() + "/fate" }

// Request holds the backend.Request, if someone other than the client is to send it.
func (f Folder) Request() string { return f.Launch() + "/request" }

// Call holds the leader's latest call to machines that it does not start itself.
func (f Folder) Call(worker int) string { return f.Launch() + "/" + ofNode("call", worker) }

// Answer is claimed by the node that answers the call to attempt n.
func (f Folder) Answer(n, node int) string {
	return fmt.Sprintf("%s/%d/answers/%d", f.Attempts(), n, node)
}

// Door holds the way into a node, while it runs attempt n.
func (f Folder) Door(n, node int) string { return fmt.Sprintf("%s/%d/doors/%d", f.Attempts(), n, node) }

// Excuses holds, by node, the last words of those whose runners failed.
func (f Folder) Excuses(n int) string { return fmt.Sprintf("%s/%d/excuses", f.Attempts(), n) }

// Receipt holds the Receipt of a submit.
func (f Folder) Receipt() string { return f.Launch() + "/receipt" }

// Owner is claimed by the one job that may execute the run.
func (f Folder) Owner() string { return f.Launch() + "/owner" }

// Waited holds the last reason that the scheduler gave for waiting.
func (f Folder) Waited() string { return f.Launch() + "/waited" }

// RunnerLogName is the file in Launch that takes the runner's and the scheduler's own messages.
const RunnerLogName = "runner.log"

// RunnerLog is the key of RunnerLogName.
func (f Folder) RunnerLog() string { return f.Launch() + "/" + RunnerLogName }

// Attempts holds a folder for each attempt.
func (f Folder) Attempts() string { return f.Key("attempts") }

// Attempt is claimed by the leader that runs attempt n.
func (f Folder) Attempt(n int) string { return fmt.Sprintf("%s/%d/claim", f.Attempts(), n) }

// Events is the journal of an attempt's events. The leader writes for all nodes.
func (f Folder) Events(n int) string { return fmt.Sprintf("%s/%d/events/lead", f.Attempts(), n) }

// Logs holds an attempt's logs.
func (f Folder) Logs(n int) string { return fmt.Sprintf("%s/%d/logs", f.Attempts(), n) }

// Log is the journal of one process's output.
func (f Folder) Log(n int, p plan.Process) string { return f.Logs(n) + "/" + LogName(p) }

func (f Folder) metrics(n int) string { return fmt.Sprintf("%s/%d/metrics", f.Attempts(), n) }

// MetricsOf is the journal of the metrics that a node has found in attempt n.
func (f Folder) MetricsOf(n, node int) string { return f.metrics(n) + "/" + strconv.Itoa(node) }

// MetricsFolders lists the folders of those journals, one for each attempt so far.
func (f Folder) MetricsFolders(ctx context.Context, s store.Store) (folders []string, err error) {
	attempts, err := store.Entries(ctx, s, f.Attempts())
	for _, e := range attempts {
		if e.Name != "0" {
			folders = append(folders, f.metrics(len(folders)+1))
		}
	}
	return folders, err
}

// LogName is a log's name in Logs.
func LogName(p plan.Process) string { return fmt.Sprintf("%s.%d", p.Role, p.Index) }

func ofNode(name string, node int) string {
	if node == 0 {
		return name
	}
	return name + "." + strconv.Itoa(node)
}

// MetricsFile is a node's $SORTIE_METRICS while it runs attempt n, where the store is a folder.
func (f Folder) MetricsFile(n, node int) string {
	return fmt.Sprintf("%s/%d/metrics.%d.jsonl", f.Attempts(), n, node)
}

// Saves holds the job's files, where the store is a bucket.
func (f Folder) Saves() string { return f.Key("saves") }

// Staged holds copies of the files of a run on another target, until the submit has taken them over.
func (f Folder) Staged() string { return f.Key("staged") }

// Collected exists once the run has ended and its files have been brought home.
func (f Folder) Collected() string { return f.Key("collected") }

// Intent records that a submit was about to be sent.
type Intent struct {
	Time time.Time `json:"time"`
}

// Owner is the job that executes a run.
type Owner struct {
	Native  string           `json:"native"`
	Host    string           `json:"host"`
	Process process.Identity `json:"process"`
	Time    time.Time        `json:"time,omitzero"`
}

// State is where a run stands. The list is closed, and public.
type State string

// The states.
const (
	Preparing State = "preparing"
	Queued    State = "queued"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Lost      State = "lost"
)

// States lists them in order.
var States = []State{Preparing, Queued, Running, Succeeded, Failed, Cancelled, Lost}

// Final reports whether a run in this state has ended.
func (s State) Final() bool { return s == Succeeded || s == Failed || s == Cancelled || s == Lost }

// The exit codes of endings that are not the job's own.
const (
	ExitTimeLimit = 124
	ExitSortie    = 125
	ExitCancelled = 130
	ExitKilled    = 137
)

// An Outcome is how an attempt, or a run, ended.
type Outcome struct {
	// Reason is empty if the runner vanished and nobody knows why.
	Reason   Reason `json:"reason"`
	ExitCode int    `json:"exit_code"`
	Message  string `json:"message,omitempty"`
	// Cause is the process that failed first, whose log explains the outcome.
	Cause *plan.Process `json:"cause,omitempty"`
}

// Imposed returns the outcome of an ending that came from outside the job.
func Imposed(reason Reason, format string, args ...any) Outcome {
	code, ok := map[Reason]int{
		ReasonTimeLimit: ExitTimeLimit, ReasonCancelled: ExitCancelled, ReasonOutOfMemory: ExitKilled,
	}[reason]
	if !ok {
		code = ExitSortie
	}
	return Outcome{Reason: reason, ExitCode: code, Message: fmt.Sprintf(format, args...)}
}

// A Result is the end of a run.
type Result struct {
	Outcome
	Time time.Time `json:"time"`
}
