//go:build linux

package fakegoogle

import (
	"bytes"
	_ "embed"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sortie/sortie/test/testenv"
)

//go:embed boot.sh
var bootScript string

var itoa = strconv.Itoa

// NeedsMachines ends a test that starts machines, unless they can run here.
func NeedsMachines(t testing.TB) {
	if os.Geteuid() != 0 {
		testenv.Lacks(t, "root, for the namespaces of the simulator's machines")
	}
	for _, program := range []string{"ip", "curl", "setpriv", "sudo"} {
		testenv.Program(t, program)
	}
}

// A network is a bridge in a namespace of its own, which one thread keeps.
type network struct {
	disks string

	mu     sync.Mutex
	thread int
	hosts  int
	work   chan func()
}

func ip(commands string) error {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(commands)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, output)
	}
	return nil
}

// inNewNetwork runs task on a thread that has its own network namespace, and that ends with it.
func inNewNetwork(task func(error)) {
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			task(unix.Unshare(unix.CLONE_NEWNET))
			return
		}
		// The main thread stands for the whole process in /proc, so it is held while another is found.
		defer runtime.UnlockOSThread()
		found := make(chan struct{})
		inNewNetwork(func(err error) {
			close(found)
			task(err)
		})
		<-found
	}()
}

// join plugs the caller's namespace into the bridge, and returns its address.
func (n *network) join() (address string, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	done := make(chan error)
	if n.work == nil {
		n.work = make(chan func())
		inNewNetwork(func(err error) {
			n.thread = unix.Gettid()
			if err == nil {
				err = ip("link add name bridge type bridge\nlink set bridge up")
			}
			done <- err
			for task := range n.work {
				task()
			}
		})
		if err := <-done; err != nil {
			return "", err
		}
	}
	n.hosts++
	address = fmt.Sprintf("10.78.%d.%d", n.hosts/250, 1+n.hosts%250)
	err = ip(fmt.Sprintf("link set lo up\nlink add name eth0 type veth peer name port%d netns %d\naddr add %s/16 dev eth0\nlink set eth0 up", n.hosts, n.thread, address))
	if err != nil {
		return "", err
	}
	n.work <- func() { done <- ip(fmt.Sprintf("link set port%d master bridge up", n.hosts)) }
	return address, <-done
}

func (n *network) close() {
	if n.work != nil {
		close(n.work)
	}
}

// A host is a replica's container, a VM, or one host of a TPU slice.
type host struct {
	name      string
	argv, env []string
	gpus      int
	// driver is where it has nvidia-smi.
	driver string
	// metadata answers for its metadata server, by path.
	metadata func(path string) (string, bool)
	fuse     bool
	account  string
	// isInternal is set if it has no external address.
	isInternal bool
	// bootImage is empty for a container. boot.sh says what else it can be.
	bootImage string

	process *os.Process
	output  bytes.Buffer
	code    int
	ended   chan struct{}
}

// boot starts a host. The simulator answers on the host's own loopback, at the port that it has outside.
func (c *Cloud) boot(h *host) *host {
	h.ended = make(chan struct{})
	if c.isInMemory {
		c.bootIdle(h)
		return h
	}

	started := make(chan struct{})
	inNewNetwork(func(err error) {
		defer close(h.ended)
		var cmd *exec.Cmd
		var stop func()
		if err == nil {
			cmd, stop, err = c.start(h)
		}
		close(started)
		if err != nil {
			c.t.Errorf("starting %s: %v", h.name, err)
			return
		}
		_ = cmd.Wait() // the state says it all
		h.code = cmd.ProcessState.ExitCode()
		stop()
	})
	<-started
	return h
}

func (c *Cloud) start(h *host) (cmd *exec.Cmd, stop func(), err error) {
	address, err := c.network.join()
	if err != nil {
		return nil, nil, err
	}
	listener, err := net.Listen("tcp", strings.TrimPrefix(c.URL, "http://"))
	if err != nil {
		return nil, nil, err
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path, isMetadata := strings.CutPrefix(r.URL.Path, "/computeMetadata/v1/")
		if !isMetadata {
			if c.isCutOff(h) {
				panic(http.ErrAbortHandler)
			}
			c.ServeHTTP(w, r)
			return
		}
		answer, found := h.metadata(path)
		if path == "instance/service-accounts/default/token" {
			answer, found = `{"access_token":"`+tokens[h.account]+`","expires_in":3599,"token_type":"Bearer"}`, true
		}
		if !found || r.Header.Get("Metadata-Flavor") != "Google" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write([]byte(answer)) // the caller may have gone
	})}
	go func() { _ = server.Serve(listener) }() // until it is closed

	disk, err := os.MkdirTemp(c.network.disks, h.name)
	if err != nil {
		return nil, nil, err
	}
	for name, content := range c.Objects("") {
		if path := filepath.Join(disk, "gcs", name); h.fuse && len(content) < 64<<20 && os.MkdirAll(filepath.Dir(path), 0o755) == nil {
			_ = os.WriteFile(path, content, 0o644) // as with the real mount, not every name can be a file's
		}
	}
	cmd = exec.Command("sh", append([]string{"-c", bootScript, "boot"}, h.argv...)...)
	cmd.Env = append([]string{
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "GCE_METADATA_HOST=" + listener.Addr().String(),
		"disk=" + disk, "shared=" + c.Shared, "name=" + h.name, "address=" + address, "gpus=" + itoa(h.gpus), "driver=" + h.driver,
		"image=" + h.bootImage,
	}, h.env...)
	cmd.Stdout, cmd.Stderr = &h.output, &h.output
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC, Pdeathsig: syscall.SIGKILL, Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, nil, err
	}
	h.process = cmd.Process
	return cmd, func() {
		_, _ = server.Close(), os.RemoveAll(disk) // what stays goes with the test's folder
	}, nil
}

func (c *Cloud) isCutOff(h *host) (is bool) {
	c.locked(func() { is = c.NoRoute || h.isInternal && !c.PrivateAccess })
	return is
}

// Grace is how long a machine has between its notice and its end.
const Grace = 30 * time.Second

// halt gives hosts notice, unless grace is 0, and returns once they have ended.
func (c *Cloud) halt(grace time.Duration, hosts ...*host) {
	if c.isInMemory {
		c.haltIdle(grace, hosts)
		return
	}

	deadline := time.Now().Add(grace)
	for _, h := range hosts {
		if h.process != nil && grace > 0 {
			_ = h.process.Signal(syscall.SIGTERM) // it may have ended
		}
	}
	for _, h := range hosts {
		select {
		case <-h.ended:
		case <-c.closing:
		case <-time.After(time.Until(deadline)):
		}
		if h.process != nil {
			_ = h.process.Kill()
		}
		<-h.ended
	}
}
