//go:build linux || darwin

package provision

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

// A testHost is a target with a stand-in for Podman.
type testHost struct {
	t     *testing.T
	dir   string
	store dir.Store
	plan  *plan.Plan
}

func newTestHost(t *testing.T, podman string, needs plan.Needs) testHost {
	top := testenv.Dir(t, map[string]string{"podman": "#!/bin/sh\necho $1 >>\"$CALLS\"\n" + podman})
	p := &plan.Plan{
		ID:     "000000000001",
		Target: plan.Target{Name: "box", Engine: "podman", Cache: top + "/cache"},
		Roles:  []plan.Role{{Name: "main", Nodes: 1, Needs: needs}},
	}
	return testHost{t: t, dir: top, store: dir.Store(top + "/root"), plan: p}
}

func (h testHost) ensure() error { return h.ensureFor(0) }

func (h testHost) ensureFor(attempt int) error {
	env := shell.Environ{"PATH": h.dir + ":/usr/bin:/bin", "CALLS": h.dir + "/calls", "HOME": h.dir}
	return Ensure(h.t.Context(), h.store, env, h.plan, attempt)
}

func (h testHost) supplies() Supplies {
	supplies, err := Read(h.t.Context(), h.store, h.plan, h.plan.Nodes()[0])
	testenv.Must(h.t, err)
	return supplies
}

func (h testHost) calls() string {
	calls, _ := os.ReadFile(h.dir + "/calls")
	return strings.ReplaceAll(string(calls), h.dir, "")
}

// send gives the plan a snapshot of these files.
func (h testHost) send(project map[string]string) {
	upload := snapshot.Upload{Dir: testenv.Dir(h.t, project), Store: h.store, CacheDir: h.t.TempDir()}
	for _, name := range slices.Sorted(maps.Keys(project)) {
		info, err := os.Stat(upload.Dir + "/" + name)
		testenv.Must(h.t, err)
		file := snapshot.File{Path: name, Kind: snapshot.Regular, Stamp: snapshot.StampOf(info)}
		upload.Files = append(upload.Files, file)
	}
	uploaded, err := upload.Run(h.t.Context())
	testenv.Must(h.t, err)
	h.plan.Snapshot = uploaded.Snapshot
}

func TestAnEnvironmentIsBuiltAgainOnlyForWhatItsBuildRead(t *testing.T) {
	h := newTestHost(t, "", plan.Needs{Environment: plan.Environment{Conda: "conda.yml"}})
	testenv.Write(t, h.dir, map[string]string{"micromamba": "#!/bin/sh\ncat conda.yml pins.txt >>\"$CALLS\"\n"})
	for _, project := range []map[string]string{
		{"conda.yml": "", "pins.txt": "one ", "train.py": "first"},
		{"conda.yml": "", "pins.txt": "one ", "train.py": "edited"},
		{"conda.yml": "", "pins.txt": "two ", "train.py": "edited"},
		{"conda.yml": "", "pins.txt": "one ", "train.py": "edited again"},
	} {
		h.send(project)
		testenv.Must(t, h.ensure())
	}
	if builds, _ := os.ReadFile(h.dir + "/calls"); string(builds) != "one two " {
		t.Errorf("the builds were of %q", builds)
	}
}

var registryImage = &plan.Image{Given: "app", Format: plan.Registry, Ref: "example.test/app@1", Digest: "1"}

func TestAnImageIsPulledOnceAndMissedWhenPurged(t *testing.T) {
	h := newTestHost(t, "[ $1 != run ] || exec /bin/sh -s\necho the-id\n", plan.Needs{Image: registryImage})
	if InPlace(t.Context(), h.store, h.plan) {
		t.Error("the image is in place before it is pulled")
	}
	testenv.Must(t, h.ensure())
	h.plan.ID = "000000000002"
	testenv.Must(t, h.ensure())

	if calls, _ := os.ReadFile(h.dir + "/calls"); strings.Count(string(calls), "pull") != 1 {
		t.Errorf("two runs call the engine with %q", calls)
	}
	supplies, err := Read(t.Context(), h.store, h.plan, h.plan.Nodes()[0])
	if err != nil || supplies.Engine != "podman" || supplies.Image != "the-id" {
		t.Errorf("the node gets %+v, %v", supplies, err)
	}
	if !InPlace(t.Context(), h.store, h.plan) {
		t.Error("the image is not in place")
	}
	testenv.Must(t, dir.RemoveAll(h.plan.Target.Cache))
	if InPlace(t.Context(), h.store, h.plan) {
		t.Error("the image is in place after a purge")
	}
}

func TestAFailureQuotesTheToolsFirstComplaint(t *testing.T) {
	const podman = "echo Trying >&2\necho 'Error: manifest unknown' >&2\necho gave up >&2\nexit 1\n"
	err := newTestHost(t, podman, plan.Needs{Image: registryImage}).ensure()
	if !problem.Has(err, problem.ImagePullFailed) || !strings.HasSuffix(err.Error(), "): Error: manifest unknown gave up") {
		t.Errorf("the error is %v", err)
	}
}

func TestAnInputOnTheTargetMustExist(t *testing.T) {
	in := plan.Input{Name: "data", Data: plan.Data{There: text.Raw(t.TempDir() + "/missing")}}
	if err := newTestHost(t, "", plan.Needs{Inputs: []plan.Input{in}}).ensure(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the error is %v", err)
	}
}

func TestAnInputOnTheTargetMayUseVariables(t *testing.T) {
	h := newTestHost(t, "", plan.Needs{Inputs: []plan.Input{{Name: "data", Data: plan.Data{There: "$SETS/${NAME}"}}}})
	testenv.Write(t, h.dir, map[string]string{"sets/mnist": ""})
	h.plan.Target.Setup.Steps = []text.Raw{text.Raw("export SETS=" + h.dir + "/sets")}
	if err := h.ensure(); !problem.Has(err, problem.BadValue) || !strings.Contains(err.Error(), "uses $NAME, which is not set") {
		t.Errorf("without NAME the error is %v", err)
	}

	h.plan.Roles[0].Setup.Envs = []plan.Env{{Name: "NAME", Value: "mnist"}}
	testenv.Must(t, h.ensure())
	testenv.Equal(t, "the input", string(h.supplies().Inputs["data"]), h.dir+"/sets/mnist")
}

func TestOnlyTheBindsOfTheTargetReachAnEngine(t *testing.T) {
	home := testenv.Dir(t, map[string]string{".profile": "export APPTAINER_BIND=/home APPTAINERENV_OWN=1"})
	p := &plan.Plan{Target: plan.Target{Traits: plan.Traits{LoginShell: true}}}
	p.Target.Setup.Steps = []text.Raw{`export APPTAINER_BIND="${APPTAINER_BIND:+$APPTAINER_BIND,}/opt/cray"`}
	role := &plan.Role{Needs: plan.Needs{Image: registryImage}}
	base := shell.Environ{"HOME": home, "PATH": "/usr/bin:/bin", "SINGULARITY_BIND": "/stray"}

	env, err := HostEnviron(t.Context(), base, p, role, home)
	testenv.Must(t, err)
	testenv.Equal(t, "the binds", strings.Join(env.Only("APPTAINER*", "SINGULARITY*").List(), " "), "APPTAINER_BIND=/opt/cray")
}

func TestAContainerSeesItsSuppliesReadOnly(t *testing.T) {
	role := &plan.Role{}
	role.Inputs = []plan.Input{{Name: "sent"}, {Name: "own", Data: plan.Data{There: "~/set.h5"}}}
	onHost := Supplies{Environment: "/cache/env", Inputs: map[string]text.Raw{"sent": "/cache/in", "own": "/home/set.h5"}}
	inside, mounts := onHost.Inside(role)

	want := []plan.Mount{
		{Inside: "/.sortie/env", Host: "/cache/env", ReadOnly: true},
		{Inside: "/cache/in", Host: "/cache/in", ReadOnly: true},
		{Inside: "/.sortie/inputs/own/set.h5", Host: "/home/set.h5", ReadOnly: true},
	}
	if !reflect.DeepEqual(mounts, want) {
		t.Errorf("the mounts are %+v", mounts)
	}
	if inside.Inputs["own"] != "/.sortie/inputs/own/set.h5" || onHost.Inputs["own"] != "/home/set.h5" {
		t.Errorf("the inputs are %v inside, and %v on the host", inside.Inputs, onHost.Inputs)
	}
}
