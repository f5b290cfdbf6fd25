//go:build e2e && linux

package e2e

import (
	"io"
	"net"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/fakes3"
	"github.com/sortie/sortie/test/testenv"
)

// serveOnLogin lets the rig's login node, and no compute node, reach a port of this machine's loopback address.
// It returns the port there.
func (u *user) serveOnLogin(port int) string {
	tunnel := exec.Command("ssh", "-F", u.rig.SSHConfig(), "-o", "LogLevel=INFO", "-o", "ControlPath=none",
		"-N", "-R", "0:127.0.0.1:"+strconv.Itoa(port), "login")
	var said buffer
	tunnel.Stdout = io.Discard
	tunnel.Stderr = &said
	testenv.Must(u.t, tunnel.Start())
	u.t.Cleanup(func() {
		_ = tunnel.Process.Kill()
		_ = tunnel.Wait()
	})

	const announcement = "Allocated port "
	u.eventually("ssh has a port on the login node", func() bool { return strings.Contains(said.String(), " for remote forward") })
	_, rest, _ := strings.Cut(said.String(), announcement)
	return strings.Fields(rest)[0]
}

func TestInputsInS3(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		bucket := fakes3.New()
		bucket.Set("set/a/b.txt", "nested\n")
		bucket.Set("one.csv", "single\n")
		server := httptest.NewServer(bucket)
		t.Cleanup(server.Close)
		endpoint := server.URL
		if u.rig != nil {
			endpoint = "http://127.0.0.1:" + u.serveOnLogin(server.Listener.Addr().(*net.TCPAddr).Port)
		}

		job := `
inputs: {set: "s3://bucket/set", one: "s3://bucket/one.csv"}
envs: {AWS_ENDPOINT_URL: "` + endpoint + `", AWS_EC2_METADATA_DISABLED: "true", AWS_CONFIG_FILE: /dev/null, AWS_SHARED_CREDENTIALS_FILE: /dev/null}
run: cat $SORTIE_INPUT_SET/a/b.txt $SORTIE_INPUT_ONE
`
		u.job(job)
		u.try("check").exits(1).says("the input set", "secrets: [AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY]")

		u.env = append(u.env, "AWS_ACCESS_KEY_ID=of-the-tests", "AWS_SECRET_ACCESS_KEY=only-for-the-tests")
		if u.isInCloud() { // Its machines have no route to the server, and would not get the laptop's keys.
			u.try("check").exits(1).says("the input set")
		}
		u.job(job + "secrets: [AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY]")
		if u.isInCloud() {
			u.ok("check")
			return
		}
		u.ok("run").prints("nested\nsingle\n")
	}, "local", "ssh", "slurm", "vertex")
}
