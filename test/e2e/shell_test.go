//go:build e2e && linux

package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func TestShellRunsBesideAProcess(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.job("roles:\n  learner: {primary: true, run: sleep 600}\n  actor: {procs_per_node: 2, setup: export MOOD=calm, run: 'echo $PWD >where; echo up; sleep 600'}\n")
		id := u.submit()
		u.awaitLog("up", 2)
		u.ok("shell", id, "--role", "actor", "--index", "1", "--", `test "$(cat where)" = "$PWD" && echo $SORTIE_ROLE $SORTIE_INDEX $MOOD`).prints("actor 1 calm\n")
		u.try("shell", "--", "sh", "-c", `printf %s "$1"; echo apart >&2; exit 7`, "-", "a b'$c").exits(7).prints("a b'$c").says("apart")
		u.try("shell", "--", "nonesuch").exits(127).says("nonesuch: command not found")
		piped := u.command("shell", "--", "cat")
		piped.cmd.Stdin = strings.NewReader(strings.Repeat("0123456789", 500_000))
		equal(t, "bytes that came back", len(piped.start().wait().exits(0).out()), 5_000_000)
		u.try("shell", "--role", "critic").exits(125).says("learner, actor")
		u.try("shell", "--role", "actor", "--index", "2").exits(125).says("no process actor/2")
		u.try("shell", "latest", "nvidia-smi").exits(125).says("`sortie shell latest -- nvidia-smi`")
		u.try("shell", "--gpus", "1").exits(125).says("--on")

		sign, err := os.Stat(u.hostPath(u.root + "/" + run.Folder(id).AttachEndpoint(1, 0)))
		testenv.Must(t, err)
		equal(t, "others' access to the key", sign.Mode()&0o077, 0)

		open := u.start("shell", "--", "echo in; sleep 600").awaits("in")
		u.ok("cancel")
		open.wait().exits(125).says("the connection to the node has closed")
		u.try("shell").exits(125).says("has ended")
		u.try("forward", id, "8081").exits(1).says("has ended")
	}, hostKinds...)
}

func TestShellAndForwardOnAQueuedRun(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm", "--sbatch-option=--hold")
	id := u.submit("--", "true")
	u.try("shell").exits(125).says("is still queued")
	u.try("forward", id, "8081").exits(1).says("is still queued")

	waiting := u.start("shell", "--on", "there").awaits("queued")
	testenv.Must(t, waiting.cmd.Process.Signal(os.Interrupt))
	waiting.wait().exits(130)
	u.try("wait").exits(130)
}

func TestGoogleTargetsNameTheirOwnWayIn(t *testing.T) {
	everywhere(t, func(_ *testing.T, u *user) {
		way := "gcloud compute ssh sortie-"
		if u.kind == "vertex" {
			u.addTarget("there", "--default", "--web-access")
			u.ok("check", "--", "true").says(`"enableWebAccess": true`)
			way = "Launch web terminal"
		}
		id := u.submit("--", "echo up; sleep 600")
		u.awaitLog("up", 1)
		u.try("shell").exits(125).says(way)
		u.try("forward", id, "8081").exits(1).says(way)
		u.try("shell", "--on", "there").exits(125).says("sortie run -d")
	}, cloudKinds...)
}

// A terminal is a window of a tmux of the test's own.
type terminal struct {
	u      *user
	socket string
}

func (u *user) openTerminal(args ...string) terminal {
	testenv.Program(u.t, "tmux")
	dir, err := os.MkdirTemp("", "tmux") // a socket's path must be short
	testenv.Must(u.t, err)
	term, sortie := terminal{u, dir + "/socket"}, u.command(args...).cmd
	start := exec.Command("tmux", "-f", os.DevNull, "-S", term.socket, "new-session", "-d", "-x", "150", "-y", "40",
		"sh", "-c", text.Quote(sortie.Args...)+`; echo "left with $?"; stty -a | grep -o ' icanon'; read -r _`)
	start.Dir, start.Env = sortie.Dir, sortie.Env
	testenv.Must(u.t, start.Run())
	u.t.Cleanup(func() {
		term.tmux("kill-server")
		_ = os.RemoveAll(dir)
	})
	return term
}

func (term terminal) tmux(args ...string) string {
	output, err := exec.Command("tmux", append([]string{"-S", term.socket}, args...)...).CombinedOutput()
	if err != nil {
		term.u.t.Fatalf("tmux: %v: %s", err, output)
	}
	return string(output)
}

func (term terminal) enter(line string) { term.tmux("send-keys", line, "Enter") }

func (term terminal) shows(want string) {
	term.u.t.Helper()
	term.u.eventually(fmt.Sprintf("the terminal shows %q", want), func() bool {
		screen := term.tmux("capture-pane", "-pJ", "-S", "-")
		if !strings.Contains(screen, want) && strings.Contains(screen, " icanon") {
			term.u.t.Fatalf("want %q, but sortie has ended:\n%s", want, screen)
		}
		return strings.Contains(screen, want)
	})
}

func TestInteractiveAllocationInATerminal(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.job("name: probe\nrun: ./absent.sh\nsetup: export MOOD=calm\n")
	u.write(map[string]string{"note": "from the project\n"})
	term := u.openTerminal("shell", "--on", "there", "--cpus", "2")
	term.shows("probe main/0$")
	term.enter(`cat note; echo "$MOOD on $SLURM_CPUS_ON_NODE"; stty size; echo kept >made`)
	term.shows("from the project\ncalm on 2\n40 150")

	term.tmux("resize-window", "-x", "120", "-y", "30")
	term.enter(`until [ "$(stty size)" = "30 120" ]; do sleep 0.1; done; echo re''sized`)
	term.shows("resized")

	term.enter(`sh -c 'echo as""leep; exec sleep 600'`)
	term.shows("asleep")
	term.tmux("send-keys", "C-c")
	term.shows("^C")
	term.enter("echo interrupted with $?; exit 3")
	term.shows("interrupted with 130")
	term.shows("left with 3\n icanon")

	id := u.ended("failed exited").NativeID
	equal(t, "the file", u.collected("work/made"), "kept\n")
	u.eventually("the allocation is released", func() bool { return u.admin("login", "squeue -h -j "+id) == "" })
}

func TestAllocationEndsWithAKilledClient(t *testing.T) {
	t.Parallel()
	u := newUser(t, "ssh")
	u.ok("shell", "--on", "there", "--", "echo", "once").prints("once\n")
	u.ended("succeeded exited")
	testenv.Must(t, u.start("shell", "--on", "there", "--", "echo inside; sleep 600").awaits("inside").cmd.Process.Kill())
	u.try("wait").exits(129)
}

// withScreen gives the user a display that asks for a cookie, and returns what lists its windows.
func (u *user) withScreen() (windows func() string) {
	authority := testenv.Dir(u.t, map[string]string{"auth": "\xff\xff\x00\x00\x00\x00\x00\x12MIT-MAGIC-COOKIE-1\x00\x10sixteen bytes ok"}) + "/auth"
	server := exec.Command(testenv.Program(u.t, "Xvfb"), "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-auth", authority)
	said, err := server.StdoutPipe()
	testenv.Must(u.t, err)
	testenv.Must(u.t, server.Start())
	u.t.Cleanup(func() { _, _ = server.Process.Signal(os.Interrupt), server.Wait() })
	number, err := bufio.NewReader(said).ReadString('\n')
	testenv.Must(u.t, err)
	env := []string{"DISPLAY=:" + strings.TrimSpace(number), "XAUTHORITY=" + authority}
	u.env = append(u.env, env...)
	return func() string {
		list := exec.Command(testenv.Program(u.t, "xwininfo"), "-name", "greeting")
		list.Env = env
		output, _ := list.Output()
		return string(output)
	}
}

func TestWindowFromAContainerShowsHere(t *testing.T) {
	t.Parallel()
	u := withEngine(t, "slurm")
	u.env = append(u.env, "DISPLAY=")
	u.try("shell", "--on", "there", "--x11").exits(125).says("no X server here")
	windows := u.withScreen()
	u.saveImage("image.tar", busybox(t, "windows", "amd64"))
	u.job("image: docker-archive:image.tar\nmounts: {/usr: '/usr:ro', /lib: '/lib:ro', /lib64: '/lib64:ro'}\n")
	xmessage := testenv.Program(t, "xmessage")
	s := u.start("shell", "--on", "there", "--x11", "--", "XAUTHORITY=/none "+xmessage+" stranger || echo refused in $IMAGE; "+xmessage+" -title greeting hello")
	s.awaits("refused in windows")
	u.eventually("the window is on the screen", func() bool { return strings.Contains(windows(), "IsViewable") })
}
