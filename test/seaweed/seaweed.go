// Package seaweed starts SeaweedFS, a real server of S3's protocol, on the loopback address.
package seaweed

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/test/testenv"
)

// The keys of its one user, who may do anything.
const (
	KeyID  = "tests"
	Secret = "only-for-the-tests"
)

const (
	loopback = "127.0.0.1"
	region   = "us-east-1"
	users    = `{"identities": [{"name": "tests", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": "` + KeyID + `", "secretKey": "` + Secret + `"}]}]}`
)

// A Server is one that is running.
type Server struct {
	// URL is its endpoint, and Port the port in that.
	URL  string
	Port int

	process *exec.Cmd
}

// Start starts a server that lasts as long as the test.
func Start(t testing.TB) *Server {
	t.Helper()
	testenv.Tools(t, "seaweedfs")
	s, err := Launch(t.TempDir())
	testenv.Must(t, err)
	t.Cleanup(s.Stop)
	return s
}

// Launch starts a server that keeps its data and its log in dir, and returns once it can store an object.
func Launch(dir string) (*Server, error) {
	flags := []string{
		"master.port", "master.port.grpc", "volume.port", "volume.port.grpc",
		"filer.port", "filer.port.grpc", "s3.port.grpc", "s3.port",
	}
	ports, err := freePorts(len(flags))
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, "users.json"), []byte(users), 0o600); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	args := []string{
		"-logtostderr", "server", "-dir=.", "-ip=" + loopback, "-ip.bind=" + loopback, "-master.telemetry=false",
		"-master.raftHashicorp", "-master.electionTimeout=1s", "-master.volumeSizeLimitMB=4096",
		"-volume.max=200", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock",
		"-s3", "-s3.ip.bind=" + loopback, "-s3.port.iceberg=0", "-s3.config=users.json", "-s3.localSocket=s3.sock",
	}
	for i, flag := range flags {
		args = append(args, fmt.Sprintf("-%s=%d", flag, ports[i]))
	}
	s := &Server{Port: ports[len(ports)-1], process: exec.Command(filepath.Join(testenv.Prefix, "seaweedfs/bin/weed"), args...)}
	s.URL = "http://" + net.JoinHostPort(loopback, strconv.Itoa(s.Port))
	s.process.Dir = dir
	s.process.Env = []string{"HOME=" + dir, "TMPDIR=" + dir}
	s.process.Stdout = log
	s.process.Stderr = log
	if err := s.process.Start(); err != nil {
		return nil, err
	}

	isReady := backoff.Until(context.Background(), 2*time.Minute, func() bool {
		err = s.MakeBucket("ready")
		if err == nil {
			err = s.Put("ready/object", "content")
		}
		return err == nil
	})
	if !isReady {
		s.Stop()
		said, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("SeaweedFS has not come up: %w\n%s", err, said)
	}
	return s, nil
}

// freePorts returns some that nothing listens on.
func freePorts(count int) ([]int, error) {
	var ports []int
	for range count {
		listener, err := net.Listen("tcp", loopback+":0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}

// Stop ends the server.
func (s *Server) Stop() {
	_ = s.process.Process.Kill() // It may have ended by itself.
	_ = s.process.Wait()
}

// Env returns the variables that lead to the server, and to nothing of the user's own.
func (s *Server) Env() map[string]string {
	return map[string]string{
		"AWS_ENDPOINT_URL":            s.URL,
		"AWS_REGION":                  region,
		"AWS_ACCESS_KEY_ID":           KeyID,
		"AWS_SECRET_ACCESS_KEY":       Secret,
		"AWS_CONFIG_FILE":             os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_EC2_METADATA_DISABLED":   "true",
	}
}

// MakeBucket makes one, unless it exists.
func (s *Server) MakeBucket(name string) error { return s.Put(name, "") }

// Put writes an object, whose path starts with its bucket's name and needs no escaping.
func (s *Server) Put(path, content string) error {
	request, err := http.NewRequest(http.MethodPut, s.URL+"/"+path, strings.NewReader(content))
	if err != nil {
		return err
	}
	const unsigned = "UNSIGNED-PAYLOAD"
	request.Header.Set("X-Amz-Content-Sha256", unsigned)
	keys := aws.Credentials{AccessKeyID: KeyID, SecretAccessKey: Secret}
	if err := v4.NewSigner().SignHTTP(context.Background(), keys, request, unsigned, "s3", region, time.Now()); err != nil {
		return err
	}

	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusConflict {
		return fmt.Errorf("PUT /%s: %s", path, response.Status)
	}
	return nil
}
