//go:build e2e && linux

package e2e

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/test/testenv"
)

// program is command for another program on the user's laptop. It has none of sortie's variables, as in an editor.
func (u *user) program(name string, args ...string) *session {
	s := &session{u: u, cmd: exec.Command(testenv.Program(u.t, name), args...)}
	s.cmd.Dir = u.dir
	s.cmd.Stdout = &s.stdout
	s.cmd.Stderr = &s.stderr
	s.cmd.WaitDelay = time.Second
	return s
}

func (s *session) withInput(input string) *session {
	s.cmd.Stdin = strings.NewReader(input)
	return s
}

func (s *session) run() *session { return s.start().wait() }

func TestOpenSSHReachesIntoAContainer(t *testing.T) {
	t.Parallel()
	u := withEngine(t, "slurm")
	// Apptainer would put the rig's nvidia-smi into /usr, which this job mounts.
	u.addTarget("there", "--module", "apptainer", "--env", "CUDA_VISIBLE_DEVICES=")
	u.saveImage("image.tar", busybox(t, "inside", runtime.GOARCH))
	// The host's programs stand in for those of a real image: rsync, and Python for a server.
	u.job("image: docker-archive:image.tar\nmounts: {/usr: '/usr:ro', /lib: '/lib:ro', /lib64: '/lib64:ro'}\n" +
		"envs: {PATH: '/bin:/usr/bin'}\n")
	u.write(map[string]string{"train.py": "as sent\n"})
	hold := u.hold()
	u.ok("run", "--in", "dev", "--", "echo $IMAGE").prints("inside\n")

	laptop := testenv.Dir(t, map[string]string{"plots/a": "a plot\n", "note": "a note\n"})
	entry := u.ok("ssh-config", "dev").out()
	config := filepath.Join(laptop, "config")
	testenv.Must(t, os.WriteFile(config, []byte(entry), 0o600))
	ssh := func(args ...string) *session {
		return u.program("ssh", append([]string{"-F", config, "-o", "BatchMode=yes"}, args...)...)
	}

	node := u.status(hold).Roles[0].Hosts[0]
	ssh("sortie-dev", "echo $IMAGE $(hostname); cat train.py; echo edited >train.py; exit 7").run().
		exits(7).prints("inside " + node + "\nas sent\n")
	// An editor sends a script to a shell with no terminal, and a person wants one.
	ssh("-T", "sortie-dev").withInput("echo $SORTIE_RUN_ID\n").run().exits(0).prints(hold + "\n")
	ssh("-tt", "sortie-dev", "test -t 0").run().exits(0)

	u.program("sftp", "-F", config, "-b", "-", "sortie-dev").withInput("put " + laptop + "/note\n").run().exits(0)
	u.program("rsync", "-a", "-e", "ssh -F "+config, laptop+"/plots", "sortie-dev:").run().exits(0)
	u.program("scp", "-F", config, "sortie-dev:plots/a", laptop+"/back").run().exits(0)
	equal(t, "the file that came back", readFile(t, laptop+"/back"), "a plot\n")

	const serve = `python3 -c 'import socket; s = socket.create_server(("127.0.0.1", 0))
print("port", s.getsockname()[1], "is open"); s.accept()[0].sendall(b"from the node")'`
	server := ssh("sortie-dev", serve).start().awaits("is open")
	socket := shortDir(t) + "/forward"
	ssh("-L", socket+":localhost:"+strings.Fields(server.out())[1], "sortie-dev", "echo ready; sleep 600").
		start().awaits("ready")
	conn, err := net.Dial("unix", socket)
	testenv.Must(t, err)
	defer conn.Close()
	answer, err := io.ReadAll(conn)
	testenv.Must(t, err)
	equal(t, "what came through -L", string(answer), "from the node")

	// The options of the command line beat those of the entry.
	u.program("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", laptop+"/wrong").run().exits(0)
	testenv.Write(t, laptop, map[string]string{"known": "* " + readFile(t, laptop+"/wrong.pub")})
	ssh("-o", "UserKnownHostsFile="+laptop+"/known", "sortie-dev", "true").run().
		exits(255).says("Host key verification failed")
	withWrongKey := regexp.MustCompile(`IdentityFile .*`).ReplaceAllString(entry, "IdentityFile "+laptop+"/wrong")
	testenv.Must(t, os.WriteFile(config, []byte(withWrongKey), 0o600))
	ssh("sortie-dev", "true").run().exits(255).says("Permission denied")

	u.ok("cancel", "dev")
	ssh("sortie-dev", "true").run().exits(255).says("has ended")
	work := filepath.Join(strings.TrimSpace(u.ok("collect", "dev", "--to", laptop+"/run").out()), "work")
	kept := readFile(t, work+"/train.py") + readFile(t, work+"/note") + readFile(t, work+"/plots/a")
	equal(t, "the run's files", kept, "edited\na note\na plot\n")
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(data)
}

// shortDir returns a folder whose path is short enough for a socket's.
func shortDir(t testing.TB) string {
	dir, err := os.MkdirTemp("", "socket")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
