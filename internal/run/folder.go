// Package run defines the run folder, which is the truth about a run, and how a
// state follows from it.
package run

import (
	"context"
	"fmt"
	"path"
	"strconv"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
)

// Dir is the store's folder of runs.
const Dir = "runs"

// RunnerDir is the store's folder of runners.
const RunnerDir = "bin"

// Folder is a run's id, and names every key of the run.
// A trial's folder lies in its sweep's, and shares what the submit made.
type Folder string

// Key returns the key of something in the folder.
func (f Folder) Key(name string) string { return f.Root() + "/" + name }

// Root is the key of the folder itself.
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

// IsSecrets reports whether a key is the one that holds some run's secrets.
func IsSecrets(key string) bool { return key == Folder(path.Base(path.Dir(key))).Secrets() }

// Supplies says where the run's image, environment and inputs are. In the cloud each node has its own.
func (f Folder) Supplies(node int) string { return f.Top().Key(ofNode("supplies", node) + ".json") }

// Builder is held by the process that gets the run's supplies ready and then submits it.
func (f Folder) Builder() string { return f.Launch() + "/builder" }

// Launch holds the records of the submit and of the native job. Stored runs have the number in its name.
func (f Folder) Launch() string { return f.Top().Key("launches/1") }

// Intent is claimed just before a submit.
func (f Folder) Intent() string { return f.Launch() + "/intent" }

// Fate is claimed by a submit that has failed, to remove the run,
// or else by a repeat of that submit, to go on with the run.
func (f Folder) Fate() string { return f.Launch() + "/fate" }

// Request holds the backend.Request, if someone other than the client is to send it.
func (f Folder) Request() string { return f.Launch() + "/request" }

// Call holds the leader's latest call to machines that it does not start itself.
func (f Folder) Call(worker int) string { return f.Launch() + "/" + ofNode("call", worker) }

// Answer is claimed by the node that answers the call to attempt n.
func (f Folder) Answer(n, node int) string { return f.inAttempt(n, "answers/"+strconv.Itoa(node)) }

// AttachEndpoint holds the addresses and the key of a node's attach server, while it runs attempt n.
func (f Folder) AttachEndpoint(n, node int) string {
	return f.inAttempt(n, "doors/"+strconv.Itoa(node))
}

// JoinErrors holds, by node, why each that could not join attempt n has failed to.
func (f Folder) JoinErrors(n int) string { return f.inAttempt(n, "excuses") }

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

func (f Folder) inAttempt(n int, name string) string {
	return f.Attempts() + "/" + strconv.Itoa(n) + "/" + name
}

// Attempt is claimed by the leader that runs attempt n.
func (f Folder) Attempt(n int) string { return f.inAttempt(n, "claim") }

// Events is the journal of an attempt's events. The leader writes for all nodes.
func (f Folder) Events(n int) string { return f.inAttempt(n, "events/lead") }

// Logs holds an attempt's logs.
func (f Folder) Logs(n int) string { return f.inAttempt(n, "logs") }

// Log is the journal of one process's output.
func (f Folder) Log(n int, p plan.Process) string { return f.Logs(n) + "/" + LogName(p) }

// Metrics holds the journals of attempt n's metrics.
func (f Folder) Metrics(n int) string { return f.inAttempt(n, "metrics") }

// MetricsOf is the journal of the metrics that a node has found in attempt n.
func (f Folder) MetricsOf(n, node int) string { return f.Metrics(n) + "/" + strconv.Itoa(node) }

// Usage holds the journals of what attempt n's nodes have used over time, which are written as metrics.
func (f Folder) Usage(n int) string { return f.inAttempt(n, "usage") }

// UsageOf is one node's journal in Usage.
func (f Folder) UsageOf(n, node int) string { return f.Usage(n) + "/" + strconv.Itoa(node) }

// MetricsFolders lists the folders of the journals of metrics, one for each attempt so far.
func (f Folder) MetricsFolders(ctx context.Context, s store.Store) ([]string, error) {
	attempts, err := store.Entries(ctx, s, f.Attempts())
	if err != nil {
		return nil, err
	}
	var folders []string
	for _, e := range attempts {
		if e.Name != "0" { // That folder has the log of a build, and is no attempt.
			folders = append(folders, f.Metrics(len(folders)+1))
		}
	}
	return folders, nil
}

// LogName is a log's name in Logs.
func LogName(p plan.Process) string { return fmt.Sprintf("%s.%d", p.Role, p.Index) }

// ofNode returns a name with a node's number after it. Node 0 has the bare name.
func ofNode(name string, node int) string {
	if node == 0 {
		return name
	}
	return name + "." + strconv.Itoa(node)
}

// MetricsFile is a node's $SORTIE_METRICS while it runs attempt n, where the store is a folder.
func (f Folder) MetricsFile(n, node int) string {
	return f.inAttempt(n, fmt.Sprintf("metrics.%d.jsonl", node))
}

// Saves holds the job's files, where the store is a bucket.
func (f Folder) Saves() string { return f.Key("saves") }

// Staged holds copies of the files of a run on another target, until the submit has taken them over.
func (f Folder) Staged() string { return f.Key("staged") }

// Collected exists once the run has ended and its files have been brought home.
func (f Folder) Collected() string { return f.Key("collected") }
