//go:build e2e && prerelease && linux

package e2e

import (
	"runtime"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// hubServer stands in for the Hugging Face Hub and for a site with torch's weights. It serves
// the login node. Any other node gets no answer, as behind a firewall that drops its packets.
const hubServer = `
import http.server, sys, time

class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        print(self.client_address[0], self.command, self.path, flush=True)
        if self.client_address[0] != self.connection.getsockname()[0]:
            time.sleep(3600)
        self.send_response(200)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", '"' + "b" * 40 + '"')
        self.send_header("Content-Length", "7")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"weights")

server = http.server.ThreadingHTTPServer(("", 0), Hub)
with open(sys.argv[1], "w") as port:
    port.write(str(server.server_port))
server.serve_forever()
`

const loadsModel = `
import os, sys
from huggingface_hub import hf_hub_download
print(open(hf_hub_download("lab/tiny", "model.bin")).read())

if "torch" in sys.argv:
    import torch.hub
    file = os.path.join(torch.hub.get_dir(), "model.pt")
    os.makedirs(torch.hub.get_dir(), exist_ok=True)
    if not os.path.exists(file):
        torch.hub.download_url_to_file(os.environ["HF_ENDPOINT"] + "/model.pt", file, progress=False)
    print(open(file).read())
`

func TestDownloadsOnTheLoginNodeServeNodesWithNoInternet(t *testing.T) {
	t.Parallel()
	bin := testenv.Tools(t, "torch")
	u := withEngine(t, "slurm")
	testenv.Write(t, u.hostPath(u.there), map[string]string{"hub.py": hubServer})
	server := u.admin("login", "cd "+u.there+"; python3 hub.py port >requests 2>/dev/null </dev/null & echo $!")
	t.Cleanup(func() { u.admin("login", "kill "+server) })
	var port string
	u.eventually("the server is up", func() bool {
		port = u.admin("login", "cat "+u.there+"/port 2>/dev/null || true")
		return port != ""
	})

	u.write(map[string]string{"load.py": loadsModel})
	envs := "envs: {HF_ENDPOINT: 'http://login:" + port + "', HF_HUB_DISABLE_TELEMETRY: 1, PATH: '" + bin + ":${PATH}'}\n"
	u.job(envs + "download: python load.py torch\nrun: python load.py torch")
	u.ok("run").prints("weights\nweights\n").says("downloading what the job will need")

	// The image has no Python of its own, so it is given the host's.
	u.saveImage("image.tar", busybox(t, "", runtime.GOARCH))
	u.job(envs + `
image: image.tar
mounts: {/lib: "/lib:ro", /lib64: "/lib64:ro", ` + testenv.Prefix + `: "` + testenv.Prefix + `:ro"}
download:
  - python load.py
  - echo data >$SORTIE_DOWNLOADS/set
run: python load.py; cat $SORTIE_DOWNLOADS/set
`)
	u.ok("run").prints("weights\ndata\n")

	requests := u.admin("login", "grep -v /api/ "+u.there+"/requests; grep -v '^10.77.0.1 ' "+u.there+"/requests || true")
	want := []string{
		"10.77.0.1 HEAD /lab/tiny/resolve/main/model.bin",
		"10.77.0.1 GET /lab/tiny/resolve/main/model.bin",
		"10.77.0.1 GET /model.pt",
		"10.77.0.1 HEAD /lab/tiny/resolve/main/model.bin",
	}
	equal(t, "what was asked for", requests, strings.Join(want, "\n"))

	u.job("{download: no-such-tool, run: 'true'}")
	u.try("run").exits(125).says("the job's `download` failed", "no-such-tool: command not found")
	equal(t, "the Slurm job", u.status().NativeID, "")
}
