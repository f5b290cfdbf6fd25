package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

// TestMain lets the test's program stand in for the runner that the bootstrap script starts.
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "runner" && os.Args[2] == "serve" {
		serveAsRunner()
		return
	}
	os.Exit(m.Run())
}

// serveAsRunner serves a store in the home folder, and notes there the variables that a job would start from.
func serveAsRunner() {
	if trace.IsWanted() {
		trace.Enable(os.Stderr, "side", "runner")
	}
	home := os.Getenv("HOME")
	Serve(os.Stdin, os.Stdout, func() (*target.Site, error) {
		if err := shell.Dump(filepath.Join(home, "job-env")); err != nil {
			return nil, err
		}
		return target.Open(configAt(filepath.Join(home, "root")))
	})
}

// A fakeHost is a folder that a fake ssh logs in to. It is also the Runner, which starts the test's program.
type fakeHost struct {
	home     string
	buildErr error
	builds   int
}

func (*fakeHost) Hash() string { return "abc" }

func (h *fakeHost) Binary(context.Context, string) ([]byte, error) {
	h.builds++
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "#!/bin/sh\n[ $2 = probe ] || exec %s \"$@\"\n", text.Quote(self)), h.buildErr
}

// newFakeHost puts an ssh on the PATH that runs a login script, and then the remote shell.
func newFakeHost(t *testing.T, login string) *fakeHost {
	h := &fakeHost{home: testenv.Dir(t, nil)}
	script := fmt.Sprintf(`#!/bin/sh
case " $* " in *" -G "*) exit ;; esac
export HOME=%[1]s TMPDIR=%[1]s/tmp
unset SORTIE_DEBUG
cd
echo "$*" >>logins
%s
exec sh
`, text.Quote(h.home), login)

	bin := testenv.Dir(t, map[string]string{"ssh": script})
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	return h
}

func (h *fakeHost) ssh() Dialer { return Dialer{Config: configAt("~/root"), Runner: h, Scope: h.home} }

// logins returns the arguments of each.
func (h *fakeHost) logins() []string {
	data, _ := os.ReadFile(filepath.Join(h.home, "logins"))
	return strings.Split(strings.TrimSpace(string(data)), "\n")
}

// roundTrip connects, stores a value, reads it back and hangs up.
func roundTrip(t *testing.T, s Dialer) {
	t.Helper()
	client := NewClient(s.Config.Host, s.Dial)
	defer client.Close()

	const value = "hunter2"
	testenv.Must(t, client.Store().Put(t.Context(), "key", io.NewSectionReader(strings.NewReader(value), 0, 7)))
	if data, err := store.Read(t.Context(), client.Store(), "key"); string(data) != value {
		t.Errorf("it reads %q, %v", data, err)
	}
}

const noisyLogin = `echo Welcome; printf "no newline"; printf "quota: 97%%" >&2`

func TestRunnerIsDeliveredOnceAndAgainIfDamaged(t *testing.T) {
	h := newFakeHost(t, noisyLogin)
	roundTrip(t, h.ssh())
	roundTrip(t, h.ssh())
	if h.builds != 1 {
		t.Errorf("two logins took %d deliveries", h.builds)
	}

	testenv.Write(t, h.home, map[string]string{"root/bin/runner-abc-" + runtime.GOARCH: "#!/bin/sh\nexit 1"})
	roundTrip(t, h.ssh())
	if h.builds != 2 {
		t.Errorf("a damaged runner leaves %d deliveries", h.builds)
	}
}

func TestUnattendedLoginCannotPrompt(t *testing.T) {
	h := newFakeHost(t, "exit 255")
	s := h.ssh()
	s.Unattended = true
	s.Config.SSHArgs = []string{"-p", "2222"}
	if _, err := s.Dial(t.Context()); err == nil {
		t.Fatal("it logs in")
	}

	args := h.logins()[0]
	if !strings.HasPrefix(args, "-p 2222 -T ") || !strings.HasSuffix(args, " -o BatchMode=yes -- box sh") {
		t.Errorf("ssh gets %s", args)
	}
}

func TestFailedLoginIsExplained(t *testing.T) {
	fail := func(message string) string { return "echo " + text.Quote(message) + " >&2; exit 255" }
	for _, c := range []struct{ login, id, message string }{
		{
			fail("Host key verification failed."),
			problem.HostKey,
			"ssh does not trust the key of box: Host key verification failed.",
		},
		{
			fail("Permission denied (publickey)."),
			problem.LoginRefused,
			"box refused the login: Permission denied (publickey).",
		},
		{
			`printf "No route to host" >&2; exit 255`,
			problem.HostUnreachable,
			"cannot reach box: No route to host",
		},
		{
			"echo Your account has expired; exit",
			problem.HostUnreachable,
			"cannot reach box: Your account has expired; the connection closed",
		},
		{
			// Behind a jump host, another try might cost a prompt.
			fail("kex_exchange_identification: Connection closed by UNKNOWN"),
			problem.HostUnreachable,
			"cannot reach box: kex_exchange_identification: Connection closed by UNKNOWN",
		},
		{
			`mkdir bin; printf '#!/bin/sh\necho Plan9' >bin/uname; chmod +x bin/uname; PATH=$HOME/bin:$PATH`,
			problem.BadTarget,
			"box is Plan9/Plan9, and sortie's runner needs Linux on x86-64 or ARM64",
		},
		{
			"touch root .cache tmp", // No folder can be made below these.
			problem.PermissionDenied,
			"cannot install sortie's runner on box: mkdir",
		},
	} {
		t.Run(c.id, func(t *testing.T) {
			h := newFakeHost(t, c.login)
			_, err := h.ssh().Dial(t.Context())
			if !problem.Has(err, c.id) || !strings.HasPrefix(err.Error(), c.message) {
				t.Errorf("the error is %#v", err)
			}
			if logins := len(h.logins()); logins != 1 {
				t.Errorf("it took %d logins", logins)
			}
		})
	}
}

func TestRunnerThatCannotBeBuiltIsTheError(t *testing.T) {
	h := newFakeHost(t, noisyLogin)
	h.buildErr = problem.Errorf(problem.RunnerBuildFailed, "there is no Go")
	if _, err := h.ssh().Dial(t.Context()); !problem.Has(err, problem.RunnerBuildFailed) {
		t.Errorf("the error is %v", err)
	}
}

func TestMissingSSHIsExplained(t *testing.T) {
	h := newFakeHost(t, "")
	t.Setenv("PATH", h.home)
	if _, err := h.ssh().Dial(t.Context()); !problem.Has(err, problem.CommandNotFound) {
		t.Errorf("the error is %v", err)
	}
}

func TestBusyServerIsTriedAgain(t *testing.T) {
	h := newFakeHost(t, `if mkdir tried 2>/dev/null; then echo "kex_exchange_identification: reset" >&2; exit 255; fi`)
	roundTrip(t, h.ssh())
	if logins := len(h.logins()); logins != 2 {
		t.Errorf("it took %d logins", logins)
	}
}

func TestInterruptEndsALoginThatHangs(t *testing.T) {
	h := newFakeHost(t, "exec sleep 600")
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	if _, err := h.ssh().Dial(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
}

// hold starts to hold a connection, and returns once it is shared. The channel gets Hold's error.
func hold(ctx context.Context, t *testing.T, s Dialer) <-chan error {
	ready := make(chan struct{})
	ended := make(chan error, 1)
	go func() { ended <- s.Hold(ctx, func() { close(ready) }) }()
	select {
	case <-ready:
	case err := <-ended:
		t.Fatal(err)
	}
	return ended
}

func TestHeldConnectionSparesOthersALogin(t *testing.T) {
	h := newFakeHost(t, "")
	ctx, stop := context.WithCancel(t.Context())
	ended := hold(ctx, t, h.ssh())

	roundTrip(t, h.ssh())
	roundTrip(t, h.ssh())
	if err := h.ssh().Hold(ctx, nil); !problem.Has(err, problem.AlreadyConnected) {
		t.Errorf("a second holder gets %v", err)
	}
	if logins := len(h.logins()); logins != 1 {
		t.Errorf("it took %d logins", logins)
	}

	stop()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("it ends with %v", err)
	}
}

func TestHoldEndsWithItsConnection(t *testing.T) {
	h := newFakeHost(t, "echo $$ >pid")
	ended := hold(t.Context(), t, h.ssh())

	// The fake ssh has become the runner, under the same id.
	data, err := os.ReadFile(filepath.Join(h.home, "pid"))
	testenv.Must(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(data)))
	testenv.Must(t, err)
	testenv.Must(t, syscall.Kill(pid, syscall.SIGKILL))

	if err := <-ended; !problem.Has(err, problem.ConnectionLost) {
		t.Errorf("it ends with %v", err)
	}
}

// A debugLog collects what --debug prints.
type debugLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func enableDebug(t *testing.T) *debugLog {
	log := &debugLog{}
	trace.Enable(log)
	t.Cleanup(trace.Disable)
	return log
}

func (l *debugLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

// check fails unless each pattern matches just one line, and the secret is in none.
func (l *debugLog) check(t *testing.T, patterns ...string) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	log := l.text.String()
	for _, pattern := range patterns {
		if matches := regexp.MustCompile(pattern).FindAllString(log, -1); len(matches) != 1 {
			t.Errorf("%s matches %d lines of\n%s", pattern, len(matches), log)
		}
	}
	if strings.Contains(log, "hunter2") {
		t.Errorf("a secret is in\n%s", log)
	}
}

func TestDebugLogsBothSidesAndNoSecret(t *testing.T) {
	log := enableDebug(t)
	h := newFakeHost(t, `export TOKEN=hunter2; echo $TOKEN; printf $TOKEN >&2`)
	s := h.ssh()
	s.Config.SSHArgs = []string{"-o", "SetEnv=TOKEN=hunter2"}
	roundTrip(t, s)

	log.check(t,
		`msg=ssh call="ssh -G" host=box took=\S+\n`,
		`msg=ssh call=send-runner host=box arch=\w+ bytes=\d+ took=\S+\n`,
		`msg=ssh call=ssh host=box took=\S+\n`,
		`msg=ssh call=/store/put host=box took=\S+\n`,
		`msg=ssh call=/store/get host=box took=\S+\n`,
		`(?i)msg=store host=box side=runner call=put .*key=key .*took=\S+\n`,
		`(?i)msg=store host=box side=runner call=get .*key=key .*took=\S+\n`,
	)

	env, err := shell.Load(filepath.Join(h.home, "job-env"))
	testenv.Must(t, err)
	if debug := env.Only("SORTIE_DEBUG", "sortie_debug"); len(debug) > 0 || env["TOKEN"] != "hunter2" {
		t.Errorf("a job would have %v, and the token %q", debug, env["TOKEN"])
	}
}

func TestDebugLinesStayOutOfErrorsAndErrorsOutOfThem(t *testing.T) {
	log := enableDebug(t)
	h := newFakeHost(t, `
echo "hunter2 has expired" >&2
for call in one two three; do echo "time=1 level=DEBUG msg=scheduler side=runner call=$call" >&2; done
exit 255`)

	_, err := h.ssh().Dial(t.Context())
	if err == nil || err.Error() != "cannot reach box: hunter2 has expired" {
		t.Errorf("the error is %v", err)
	}
	log.check(t,
		`msg=scheduler host=box side=runner call=three\n`,
		`msg=ssh call=ssh host=box took=\S+ error=host-unreachable\n`,
	)
}

func TestDebugGivesOnlyTheIDOfAFarError(t *testing.T) {
	log := enableDebug(t)
	client, host := newPipeClient(t, configAt(""))
	host.open = func() (*target.Site, error) { return nil, problem.Errorf(problem.SetupFailed, "it printed hunter2") }
	if err := client.Cancel(t.Context(), unknownRun); err == nil {
		t.Fatal("the call succeeds")
	}
	log.check(t, `msg=ssh call=/cancel host=box took=\S+ error=setup-failed\n`)
}
