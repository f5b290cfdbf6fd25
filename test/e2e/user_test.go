//go:build e2e && linux

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/slurmrig"
	"github.com/sortie/sortie/test/testenv"
)

// patience bounds every wait. It is no measure of speed: only a hang reaches it.
const patience = 5 * time.Minute

// A user has a project, a sortie home, and a default target of some kind.
type user struct {
	t    testing.TB
	kind string
	rig  *slurmrig.Rig
	link *link
	// cloud is the Google Cloud of a vertex or gce user.
	cloud *fakegoogle.Cloud
	// cluster is that of a user on Kubernetes.
	cluster *cluster
	// dir is the project as this machine sees it.
	dir, home string
	// root is the target's root, and there a folder beside it, as the target sees them.
	root, there string
	env         []string
	// onLogin is set if the user sits on the rig's login node, not at a laptop.
	onLogin bool
	// patience, if set, replaces the usual one for each command.
	patience time.Duration
}

var (
	hostKinds  = []string{"local", "ssh", "slurm"}
	cloudKinds = []string{"vertex", "gce"}
	kinds      = slices.Clip(slices.Concat(hostKinds, cloudKinds, releaseKinds))
)

// withReleaseKinds adds to some kinds those that are tested only before a release.
func withReleaseKinds(some ...string) []string { return slices.Concat(some, releaseKinds) }

// everywhere runs a test on each kind of target.
func everywhere(t *testing.T, test func(t *testing.T, u *user), on ...string) {
	t.Parallel()
	if on == nil {
		on = kinds
	}
	for _, kind := range on {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, newUser(t, kind))
		})
	}
}

func newUser(t testing.TB, kind string, targetFlags ...string) *user {
	if kind == onClaim || kind == onS3 {
		return newKubernetesUser(t, theCluster(t), kind, targetFlags...)
	}
	if kind == "local" || slices.Contains(cloudKinds, kind) {
		return newUserOf(t, nil, kind, targetFlags...)
	}
	u := newUserOf(t, theRig(t), kind, targetFlags...)
	u.putRunnerOnRig()
	return u
}

var users atomic.Int64

// newUserOf makes a user at a laptop. A kind such as "login/slurm" makes one on the login node.
func newUserOf(t testing.TB, r *slurmrig.Rig, kind string, targetFlags ...string) *user {
	awaitTurn(t)
	u := &user{t: t, rig: r, dir: testenv.Dir(t, nil), home: testenv.Dir(t, nil), there: testenv.Dir(t, nil)}
	u.kind, u.onLogin = strings.CutPrefix(kind, "login/")
	if r != nil {
		u.there = fmt.Sprintf("/home/alice/user%d", users.Add(1))
		u.admin("login", "install -d -o alice "+u.there+"/{,project,home}")
	}
	if u.onLogin {
		u.dir, u.home = r.HostPath(u.there+"/project"), u.there+"/home"
	}
	if slices.Contains(cloudKinds, kind) {
		fakegoogle.NeedsMachines(t)
	}
	if !u.onLogin && kind != "local" {
		testenv.Must(t, compileRunner())
	}
	if !u.onLogin {
		shareRunner(t, filepath.Join(u.home, "cache"))
	}
	u.root = u.there + "/root"
	u.env = []string{"GCE_METADATA_HOST=127.0.0.1:9", "GPU_SET=" + filepath.Base(filepath.Dir(u.there)) + path.Base(u.there)}
	if slices.Contains(cloudKinds, kind) {
		u.withCloud()
		u.there, u.root = u.cloud.Shared, ownBucket+"/sortie"
		u.putRunnerInCloud()
	}
	u.addTarget("there", append([]string{"--default"}, targetFlags...)...)
	t.Cleanup(func() {
		if t.Failed() { // a failure that seldom comes has to be explained from one log
			t.Log(u.try("status"))
		}
		for _, r := range u.list() {
			if !r.State.Final() {
				u.try("cancel", r.ID)
			}
		}
		if slices.Contains(cloudKinds, kind) && !t.Failed() {
			u.leavesNothingBilled()
		} else if r == nil { // its cache has read-only folders
			_ = dir.RemoveAll(u.root)
		}
	})
	return u
}

// addTarget adds a target of the user's kind. Later flags win.
func (u *user) addTarget(name string, flags ...string) {
	u.t.Helper()
	u.look(append(u.addArguments(name, flags...), "--no-check")...)
}

func (u *user) addArguments(name string, flags ...string) []string {
	if u.isOnKubernetes() {
		return slices.Concat([]string{"target", "add", name, "--force"}, u.kubernetesFlags(), flags)
	}
	args := []string{"target", "add", name, "--force", "--kind", u.kind, "--root", u.root}
	if place := map[string][]string{"vertex": {"--region", fakegoogle.Region}, "gce": {"--zone", fakegoogle.Zone}}[u.kind]; place != nil {
		args = slices.Concat(args[:len(args)-2], place, []string{"--project", fakegoogle.Project, "--endpoint", u.cloud.URL})
	}
	if u.rig != nil && !u.onLogin {
		if u.link == nil {
			u.link = newLink(u.t, u.rig)
		}
		args = append(args, "--host", "login", "--ssh-args", text.Quote("-F", u.rig.SSHConfig(), "-p", u.link.port))
	}
	return append(args, flags...)
}

func (u *user) write(files map[string]string) { testenv.Write(u.t, u.dir, files) }

func (u *user) job(yaml string) { u.write(map[string]string{"sortie.yaml": yaml}) }

func (u *user) copyExample(name string) {
	testenv.Must(u.t, os.CopyFS(u.dir, os.DirFS("../../examples/"+name)))
}

// hostPath returns where this machine sees a path on the target.
func (u *user) hostPath(there string) string {
	if u.isOnKubernetes() {
		return filepath.Join(u.cluster.Volume(), strings.TrimPrefix(there, claimPath))
	}
	if u.rig == nil {
		return there
	}
	return u.rig.HostPath(there)
}

// stored counts the values below a folder of the target's root.
func (u *user) stored(folder string) int {
	if u.isInCloud() {
		return len(u.cloud.Objects(u.root + "/" + folder))
	}
	if u.kind == onS3 {
		return len(u.inS3(folder))
	}
	entries, _ := os.ReadDir(u.hostPath(u.root + "/" + folder))
	return len(entries)
}

func (u *user) isInCloud() bool { return slices.Contains(cloudKinds, u.kind) }

const ownBucket = "sortie-" + fakegoogle.Project + "-" + fakegoogle.Region

// machineRoles are those that docs/google-cloud.md asks for the machines' account.
var machineRoles = []string{"storage.objectAdmin", "compute.instanceAdmin.v1", "tpu.admin", "iam.serviceAccountUser"}

// withCloud gives the user a simulator of Google Cloud, set up as the docs say, and credentials for it.
func (u *user) withCloud() {
	u.cloud = fakegoogle.Start(u.t)
	u.cloud.Grant(fakegoogle.DefaultAccount, machineRoles...)
	for name, value := range fakegoogle.Credentials() {
		u.env = append(u.env, name+"="+value)
	}
}

func (u *user) leavesNothingBilled() {
	u.t.Helper()
	if !backoff.Until(context.Background(), 2*time.Minute, func() bool { return u.cloud.Exist() == nil }) {
		u.t.Fatalf("%v are still there", u.cloud.Exist())
	}
}

// admin runs a script as root on a node of the rig.
func (u *user) admin(node, script string) string {
	u.t.Helper()
	output, err := u.rig.Command(node, script).CombinedOutput()
	if err != nil {
		u.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// gate returns a shell command that waits until open is called.
func (u *user) gate(name string) (wait string, open func()) {
	file := u.there + "/" + name
	return "until [ -e " + file + " ]; do sleep 0.1; done", func() { testenv.Must(u.t, os.WriteFile(u.hostPath(file), nil, 0o644)) }
}

// rollCall returns two shell commands: one by which a process reports, and one that waits until this many have.
func (u *user) rollCall(processes int) (report, wait string) {
	file := u.there + "/present"
	return "touch " + file + ".$SORTIE_ROLE$SORTIE_INDEX", fmt.Sprintf("until [ $(ls %s.* | wc -l) = %d ]; do sleep 0.1; done", file, processes)
}

// A session is a sortie command that has been started.
type session struct {
	u              *user
	cmd            *exec.Cmd
	stdout, stderr buffer
	code           int
	exited         chan struct{}
}

type buffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.String()
}

func (u *user) command(args ...string) *session {
	isSlurmsClient := u.kind == "slurm" && !u.onLogin // To the client, a cluster is an ssh host.
	if isSlurmsClient || u.isInCloud() || u.isOnKubernetes() {
		return u.commandOf(quickBinary(), args...)
	}
	return u.commandOf(binary(), args...)
}

// look runs a command that only serves the test itself, and that it may repeat hundreds of times.
func (u *user) look(args ...string) *session {
	u.t.Helper()
	return u.commandOf(quickBinary(), args...).start().wait().exits(0)
}

func (u *user) commandOf(program string, args ...string) *session {
	env := append([]string{"SORTIE_HOME=" + u.home, "GORACE=atexit_sleep_ms=0 log_path=" + scratch + "/race"}, u.env...)
	s := &session{u: u, cmd: exec.Command(program, args...)}
	s.cmd.Dir, s.cmd.Env = u.dir, append(os.Environ(), env...)
	if u.onLogin {
		s.cmd = u.rig.Command("login", "cd "+u.there+"/project; exec setpriv --reuid alice --regid alice --clear-groups env HOME=/home/alice USER=alice "+
			text.Quote(append(append(env, "/opt/bin/"+filepath.Base(program)), args...)...))
	}
	s.cmd.Stdout, s.cmd.Stderr, s.cmd.WaitDelay = &s.stdout, &s.stderr, time.Second
	return s
}

func (s *session) start() *session {
	testenv.Must(s.u.t, s.cmd.Start())
	timer := time.AfterFunc(cmp.Or(s.u.patience, patience), func() { _ = s.cmd.Process.Kill() })
	s.u.t.Cleanup(func() {
		timer.Stop()
		_ = s.cmd.Process.Kill()
	})
	s.exited = make(chan struct{})
	go func() {
		_ = s.cmd.Wait()
		close(s.exited)
	}()
	return s
}

func (s *session) wait() *session {
	<-s.exited
	s.code = s.cmd.ProcessState.ExitCode()
	return s
}

func (s *session) out() string { return s.stdout.String() }

func (s *session) String() string {
	return fmt.Sprintf("%q exited with %d\n--- stdout\n%.4000s\n--- stderr\n%.4000s", s.cmd.Args[1:], s.code, s.out(), s.stderr.String())
}

func (s *session) exits(code int) *session {
	s.u.t.Helper()
	if s.code != code {
		s.u.t.Fatalf("want exit code %d, but %s", code, s)
	}
	return s
}

// says checks that stdout or stderr holds each of the texts.
func (s *session) says(texts ...string) {
	s.u.t.Helper()
	for _, want := range texts {
		if !strings.Contains(s.out()+s.stderr.String(), want) {
			s.u.t.Fatalf("want %q, but %s", want, s)
		}
	}
}

// prints checks the whole of stdout.
func (s *session) prints(want string) *session {
	s.u.t.Helper()
	if s.out() != want {
		s.u.t.Fatalf("want stdout %q, but %s", want, s)
	}
	return s
}

// awaits waits until the command has said something. Its two streams arrive apart, so await the one that is then read.
func (s *session) awaits(want string) *session {
	s.u.t.Helper()
	for !strings.Contains(s.out()+s.stderr.String(), want) {
		select {
		case <-s.exited:
			s.wait().says(want)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return s
}

func (u *user) start(args ...string) *session { return u.command(args...).start() }

func (u *user) try(args ...string) *session { return u.start(args...).wait() }

func (u *user) ok(args ...string) *session {
	u.t.Helper()
	return u.try(args...).exits(0)
}

func (u *user) submit(args ...string) (id string) {
	u.t.Helper()
	return strings.TrimSpace(u.ok(append([]string{"run", "-d"}, args...)...).out())
}

func decode[T any](s *session) (v T) {
	s.u.t.Helper()
	if err := json.Unmarshal([]byte(s.out()), &v); err != nil {
		s.u.t.Fatalf("%v: %s", err, s)
	}
	return v
}

func (u *user) status(ref ...string) run.View {
	u.t.Helper()
	return decode[run.View](u.look(append([]string{"status", "--json"}, ref...)...))
}

func (u *user) list(flags ...string) []run.Summary {
	u.t.Helper()
	return decode[[]run.Summary](u.look(append([]string{"ls", "--json"}, flags...)...))
}

// ended checks how the latest run ended, given as "state reason".
func (u *user) ended(want string) run.View {
	u.t.Helper()
	v := u.status()
	if got := fmt.Sprint(v.State, " ", v.Reason); got != want {
		u.t.Fatalf("want %s, but:\n%s\n%s", want, u.try("status").out(), u.runnerLog(v.ID))
	}
	return v
}

func (u *user) runnerLog(id string) string {
	log, _ := os.ReadFile(u.hostPath(u.root + "/" + run.Folder(id).RunnerLog()))
	return string(log)
}

// collected returns a file that came home from the latest run.
func (u *user) collected(name string) string {
	u.t.Helper()
	data, err := os.ReadFile(filepath.Join(u.dir, "sortie-runs", u.list()[0].ID, name))
	testenv.Must(u.t, err)
	return string(data)
}

func (u *user) eventually(what string, done func() bool) {
	u.t.Helper()
	waitBegan := time.Now()
	// A look often takes several commands, and the job needs the processor too. The longer the wait, the less a delay matters.
	gently := func() bool {
		lookBegan := time.Now()
		if done() {
			return true
		}
		longest := min(time.Second+time.Since(waitBegan)/10, 3*time.Second)
		time.Sleep(min(8*time.Since(lookBegan), longest))
		return false
	}
	if !backoff.Until(context.Background(), patience, gently) {
		u.t.Fatalf("gave up waiting until %s\n%s\n%s", what, u.try("status"), u.try("logs", "--tail", "20"))
	}
}

// awaitLog waits until the latest run has printed something n times.
func (u *user) awaitLog(want string, n int) {
	u.t.Helper()
	u.eventually(fmt.Sprintf("the log has %q", want), func() bool {
		if strings.Count(u.look("logs").out(), want) >= n {
			return true
		}
		if v := u.status(); v.State.Final() && strings.Count(u.look("logs").out(), want) < n {
			u.t.Fatalf("the run ended before it printed %q:\n%s%s", want, u.try("status").out(), u.runnerLog(v.ID))
		}
		return false
	})
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %#v, want %#v", what, got, want)
	}
}
