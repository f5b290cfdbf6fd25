//go:build unix

package client_test

import (
	"context"
	"iter"
	"testing"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/client/runnerbuild"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

func TestMain(m *testing.M) { backendtest.Main(m) }

const (
	local     = config.LocalName
	simpleJob = "{name: job, run: 'true'}"
)

var errLost = problem.Errorf(problem.ConnectionLost, "the connection broke")

// newFakeUser returns a user whose local target is a fake.
func newFakeUser(t *testing.T, project map[string]string) (*clienttest.User, *backendtest.Fake) {
	u := clienttest.NewUser(t, project)
	return u, u.Fake(local)
}

// finishedRun plays a run that writes some outputs and exits with a code.
func finishedRun(t *testing.T, u *clienttest.User, job string, code int, outputs map[string]string) *client.Run {
	t.Helper()
	fake := u.Fakes[local]
	r := u.Submit(job)
	fake.Start(t, r.ID())
	clienttest.WriteOutputs(t, fake, r.ID(), outputs)
	fake.Finish(t, r.ID(), code)
	return r
}

// wantProblem ends a test unless err holds a problem with this id.
func wantProblem(t *testing.T, err error, id string) {
	t.Helper()
	if !problem.Has(err, id) {
		t.Fatalf("want the problem %s, but got %#v", id, problem.From(err))
	}
}

func indexedIDs(t *testing.T, u *clienttest.User) []string {
	t.Helper()
	rows, err := u.Client.Index.Rows()
	testenv.Must(t, err)
	var ids []string
	for _, row := range rows {
		ids = append(ids, row.ID)
	}
	return ids
}

func storedPlan(t *testing.T, r *client.Run) *plan.Plan {
	t.Helper()
	stored, err := r.Load(t.Context())
	testenv.Must(t, err)
	return stored.Plan
}

// A stub is a target some of whose methods a test has replaced.
type stub struct {
	target.Target
	submit    func(target.Submission) (run.Receipt, error)
	watch     func(target.Query) ([]target.Update, error)
	findImage func(target.ImageQuery) target.ImageAnswer
}

// withStub puts a stub in front of the one target that the user's client is going to open.
func withStub(u *clienttest.User) *stub {
	s := &stub{}
	open := u.Client.Open
	u.Client.Open = func(settings backend.Config) (opened target.Target, err error) {
		s.Target, err = open(settings)
		return s, err
	}
	return s
}

func (s *stub) Submit(ctx context.Context, submission target.Submission) (run.Receipt, error) {
	if s.submit == nil {
		return s.Target.Submit(ctx, submission)
	}
	return s.submit(submission)
}

// captureSubmit makes the stub accept a submission and queue nothing. It returns where that will be.
func (s *stub) captureSubmit() *target.Submission {
	var captured target.Submission
	s.submit = func(submission target.Submission) (run.Receipt, error) {
		captured = submission
		return run.Receipt{Native: "7"}, nil
	}
	return &captured
}

func (s *stub) FindImage(_ context.Context, query target.ImageQuery) (target.ImageAnswer, error) {
	return s.findImage(query), nil
}

func (s *stub) Watch(ctx context.Context, query target.Query) iter.Seq2[target.Update, error] {
	if s.watch == nil {
		return s.Target.Watch(ctx, query)
	}
	return func(yield func(target.Update, error) bool) {
		updates, err := s.watch(query)
		for _, update := range updates {
			if !yield(update, nil) {
				return
			}
		}
		if err != nil {
			yield(target.Update{}, err)
		}
	}
}

// cacheRunner spares a test the compiling of a runner, which nothing is going to start.
func cacheRunner(t *testing.T, u *clienttest.User, arch string) (name string) {
	name = target.RunnerPrefix + runnerbuild.Builder{}.Hash() + "-" + arch
	testenv.Write(t, u.Home.Cache, map[string]string{name: "a runner"})
	return name
}
