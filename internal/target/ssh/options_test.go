//go:build unix

package ssh

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/test/testenv"
)

func TestOptionsOverrideOnlyWhatWouldBreakAPipe(t *testing.T) {
	const always = "-T -x -o ClearAllForwardings=yes -o PermitLocalCommand=no"
	const (
		unset = "connecttimeout none\nserveraliveinterval 0\n"
		set   = "connecttimeout 5\nserveraliveinterval 60\nremotecommand tmux\n"
	)
	for resolved, want := range map[string]string{
		unset: " -o ConnectTimeout=30 -o ServerAliveInterval=15",
		set:   " -o RemoteCommand=none",
	} {
		args, _ := options(resolved, "", "")
		if got := strings.Join(args, " "); got != always+want {
			t.Errorf("%q gives %s", resolved, got)
		}
	}
}

func TestSharedConnections(t *testing.T) {
	scope := strings.Repeat("/long/home", 30)
	host := "user " + strings.Repeat("u", 60) + "\nhostname " + strings.Repeat("h", 200) + "\n"

	args, path := options(host, scope, socketDir("darwin"))
	_, otherPath := options(host+"port 2\n", scope, socketDir("darwin"))
	if path == "" || len(path)+17 > 103 || path == otherPath || args[len(args)-1] != "ControlPath="+path {
		t.Errorf("the socket is %q, and ssh gets %q", path, args)
	}

	args, path = options(host+"controlpath /own\n", scope, socketDir("linux"))
	if path != "/own" || strings.Contains(strings.Join(args, " "), "Control") {
		t.Errorf("the user's own socket gives %q and %q", path, args)
	}

	args, path = options(host, scope, socketDir("windows"))
	if path != "" || strings.Contains(strings.Join(args, " "), "Control") {
		t.Errorf("Windows gets %q and %q", path, args)
	}
}

func TestExtraChannelCannotLogIn(t *testing.T) {
	got := strings.Join(sharedOnly("/own/100%"), " ")
	if got != "-T -F /dev/null -S /own/100%% -o ProxyCommand=false" {
		t.Errorf("ssh gets %s", got)
	}
}

// With -G, ssh only prints its settings.
func TestDeadLinkIsNoticedSoonUnlessTheUserSaysOtherwise(t *testing.T) {
	program := testenv.Program(t, "ssh")
	for _, c := range []struct{ config, flag, want string }{
		{"", "-4", "15"},
		{"BatchMode yes", "-4", "15"},
		{"", "-oBatchMode=yes", "15"},
		{"BatchMode yes\nServerAliveInterval 300", "-4", "300"},
	} {
		config := testenv.Dir(t, map[string]string{"config": c.config}) + "/config"
		access := backend.Access{Host: "127.0.0.1", SSHArgs: []string{"-F", config, c.flag}}
		args, _ := Dialer{Config: backend.Config{Access: access}}.arguments(t.Context(), program)

		used, err := exec.Command(program, append(args, "-G", access.Host)...).Output()
		testenv.Must(t, err)
		if !strings.Contains(string(used), "serveraliveinterval "+c.want+"\n") {
			t.Errorf("%q with %s does not give %s s: ssh gets %q", c.config, c.flag, c.want, args)
		}
	}
}

func TestRemotePathsAreQuotedAndUseSlashes(t *testing.T) {
	for root, want := range map[string]string{
		"~/my work":       `root_bin="$HOME"/'my work/bin'`,
		"~":               `root_bin="$HOME"/bin`,
		"/a/b`id`":        "root_bin='/a/b`id`/bin'",
		"$SCRATCH/sortie": `root_bin='' kind=ssh root='$SCRATCH/sortie'`,
	} {
		script := Dialer{Config: configAt(root), Runner: unbuiltRunner{}}.script()
		if !strings.Contains(script, want) {
			t.Errorf("%s gives %.120q", root, script)
		}
	}
}

type unbuiltRunner struct{ Runner }

func (unbuiltRunner) Hash() string { return "abc" }
