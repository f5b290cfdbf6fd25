//go:build unix

package attach

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/sortie/sortie/test/testenv"
)

var (
	usersKey = Endpoint{Key: "the user's"}.signer(clientEnd)
	otherKey = Endpoint{Key: "another's"}.signer(clientEnd)
)

// standardServer starts a server that lets usersKey in, and runs each session's line in dir.
func standardServer(t *testing.T, dir string) Endpoint {
	return serve(t.Context(), t, Server{
		Command:      func(s Session) (*exec.Cmd, error) { return exec.Command("sh", "-c", string(s.Line)), nil },
		OnSession:    func(Session) func(int) { return func(int) {} },
		IsAuthorized: func(name string) bool { return name == KeyName(usersKey.PublicKey()) },
		WorkDir:      dir,
		Hosts:        []string{"127.0.0.1"},
	})
}

func logIn(t *testing.T, endpoint Endpoint, key ssh.Signer) (*ssh.Client, error) {
	config := &ssh.ClientConfig{
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(key)},
		HostKeyCallback: ssh.FixedHostKey(endpoint.HostKey()),
	}
	conn, channels, requests, err := ssh.NewClientConn(dial(t, endpoint.Addresses[0]), "", config)
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(conn, channels, requests), nil
}

func standardClient(t *testing.T, dir string) *ssh.Client {
	client, err := logIn(t, standardServer(t, dir), usersKey)
	testenv.Must(t, err)
	return client
}

func TestKeyThatIsNotAuthorizedIsRefused(t *testing.T) {
	if _, err := logIn(t, standardServer(t, ""), otherKey); err == nil {
		t.Error("it came in")
	}
}

func TestStandardSessionRunsALine(t *testing.T) {
	session, err := standardClient(t, "").NewSession()
	testenv.Must(t, err)
	if err := session.Setenv("LD_PRELOAD", "x"); err == nil {
		t.Error("the client has set a variable")
	}
	var stderr strings.Builder
	session.Stdin = strings.NewReader("in")
	session.Stderr = &stderr

	stdout, err := session.Output("tr a-z A-Z; echo warning >&2; exit 3")
	exit, hasExited := errors.AsType[*ssh.ExitError](err)
	if !hasExited || exit.ExitStatus() != 3 || string(stdout) != "IN" || stderr.String() != "warning\n" {
		t.Errorf("it ends with %v, and prints %q and %q", err, stdout, stderr.String())
	}
}

func TestStandardTerminalFollowsItsSize(t *testing.T) {
	session, err := standardClient(t, "").NewSession()
	testenv.Must(t, err)
	testenv.Must(t, session.RequestPty("vt100", 24, 80, nil))
	stdout, err := session.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, session.Start(`echo $TERM $(stty size); while [ "$(stty size)" = "24 80" ]; do :; done; stty size`))
	live := liveSession{stdout: bufio.NewReader(stdout)}

	if line := live.readLine(t); line != "vt100 24 80" {
		t.Fatalf("at first it prints %q", line)
	}
	testenv.Must(t, session.WindowChange(50, 132))
	if line := live.readLine(t); line != "50 132" {
		t.Errorf("after the resize it prints %q", line)
	}
	testenv.Must(t, session.Wait())
}

func TestSFTPStartsInTheWorkingFolder(t *testing.T) {
	dir := t.TempDir()
	files, err := sftp.NewClient(standardClient(t, dir))
	testenv.Must(t, err)
	file, err := files.Create("note")
	testenv.Must(t, err)
	_, err = io.WriteString(file, "kept")
	testenv.Must(t, errors.Join(err, file.Close()))

	if got, err := os.ReadFile(filepath.Join(dir, "note")); string(got) != "kept" {
		t.Errorf("the file holds %q, %v", got, err)
	}
}

func TestStandardForwardsReachAPortAndASocket(t *testing.T) {
	dir, err := os.MkdirTemp("", "attach") // A socket's path must be short.
	testenv.Must(t, err)
	defer os.RemoveAll(dir)
	socket, err := net.Listen("unix", dir+"/socket")
	testenv.Must(t, err)
	defer socket.Close()
	port := listen(t)
	client := standardClient(t, "")

	for address, service := range map[string]net.Listener{
		"localhost:" + strconv.Itoa(portOf(port)): port,
		dir + "/socket": socket,
	} {
		near, err := client.Dial(service.Addr().Network(), address)
		testenv.Must(t, err)
		far, err := service.Accept()
		testenv.Must(t, err)
		_, err = io.WriteString(far, "hello")
		testenv.Must(t, errors.Join(err, far.Close()))
		if got, err := io.ReadAll(near); string(got) != "hello" {
			t.Errorf("%s says %q, %v", address, got, err)
		}
	}
}
