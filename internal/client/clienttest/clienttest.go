// Package clienttest gives a test a user: a project, a sortie home, and a client whose targets may be fakes.
//
// A check of a host's target and a real run both call the test's own program, so TestMain must call backendtest.Main.
package clienttest

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/workspace"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

// A User has a project, which is the current folder, and a sortie home.
type User struct {
	Home    config.Home
	Project string
	// Fakes holds the backends that stand in for targets, by the targets' names. Any other target is real.
	Fakes map[string]*backendtest.Fake
	// Reporter gets what Client reports.
	Reporter *Recorder
	Client   *client.Client

	t       *testing.T
	scratch string
}

// NewUser returns a user whose project holds these files. It changes the test's folder and variables.
func NewUser(t *testing.T, project map[string]string) *User {
	t.Helper()
	scratch, err := os.MkdirTemp("", "sortie-user-")
	testenv.Must(t, err)
	home := filepath.Join(scratch, "home")
	u := &User{
		Home:     config.Home{Config: home, State: home, Cache: filepath.Join(home, "cache")},
		Project:  testenv.Dir(t, project),
		Fakes:    map[string]*backendtest.Fake{},
		Reporter: &Recorder{},
		t:        t,
		scratch:  scratch,
	}
	u.Client = u.NewClient(u.Reporter)

	t.Setenv("HOME", scratch)
	t.Setenv("SORTIE_HOME", home)
	t.Setenv(trace.Variable, "")
	t.Chdir(u.Project)
	t.Cleanup(u.cleanUp)
	return u
}

// cleanUp stops the real runs that are still going, and deletes the user's folders.
func (u *User) cleanUp() {
	ctx := context.Background()
	c := u.NewClient(&Recorder{})
	rows, _ := c.Index.Rows() // A test may have damaged the index.
	for _, row := range rows {
		entry, err := c.Index.Get(row.ID)
		isReal := err == nil && entry.Where.Traits.IsLocal && u.Fakes[row.Target] == nil
		if isReal && !row.State.Final() {
			_, _ = c.Cancel(ctx, []*client.Run{c.Run(entry)})
		}
	}
	// A runner may still be tidying up after its run's end.
	backoff.Until(ctx, time.Minute, func() bool { return dir.RemoveAll(u.scratch) == nil })
}

// NewClient returns another client of the user's, as the next command would have.
func (u *User) NewClient(reporter client.Reporter) *client.Client {
	c := client.New(u.Home, reporter)
	openReal := c.Open
	c.Open = func(settings backend.Config) (target.Target, error) {
		if fake := u.Fakes[settings.Name]; fake != nil {
			return fake.Open(settings)
		}
		return openReal(settings)
	}
	return c
}

// Root returns a folder for a target's runs, outside the project.
func (u *User) Root(name string) string {
	if name == config.LocalName {
		return u.Home.LocalRoot()
	}
	return filepath.Join(u.scratch, "root-"+name)
}

// Fake makes a fake stand in for a target whose root is Root(name).
func (u *User) Fake(name string) *backendtest.Fake {
	fake := &backendtest.Fake{Store: dir.Store(u.Root(name))}
	u.Fakes[name] = fake
	return fake
}

// SetTargets writes the targets file. Client must not have read it yet.
func (u *User) SetTargets(yaml string) {
	testenv.Write(u.t, u.Home.Config, map[string]string{"targets.yaml": yaml})
}

// Write adds files to the project.
func (u *User) Write(files map[string]string) { testenv.Write(u.t, u.Project, files) }

// Read returns a file of the project, or one that was collected into it.
func (u *User) Read(elements ...string) string {
	u.t.Helper()
	data, err := os.ReadFile(filepath.Join(elements...))
	testenv.Must(u.t, err)
	return string(data)
}

// Check checks a job, given as the text of its file, for a target.
func (u *User) Check(on, job string) *client.Checked {
	u.t.Helper()
	u.Write(map[string]string{jobfile.DefaultFile: job})
	loaded, problems := jobfile.Load("", jobfile.Flags{})
	testenv.Must(u.t, problems.Err())
	return u.Client.Check(u.t.Context(), loaded, on)
}

// Submit submits a job to the default target.
func (u *User) Submit(job string) *client.Run {
	u.t.Helper()
	submitted, err := u.Check("", job).Submit(u.t.Context())
	testenv.Must(u.t, err)
	return submitted
}

// Status returns where a run stands.
func (u *User) Status(r *client.Run) run.View {
	u.t.Helper()
	view, err := r.Status(u.t.Context())
	testenv.Must(u.t, err)
	return view
}

// Await follows a run to its end.
func (u *User) Await(r *client.Run) run.View {
	u.t.Helper()
	view, err := r.Watch(u.t.Context(), client.Watcher{Follow: true})
	testenv.Must(u.t, err)
	return view
}

// WriteOutputs plays a job that writes files to $SORTIE_OUTPUT.
func WriteOutputs(t *testing.T, fake *backendtest.Fake, id string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		key := run.Folder(id).Key(workspace.Outputs + "/" + name)
		testenv.Must(t, fake.Store.Put(t.Context(), key, store.Bytes([]byte(content))))
	}
}

// A Recorder is a client.Reporter that keeps what it is told.
type Recorder struct {
	mu    sync.Mutex
	lines []string
}

// Say implements client.Reporter.
func (r *Recorder) Say(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, fmt.Sprintf(format, args...))
}

// Warn implements client.Reporter.
func (r *Recorder) Warn(p problem.Problem) { r.Say("%s %s: %s", p.Severity, p.ID, p.Message) }

// Log implements client.Reporter.
func (*Recorder) Log() io.Writer { return io.Discard }

// Progress implements client.Reporter.
func (*Recorder) Progress(string, int64) client.Progress { return noProgress{} }

// String returns all that has been said, a line for each.
func (r *Recorder) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.lines, "\n")
}

type noProgress struct{}

func (noProgress) Write(p []byte) (int, error) { return len(p), nil }
func (noProgress) Add(int64)                   {}
func (noProgress) Close() error                { return nil }

// Contains fails a test unless got holds each of the wanted texts.
func Contains(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

// Equal ends a test unless a value is as wanted.
func Equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s is %#v, want %#v", what, got, want)
	}
}
