//go:build e2e && prerelease && linux

package e2e

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// quietJupyter keeps JupyterLab from looking for news, updates and extensions.
const quietJupyter = `{"LabApp": {
	"news_url": null,
	"check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
	"extension_manager": "readonly"
}}`

// runCell does what JupyterLab's page does to run a cell: it takes the server's address and the cell, and prints the output.
const runCell = `
import json, sys, urllib.parse, urllib.request, websocket
page = urllib.parse.urlsplit(sys.argv[1])
start = urllib.request.Request(f"http://{page.netloc}/api/kernels?{page.query}", data=b"{}")
kernel = json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(start))["id"]
channel = websocket.create_connection(f"ws://{page.netloc}/api/kernels/{kernel}/channels?{page.query}", http_no_proxy=["*"])
header = {"msg_id": "1", "msg_type": "execute_request", "session": "1", "username": "", "version": "5.3"}
content = {"code": sys.argv[2], "silent": False}
channel.send(json.dumps({"channel": "shell", "header": header, "parent_header": {}, "metadata": {}, "content": content}))
while (message := json.loads(channel.recv()))["msg_type"] not in ("stream", "error"):
    pass
print(message["content"]["text"].strip())
`

func askJupyter(t *testing.T, method, address, body string) int {
	request, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body))
	testenv.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	testenv.Must(t, response.Body.Close())
	return response.StatusCode
}

func TestJupyterLabRunsAKernelOnTheNode(t *testing.T) {
	t.Parallel()
	tools := testenv.Tools(t, "jupyter")
	u := newUser(t, "slurm")
	u.write(map[string]string{"settings/jupyter_server_config.json": quietJupyter})
	u.job("setup: export PATH=" + tools + ":$PATH JUPYTER_CONFIG_DIR=$PWD/settings")

	first := u.start("notebook", "--on", "there", "--name", "lab", "--json").awaits("}\n")
	first.says("the notebooks are kept in", "`sortie collect ")
	var opened struct{ Run, URL, Folder string }
	testenv.Must(t, json.Unmarshal([]byte(first.out()), &opened))
	page, err := url.Parse(opened.URL)
	testenv.Must(t, err)
	api := "http://" + page.Host + "/api/contents"
	equal(t, "the page's status", askJupyter(t, http.MethodGet, opened.URL, ""), http.StatusOK)
	equal(t, "the status without the token", askJupyter(t, http.MethodGet, api, ""), http.StatusForbidden)

	const cell = `import os; print(os.uname().nodename, os.getcwd())`
	node := u.status().Roles[0].Hosts[0]
	equal(t, "the cell's output",
		strings.TrimSpace(mustTool(t, "", nil, tools+"/python", "-c", runCell, opened.URL, cell)), node+" "+opened.Folder)
	created := askJupyter(t, http.MethodPost, api+"?"+page.RawQuery, `{"type": "notebook"}`)
	equal(t, "the status of a new notebook", created, http.StatusCreated)

	// The token tells that it is the same server, with the same kernels.
	testenv.Must(t, first.cmd.Process.Signal(os.Interrupt))
	first.wait().exits(130).says("JupyterLab goes on")
	second := u.start("notebook", "lab").awaits(page.RawQuery)

	u.ok("cancel", "lab")
	second.wait().exits(0)
	u.ok("collect", "lab")
	if notebook := u.collected("work/Untitled.ipynb"); !strings.Contains(notebook, `"cells"`) {
		t.Errorf("the notebook holds %q", notebook)
	}
}

func TestHoldMeetsSlurmsTimeLimitUnderARun(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.hold("--time", "1m")
	u.try("notebook", "dev").exits(1).says("has no jupyter-lab on its PATH")
	u.try("run", "--in", "dev", "--time", "2s", "--", "sleep", "600").exits(124).says("its time limit of 2s")
	u.try("run", "--in", "dev", "--", "echo kept >model; sleep 600").exits(124).says("its hold has reached its time limit")
	equal(t, "its file", u.collected("work/model"), "kept\n")
}

func TestGuestsBringTheirOwnImageSweepAndGPUs(t *testing.T) {
	t.Parallel()
	u := withEngine(t, "ssh")
	u.saveImage("one.tar", busybox(t, "one", runtime.GOARCH))
	u.saveImage("two.tar", busybox(t, "two", runtime.GOARCH))
	u.hold("--gpus", "1", "--image", "docker-archive:one.tar")
	gpu := u.ok("run", "--in", "dev", "--", "echo $IMAGE $CUDA_VISIBLE_DEVICES").out()
	u.ok("shell", "dev", "--", "echo $IMAGE $CUDA_VISIBLE_DEVICES").prints(gpu)
	if words := strings.Fields(gpu); len(words) != 2 || words[0] != "one" {
		t.Errorf("with the hold's flags it prints %q", gpu)
	}
	u.ok("run", "--in", "dev", "--image", "docker-archive:two.tar", "--", "echo $IMAGE").prints("two\n")

	u.job("{run: 'echo $SORTIE_PARAM_SEED', sweep: {params: {seed: [1, 2]}}}")
	u.ok("run", "--in", "dev").says("2 succeeded")
}
