//go:build unix

package client_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/env/image"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

func TestSubmitQueuesTheJobAndListsIt(t *testing.T) {
	u, fake := newFakeUser(t, map[string]string{"train.py": "print(1)"})
	fake.Notices = []string{"your quota is low"}
	checked := u.Check("", simpleJob)
	fake.OnSubmit = func(id string) {
		clienttest.Equal(t, "the index while the job is being queued", indexedIDs(t, u), []string{id})
	}

	r, err := checked.Submit(t.Context())
	testenv.Must(t, err)

	entry, err := u.Client.Index.Get(r.ID())
	testenv.Must(t, err)
	clienttest.Equal(t, "the state", entry.Run.State, run.Queued)
	clienttest.Equal(t, "the native id", entry.Run.NativeID, "1001")
	clienttest.Equal(t, "the project", string(entry.Workdir), u.Project)
	clienttest.Equal(t, "the files that were sent", storedPlan(t, r).Snapshot.Files, 2)
	clienttest.Equal(t, "the checked plan's snapshot", checked.Plan.Snapshot, plan.Snapshot{})
	clienttest.Contains(t, u.Reporter.String(), "snapshot of 2 files", "your quota is low")
}

func TestFailedSubmitStaysListedOnlyIfARunMayBeLeft(t *testing.T) {
	refused := problem.Errorf(problem.SlurmRequestInvalid, "refused")
	for name, c := range map[string]struct {
		answers  []error
		want     string
		isListed bool
	}{
		"refused":                     {[]error{refused}, problem.SlurmRequestInvalid, false},
		"unknown outcome":             {[]error{backend.ErrUnknownOutcome}, problem.SubmitUnconfirmed, true},
		"refused after a lost answer": {[]error{errLost, refused}, problem.SubmitUnconfirmed, true},
		"never reconnected":           {slices.Repeat([]error{errLost}, 6), problem.SubmitUnconfirmed, true},
		"a machine is left":           {[]error{problem.Errorf(problem.MachineLeft, "vm-1")}, problem.MachineLeft, true},
	} {
		t.Run(name, func(t *testing.T) {
			u, _ := newFakeUser(t, nil)
			calls := 0
			withStub(u).submit = func(target.Submission) (run.Receipt, error) {
				calls++
				return run.Receipt{}, c.answers[calls-1]
			}
			checked := u.Check("", simpleJob)

			synctest.Test(t, func(t *testing.T) {
				_, err := checked.Submit(t.Context())
				wantProblem(t, err, c.want)
			})
			clienttest.Equal(t, "the calls", calls, len(c.answers))
			clienttest.Equal(t, "whether it is listed", indexedIDs(t, u) != nil, c.isListed)
		})
	}
}

func TestSubmitSendsTheCodeAgainAfterAPurge(t *testing.T) {
	u, fake := newFakeUser(t, map[string]string{"train.py": "print(1)"})
	u.Submit(simpleJob)
	checked := u.Check("", simpleJob)
	testenv.Must(t, dir.RemoveAll(filepath.Join(u.Root(local), "packs")))

	r, err := checked.Submit(t.Context())
	testenv.Must(t, err)

	stored, err := r.Load(t.Context())
	testenv.Must(t, err)
	file, _ := stored.CodeFile(t.Context(), "train.py")
	clienttest.Equal(t, "the code", string(file.Content), "print(1)")
	clienttest.Equal(t, "the run's jobs", len(fake.Jobs(r.ID())), 1)
}

func TestSubmitSendsAnInputAgainAfterAGC(t *testing.T) {
	u, _ := newFakeUser(t, map[string]string{"data/rows": "1,2,3"})
	s := withStub(u)
	s.submit = func(submission target.Submission) (run.Receipt, error) {
		s.submit = nil
		_, err := s.GC(t.Context(), -time.Minute)
		testenv.Must(t, err)
		return s.Submit(t.Context(), submission)
	}

	r := u.Submit("{inputs: {data: ./data}, run: 'true'}")

	clienttest.Equal(t, "how often it was sent", strings.Count(u.Reporter.String(), "the input data is 5 B"), 2)
	testenv.Must(t, input.Check(t.Context(), s.Cache(), storedPlan(t, r).Trees()))
}

func TestSmallChangeGoesWithTheSubmitOverSSH(t *testing.T) {
	u := clienttest.NewUser(t, map[string]string{"train.py": "print(1)"})
	u.SetTargets("{default: box, targets: {box: {kind: ssh, host: box}}}")
	fake := u.Fake("box")
	submitted := withStub(u).captureSubmit()

	u.Submit(simpleJob)

	packs := slices.Sorted(maps.Keys(submitted.Packs))
	clienttest.Equal(t, "whether packs go with it", len(packs) > 0, true)
	clienttest.Equal(t, "the packs", packs, slices.Sorted(slices.Values(submitted.Plan.Snapshot.Packs)))
	sentAhead, err := snapshot.Packs(t.Context(), fake.Store)
	testenv.Must(t, err)
	clienttest.Equal(t, "the packs that were sent ahead", len(sentAhead), 0)
}

func TestInputOfSeveralRolesIsSentOnce(t *testing.T) {
	u, _ := newFakeUser(t, map[string]string{"data/rows": "1,2,3"})
	submitted := withStub(u).captureSubmit()
	checked := u.Check("", "{inputs: {data: ./data}, roles: {a: {run: 'true'}, b: {run: 'true'}}}")

	_, err := checked.Submit(t.Context())
	testenv.Must(t, err)

	roles := submitted.Plan.Roles
	clienttest.Equal(t, "whether the input is pinned", roles[0].Inputs[0].Tree != "", true)
	clienttest.Equal(t, "the second role's input", roles[1].Inputs[0].Tree, roles[0].Inputs[0].Tree)
	clienttest.Equal(t, "the checked plan's input", checked.Plan.Roles[0].Inputs[0].Tree, "")
	clienttest.Equal(t, "how often it was sent", strings.Count(u.Reporter.String(), "the input data is 5 B"), 1)
}

func TestImageGoesThroughHereOnlyIfItMust(t *testing.T) {
	for name, c := range map[string]struct {
		isPublic bool
		answer   target.ImageAnswer
		isPulled bool
		isSent   bool
	}{
		"public":                 {isPublic: true, answer: target.ImageAnswer{Reachable: true}, isPulled: true},
		"public and unreachable": {isPublic: true, isSent: true},
		"private":                {isSent: true},
		"private and cached":     {answer: target.ImageAnswer{Cached: true}},
	} {
		t.Run(name, func(t *testing.T) {
			u, _ := newFakeUser(t, nil)
			runner := cacheRunner(t, u, runtime.GOARCH)
			s := withStub(u)
			submitted := s.captureSubmit()
			s.findImage = func(query target.ImageQuery) target.ImageAnswer {
				clienttest.Equal(t, "whether the target is given the name to pull", query.Ref != "", c.isPublic)
				return c.answer
			}
			checked := u.Check("", simpleJob)
			checked.UseImage(plan.Image{Given: "lab/train", Format: plan.Registry}, &image.Source{
				Digest: "sha256:1",
				Ref:    "lab/train@sha256:1",
				Public: c.isPublic,
				Save:   func(_ context.Context, file string) error { return os.WriteFile(file, []byte("layers"), 0o600) },
			})

			_, err := checked.Submit(t.Context())
			testenv.Must(t, err)

			pinned := submitted.Plan.Roles[0].Image
			clienttest.Equal(t, "the digest", pinned.Digest, "sha256:1")
			clienttest.Equal(t, "whether it is pulled", pinned.Format == plan.Registry, c.isPulled)
			clienttest.Equal(t, "whether it was sent", pinned.Data.Tree != "", c.isSent)
			clienttest.Equal(t, "the runner for containers", submitted.Plan.StaticRunner, runner)
		})
	}
}

func TestImageIsNotSavedWithoutItsFolder(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	withStub(u).findImage = func(target.ImageQuery) target.ImageAnswer { return target.ImageAnswer{} }
	checked := u.Check("", simpleJob)
	checked.UseImage(plan.Image{Given: "lab/train"}, &image.Source{Save: func(context.Context, string) error {
		t.Error("the image was saved")
		return nil
	}})
	testenv.Write(t, u.Home.Cache, map[string]string{"image-" + checked.Plan.ID: "a file in the way"})

	_, err := checked.Submit(t.Context())

	clienttest.Equal(t, "whether it failed for the folder", errors.Is(err, syscall.ENOTDIR), true)
	clienttest.Equal(t, "the index", indexedIDs(t, u), nil)
}

// A buildingCloud is a platform that builds images, and notes the files of each build's context.
type buildingCloud struct {
	backendtest.Cloud
	context []string
}

func (*buildingCloud) CanPull(string, bool) bool                  { return false }
func (*buildingCloud) CheckPush(context.Context) problem.List     { return nil }
func (*buildingCloud) CheckBuild(context.Context) problem.List    { return nil }
func (*buildingCloud) Repository(context.Context) (string, error) { return "registry.invalid/lab", nil }
func (*buildingCloud) Services() (registry, builder string)       { return "Registry", "Builder" }

func (c *buildingCloud) Build(ctx context.Context, key, _, _ string) (string, error) {
	data, err := store.Read(ctx, c.Store, key)
	if err != nil {
		return "", err
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return "", err
	}
	entries := tar.NewReader(unzipped)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return "registry.invalid/lab@sha256:2", nil
		}
		if err != nil {
			return "", err
		}
		c.context = append(c.context, path.Base(header.Name))
	}
}

func TestPlatformBuildsTheImageIfThisMachineCannot(t *testing.T) {
	u := clienttest.NewUser(t, map[string]string{"Dockerfile": "FROM scratch", "train.py": ""})
	t.Setenv("PATH", t.TempDir()) // It has no container engine.
	u.SetTargets("{default: cloud, targets: {cloud: {kind: vertex, project: my-project, region: us-central1}}}")
	cloud := &buildingCloud{Cloud: backendtest.Cloud{Fake: &backendtest.Fake{Store: &mem.Store{}}}}
	u.Client.Open = func(settings backend.Config) (target.Target, error) {
		kind, err := kinds.Get(settings.Kind)
		kind.Open = func(backend.Config, store.Store, *backend.Host) backend.Backend { return cloud }
		return target.New(kind, settings, cloud.Store, &backend.Host{}), err
	}
	runner := cacheRunner(t, u, "amd64")

	p := storedPlan(t, u.Submit("{run: 'true', image: {dockerfile: Dockerfile}}"))

	clienttest.Contains(t, strings.Join(cloud.context, " "), ".sortie.Dockerfile", "train.py")
	clienttest.Equal(t, "the image", p.Roles[0].Image.Ref, "registry.invalid/lab@sha256:2")
	clienttest.Equal(t, "the digest", p.Roles[0].Image.Digest, "sha256:2")
	clienttest.Equal(t, "the runner", p.Runner, runner)
	clienttest.Contains(t, strings.Join(cloud.Calls(), " "), "EnsureStore")
}
