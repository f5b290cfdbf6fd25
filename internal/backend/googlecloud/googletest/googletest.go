//go:build linux

package googletest

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/internal/store/journal"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

// Root is the address of every target's store.
const Root = "gs://runs/sortie"

// A Target is one in a project that is set up as the docs say.
type Target struct {
	T      *testing.T
	Cloud  *fakegoogle.Cloud
	Config backend.Config
	// Store is the user's way to the bucket.
	Store gcs.Vault
}

// NewTarget starts a simulator. Call it in a synctest bubble, since backends pause between their calls.
func NewTarget(t *testing.T, kind backend.Kind, settings google.Settings) *Target {
	settings.Project = fakegoogle.Project
	settings.Region = fakegoogle.Region
	settings.Zone = fakegoogle.Zone
	target := &Target{T: t, Cloud: fakegoogle.StartInMemory(t)}
	target.Config.Target = plan.Target{Kind: kind.Name, Traits: kind.Traits, Options: settings.Into(nil)}
	target.Config.Root = Root

	target.Cloud.AddBucket("runs", fakegoogle.Number, nil)
	target.Cloud.Grant(fakegoogle.DefaultAccount,
		"storage.objectAdmin", "compute.instanceAdmin.v1", "tpu.admin", "iam.serviceAccountUser")
	target.Store = target.open(fakegoogle.Credentials())
	return target
}

// MachinesStore returns the way to the bucket of a machine that runs as the default account.
func (x *Target) MachinesStore() gcs.Vault {
	return x.open(map[string]string{"CLOUDSDK_AUTH_ACCESS_TOKEN": fakegoogle.Account})
}

func (x *Target) open(env map[string]string) gcs.Vault {
	project := &google.Project{ID: fakegoogle.Project, Client: google.ConnectThrough(x.Cloud, x.Cloud.URL, env)}
	return gcs.Vault{Store: gcs.Open(project, Root), IsSecret: run.IsSecrets}
}

// RunID is that of every plan, unless a test changes it.
const RunID = "1thn8znarsnv"

// Plan returns one for the target.
func (x *Target) Plan(roles ...plan.Role) *plan.Plan {
	return &plan.Plan{
		ID:      RunID,
		Name:    "train",
		Created: time.Now(),
		Runner:  "runner",
		Target:  x.Config.Target,
		Limits:  plan.DefaultLimits,
		Roles:   roles,
	}
}

// Role returns one with a process on each node.
func Role(name string, nodes int, r plan.Resources) plan.Role {
	return plan.Role{Name: name, Nodes: nodes, ProcsPerNode: 1, Resources: r, Command: plan.Command{Script: "true"}}
}

// Put stores a document.
func (x *Target) Put(key string, document any) {
	x.T.Helper()
	testenv.Must(x.T, store.PutJSON(x.T.Context(), x.Store, key, document))
}

// Append adds to a journal.
func (x *Target) Append(key string, data []byte) {
	x.T.Helper()
	w, err := journal.NewWriter(x.Store, key, x.T.TempDir())
	testenv.Must(x.T, err)
	_, err = w.Write(data)
	testenv.Must(x.T, err)
	testenv.Must(x.T, w.Close())
	Settle() // The writer pauses before it ends, and must not outlast the bubble.
}

// RunOnBoot has each machine do what the runner of backendtest's job would: claim the one run, and print.
func (x *Target) RunOnBoot() {
	ctx := x.T.Context()
	onBoot := func(name string) {
		runs, err := store.Entries(ctx, x.Store, run.Dir)
		if err != nil {
			return // The test is over.
		}
		folder := run.Folder(runs[0].Name)
		if store.CreateJSON(ctx, x.Store, folder.Owner(), run.Owner{Native: name}) == nil {
			x.Append(folder.Log(1, plan.Process{Role: "main"}), []byte("ran\n"))
		}
	}
	x.Cloud.Set(func(s *fakegoogle.Settings) { s.OnBoot = onBoot })
}

// Settle lets enough of the bubble's time pass for machines to have started or stopped.
func Settle() { time.Sleep(5 * time.Second) }

// WantExisting checks, once things have settled, that just these are billed.
func (x *Target) WantExisting(names ...string) {
	x.T.Helper()
	Settle()
	if got := x.Cloud.Exist(); !slices.Equal(got, names) {
		x.T.Fatalf("%v exist, want %v", got, names)
	}
}

// WantProblems checks that there are just as many problems as texts, and that each text is part of one.
// A problem reads "severity id message; fix".
func WantProblems(t *testing.T, problems problem.List, texts ...string) {
	t.Helper()
	var all strings.Builder
	for _, p := range problems {
		fmt.Fprintf(&all, "%s %s %s; %s\n", p.Severity, p.ID, p.Message, p.Fix)
	}
	isAbsent := func(text string) bool { return !strings.Contains(all.String(), text) }
	if len(problems) != len(texts) || slices.ContainsFunc(texts, isAbsent) {
		t.Errorf("the problems are\n%swant %q", &all, texts)
	}
}

var update = flag.Bool("update", false, "rewrite the golden requests")

// fixedScript matches, in JSON, the part of a machine's script that is the same in every request.
var fixedScript = regexp.MustCompile(`# shellcheck.*(download\(\) \{.*?\}\\nobtain|main \\"\$@\\" &\\n)`)

// WantGolden compares a request and its notes with a file in testdata.
func WantGolden(t *testing.T, name string, r backend.Request) {
	t.Helper()
	got := fixedScript.ReplaceAllString(string(r.Text), "...") + strings.Join(r.Notes, "\n") + "\n"
	path := filepath.Join("testdata", name+".golden")
	if *update {
		testenv.Write(t, ".", map[string]string{path: got})
	}
	want, err := os.ReadFile(path)
	testenv.Must(t, err)
	if got != string(want) {
		t.Errorf("the request differs from %s, which -update rewrites:\n%s", path, got)
	}
}
