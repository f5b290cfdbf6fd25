//go:build e2e && linux

package e2e

import (
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// page returns what a URL serves; "" if it cannot be had.
func page(url string) string {
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func (s *session) url() string {
	return regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(s.out() + s.stderr.String())
}

func TestViewerOnANodeOpensHereThroughARequeue(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.job(`resume: true
setup: echo "attempt $SORTIE_ATTEMPT" >index.html; head -c 8000000 /dev/zero >large
services:
  viewer: {run: busybox httpd -f -p 127.0.0.1:8081, port: 8081}
run: echo training; sleep 600
`)
	followed := u.start("run").awaits("viewer is at http://127.0.0.1:").awaits("training")
	equal(t, "the page", page(followed.url()), "attempt 1\n")

	forward := u.start("forward", "latest", "0:8081", "0:8099").awaits("http://")
	urls := strings.Fields(forward.out())
	equal(t, "bytes", len(page(urls[0]+"/large")), 8_000_000)
	equal(t, "a closed port's page", page(urls[1]), "")
	forward.awaits("nothing listens on port 8099")
	_, taken, _ := net.SplitHostPort(strings.TrimPrefix(urls[0], "http://"))
	u.try("forward", "latest", taken+":8081").exits(1).says("port "+taken+" of this machine is in use", "0:8081")
	u.try("forward", "latest", "http").exits(2).says("not a port")

	u.link.cut()
	u.eventually("the page is back", func() bool { return page(urls[0]) == "attempt 1\n" })

	u.admin("login", "scontrol requeue "+u.status().NativeID)
	u.awaitLog("training", 2)
	for _, url := range []string{urls[0], followed.url()} {
		u.eventually("the next attempt serves", func() bool { return page(url) == "attempt 2\n" })
	}
	u.ok("cancel")
	forward.wait().exits(0).says("cancelled")
}

func TestForwardOnThisMachineAndOverSSH(t *testing.T) {
	everywhere(t, func(_ *testing.T, u *user) {
		u.submit("--", "echo hello >index.html; port=${SORTIE_MAIN_ADDR##*:}; echo $port; busybox httpd -f -p 127.0.0.1:$port")
		u.awaitLog("\n", 1)
		forward := u.start("forward", "latest", strings.TrimSpace(u.ok("logs").out())).awaits("forwarding")
		u.eventually("the page is there", func() bool { return page(forward.url()) == "hello\n" })
	}, "local", "ssh")
}

func TestOneConnectServesEveryCommand(t *testing.T) {
	t.Parallel()
	u := newUserOf(t, ownRig(t), "slurm")
	u.admin("login", `echo alice:246810 | chpasswd -c SHA512
		printf '%s\n' 'auth required pam_unix.so' 'account required pam_permit.so' 'session required pam_permit.so' >/etc/pam.d/sshd`)
	u.configuresSSHD("UsePAM yes\nKbdInteractiveAuthentication yes\nAuthenticationMethods publickey,keyboard-interactive\n")
	phone := testenv.Dir(t, map[string]string{"answer": "#!/bin/sh\necho >>\"$0.log\"; echo 246810\n"}) + "/answer"
	testenv.Must(t, os.Chmod(phone, 0o755))
	answers := func() int {
		log, _ := os.ReadFile(phone + ".log")
		return len(log)
	}
	u.env = append(u.env, "SSH_ASKPASS="+phone, "SSH_ASKPASS_REQUIRE=force")
	u.addTarget("there", "--ssh-arg=-oBatchMode=no", "--ssh-arg=-oControlPath=none") // as on Windows, ssh shares nothing

	held := u.start("connect", "there").awaits("connected to there")
	equal(t, "answers", answers(), 1)
	u.try("connect", "there").exits(1).says("another `sortie connect`")
	u.ok("check", "--", "true")
	u.ok("run", "--", "echo made | tee file").prints("made\n")
	u.submit("--", "echo up; sleep 600")
	u.awaitLog("up", 1)
	u.ok("shell", "--", "echo", "inside").prints("inside\n")
	for _, command := range []string{"ls", "status", "logs", "cancel", "collect", "why", "rerun -- true", "gc"} {
		u.ok(strings.Fields(command)...)
	}
	equal(t, "answers", answers(), 1)

	u.link.cut()
	held.wait().exits(1).says("sortie connect there")
	u.ok("logs")
	equal(t, "answers with no connection held", answers(), 2)
	u.try("connect", "local").exits(1).says("not reached by ssh")
}
