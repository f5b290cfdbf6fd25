//go:build unix

package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func TestMain(m *testing.M) { backendtest.Main(m) }

// A user types commands, which run in this process. The default target is "there", on this machine.
type user struct {
	*clienttest.User
	t *testing.T
	// stdin is what the next commands read.
	stdin string
}

// newUser returns a user whose runs are real.
func newUser(t *testing.T, project map[string]string) *user {
	u := &user{User: clienttest.NewUser(t, project), t: t}
	u.ok("target", "add", "there", "--kind", "local", "--root", u.Root("there"), "--default", "--no-check")
	return u
}

// newFakeUser returns a user whose runs go to a fake.
func newFakeUser(t *testing.T, project map[string]string) (*user, *backendtest.Fake) {
	u := newUser(t, project)
	return u, u.Fake("there")
}

// A buffer may be written to from several goroutines.
type buffer struct {
	mu   sync.Mutex
	data []byte
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, p...)
	return len(p), nil
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.data)
}

// A result is what a command has done.
type result struct {
	t      *testing.T
	args   []string
	code   int
	stdout string
	stderr string
}

// tryUntil runs a command, for which the end of ctx is a Ctrl-C.
func (u *user) tryUntil(ctx context.Context, args ...string) result {
	u.t.Helper()
	stdin, typed, err := os.Pipe()
	testenv.Must(u.t, err)
	defer stdin.Close()
	_, err = typed.WriteString(u.stdin)
	testenv.Must(u.t, errors.Join(err, typed.Close()))

	var stdout, stderr buffer
	con := newConsole(stdin, &stdout, &stderr)
	code := execute(ctx, &factory{console: con, client: u.NewClient(con)}, args)
	return result{t: u.t, args: args, code: code, stdout: stdout.String(), stderr: stderr.String()}
}

func (u *user) try(args ...string) result {
	u.t.Helper()
	return u.tryUntil(u.t.Context(), args...)
}

func (u *user) ok(args ...string) result {
	u.t.Helper()
	return u.try(args...).exits(0)
}

func (u *user) submit(args ...string) (id string) {
	u.t.Helper()
	return strings.TrimSpace(u.ok(append([]string{"run", "-d"}, args...)...).stdout)
}

// finish plays a fake run that prints something and exits with a code.
func (u *user) finish(id, output string, code int) {
	u.t.Helper()
	fake := u.Fakes["there"]
	fake.Start(u.t, id)
	fake.Print(u.t, id, output)
	fake.Finish(u.t, id, code)
}

func (u *user) list(flags ...string) []run.Summary {
	u.t.Helper()
	return decode[[]run.Summary](u.ok(append([]string{"ls", "--json"}, flags...)...))
}

func (r result) String() string {
	return fmt.Sprintf("%q exited with %d\n--- stdout\n%.4000s\n--- stderr\n%.4000s", r.args, r.code, r.stdout, r.stderr)
}

func (r result) exits(code int) result {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("want exit code %d, but %s", code, r)
	}
	return r
}

// prints checks the whole of stdout.
func (r result) prints(want string) result {
	r.t.Helper()
	if r.stdout != want {
		r.t.Fatalf("want stdout %q, but %s", want, r)
	}
	return r
}

// says checks that stdout or stderr holds each of the texts.
func (r result) says(texts ...string) {
	r.t.Helper()
	for _, want := range texts {
		if !strings.Contains(r.stdout+r.stderr, want) {
			r.t.Fatalf("want %q, but %s", want, r)
		}
	}
}

func decode[T any](r result) (v T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &v); err != nil {
		r.t.Fatalf("%v: %s", err, r)
	}
	return v
}
