//go:build unix

package ssh

import (
	"context"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

func TestStoreConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store {
		root, served := t.TempDir(), make(chan struct{})
		client := NewClient("test", func(context.Context) (net.Conn, error) {
			near, far := net.Pipe()
			go func() {
				defer close(served)
				Serve(far, far, func() (*target.Site, error) {
					return target.Open(backend.Config{Target: plan.Target{Kind: "ssh"}, Access: backend.Access{Root: root}})
				})
			}()
			return bondTo(near, nil), nil
		})
		t.Cleanup(func() {
			_ = client.Close()
			<-served
		})
		return client.Store()
	})
}

func TestSharedConnections(t *testing.T) {
	controlPath := func(resolved, goos string) string {
		args, _ := options(resolved, strings.Repeat("/long/home", 30), socketDir(goos))
		if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "ControlPath=") }); i >= 0 {
			return strings.TrimPrefix(args[i], "ControlPath=")
		}
		return ""
	}
	host := "user " + strings.Repeat("u", 60) + "\nhostname " + strings.Repeat("h", 200) + "\n"
	if path := controlPath(host, "darwin"); path == "" || len(path)+17 > 103 || path == controlPath(host+"port 2\n", "darwin") {
		t.Errorf("the socket is %q", path)
	}
	if path := controlPath(host+"controlpath /own\n", "linux"); path != "" {
		t.Errorf("the user's own socket is replaced by %q", path)
	}
	if args, _ := options(host, "", socketDir("windows")); strings.Contains(strings.Join(args, " "), "Control") {
		t.Errorf("Windows gets %q", args)
	}
}

func TestDeadLinkIsNoticedSoonUnlessTheUserSaysOtherwise(t *testing.T) {
	program := testenv.Program(t, "ssh")
	for _, c := range []struct{ config, flag, want string }{
		{"", "-4", "15"},
		{"BatchMode yes", "-4", "15"},
		{"", "-oBatchMode=yes", "15"},
		{"BatchMode yes\nServerAliveInterval 300", "-4", "300"},
	} {
		config := testenv.Dir(t, map[string]string{"config": c.config}) + "/config"
		s := SSH{Config: backend.Config{Access: backend.Access{Host: "127.0.0.1", SSHArgs: []string{"-F", config, c.flag}}}}
		args, _ := s.arguments(t.Context(), program)
		used, err := exec.Command(program, append(args, "-G", s.Config.Host)...).Output()
		testenv.Must(t, err)
		if !strings.Contains(string(used), "serveraliveinterval "+c.want+"\n") {
			t.Errorf("%q with %s does not give %s s: ssh gets %q", c.config, c.flag, c.want, args)
		}
	}
}

type fixedRunner struct{ Runner }

func (fixedRunner) Hash() string { return "abc" }

func TestRemotePathsAreQuotedAndUseSlashes(t *testing.T) {
	for root, want := range map[string]string{
		"~/my work":       `root_bin="$HOME"/'my work/bin'`,
		"~":               `root_bin="$HOME"/bin`,
		"/a/b`id`":        "root_bin='/a/b`id`/bin'",
		"$SCRATCH/sortie": `root_bin='' kind=ssh root='$SCRATCH/sortie'`,
	} {
		ssh := SSH{Config: backend.Config{Target: plan.Target{Kind: "ssh"}, Access: backend.Access{Root: root}}, Runner: fixedRunner{}}
		if script := ssh.script(); !strings.Contains(script, want) {
			t.Errorf("%s gives %.120q", root, script)
		}
	}
}
