//go:build unix

package cli

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

func TestInitWithNoScriptSaysWhatToEdit(t *testing.T) {
	u := newUser(t, nil)
	r := u.ok("init", "--json")
	r.says("found no entry script", `"run": ""`, `"environment": {}`, `"dockerfile": ""`, `"inputs": {}`)
	clienttest.Equal(t, "the path", decode[struct{ Path string }](r).Path, filepath.Join(u.Project, "sortie.yaml"))
	u.ok("check")
	u.try("run").exits(1).says("put your command after run in sortie.yaml")
}

func TestSchemaIsPrintedAsJSON(t *testing.T) {
	schema := decode[struct{ Properties map[string]any }](newUser(t, nil).ok("schema"))
	clienttest.Equal(t, "whether the schema has run", schema.Properties["run"] != nil, true)
}

func TestImportReadsStdin(t *testing.T) {
	u := newUser(t, nil)
	u.stdin = "#!/bin/bash\n#SBATCH --cpus-per-task=4\npython train.py\n"
	clienttest.Contains(t, u.ok("import", "-").stdout, "cpus: 4", "python train.py")
	u.try("import", ".").exits(1).says(". is a folder")
}

func TestWhyReadsAnyLog(t *testing.T) {
	const log = "sh: 1: trian: not found\n"
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, log)
	testenv.Must(t, errors.Join(err, w.Close()))
	u := newUser(t, map[string]string{"job.out.gz": packed.String(), "cut.gz": packed.String()[:5]})
	u.stdin = log

	u.ok("why", "--log", "job.out.gz").says("evidence: job.out.gz:1  sh: 1: trian: not found")
	u.ok("why", "--log", "-").says("evidence: stdin:1  ")
	u.try("why", "--log", "cut.gz").exits(1).says("cannot unpack cut.gz")
	u.try("why", "--log", ".").exits(2).says(". is a folder")
}

func TestTargetsAreAddedListedAndRemoved(t *testing.T) {
	u := newUser(t, nil)
	u.ok("target", "add", "cedar", "--kind", "slurm", "--host", "cedar", "--account", "lab",
		"--ssh-args", "-p 22", "--ssh-arg", "-4", "--env", "A=b", "--no-check")

	all, err := config.Load(u.Home)
	testenv.Must(t, err)
	cedar, err := all.Get("cedar")
	testenv.Must(t, err)
	clienttest.Equal(t, "the arguments for ssh", cedar.SSHArgs, []string{"-p", "22", "-4"})
	clienttest.Equal(t, "the account", cedar.Options.Text("account"), "lab")
	u.ok("target", "ls").says("there (default)", "cedar")
	clienttest.Equal(t, "the targets left", len(decode[[]listedTarget](u.ok("target", "rm", "cedar", "--json"))), 2)
}

// A surveyed target answers a survey with what a test has given it.
type surveyed struct {
	target.Target
	found target.Survey
}

func (s surveyed) Survey(context.Context, plan.Target) (target.Survey, error) { return s.found, nil }
func (surveyed) Close() error                                                 { return nil }

func TestProposalsAreStoredOnlyIfAccepted(t *testing.T) {
	u := newUser(t, nil)
	found := target.Survey{System: "Linux", Arch: "amd64", Scheduler: &backend.Overview{
		Version:    "24.05",
		Partitions: []backend.Partition{{Name: "short", MaxTime: time.Hour, Up: true}},
		Proposals:  []backend.Proposal{{Key: "partition", Value: "short"}},
	}}
	add := func(flags ...string) (said, partition string) {
		var screen buffer
		con := newConsole(nil, &screen, &screen)
		c := client.New(u.Home, con)
		c.Open = func(backend.Config) (target.Target, error) { return surveyed{found: found}, nil }
		args := append([]string{"target", "add", "here", "--kind", "slurm", "--force"}, flags...)
		clienttest.Equal(t, "the exit code", execute(t.Context(), &factory{console: con, client: c}, args), 0)

		added, err := u.NewClient(con).FindTarget("here")
		testenv.Must(t, err)
		return screen.String(), added.Config.Options.Text("partition")
	}

	said, partition := add()
	clienttest.Contains(t, said, "Slurm 24.05", "partition short  up to 1h",
		"sortie target add here --kind slurm --partition short --force --no-check")
	clienttest.Equal(t, "the partition without an answer", partition, "")

	_, partition = add("--yes")
	clienttest.Equal(t, "the partition with --yes", partition, "short")
}
