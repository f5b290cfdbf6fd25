//go:build e2e && prerelease && linux

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sortie/sortie/test/kuberig"
	"github.com/sortie/sortie/test/testenv"
)

// These are the features whose own tests name their kinds of target, or that work in another way here.

func TestKubernetesRunsAChain(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		wait, proceed := u.gate("proceed")
		u.submit("--name", "prep", "--", wait+"; mkdir data; echo rows > data/set")
		u.ok("run", "-d", "--name", "train", "--input", "data=run:prep/data", "--", "cat $SORTIE_INPUT_DATA/set > model").
			says("starts only while `sortie wait` is running")
		last := u.submit("--from", "train", "--", "cat model")
		equal(t, "the Jobs of a run that waits", len(u.objects("jobs", "sortie/run="+last)), 0)

		u.env = append(u.env, "TOKEN=value")
		u.job("{secrets: [TOKEN], run: 'true'}")
		u.try("run", "--after", "prep").exits(125).says("cannot have secrets", "sortie wait RUN")

		proceed()
		u.ok("wait", last)
		u.ok("logs", last).prints("rows\n")
		u.ok("run", "--from", "train", "--", "cat model; echo ${#TOKEN}").prints("rows\n5\n")
	}, releaseKinds...)
}

func TestKubernetesTakesStacksInARestrictedPod(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		testenv.Tools(t, "torch")
		u.write(map[string]string{"train.py": "import time\ndef load():\n    print('up'); time.sleep(600)\nload()\n"})
		u.submit("--num-nodes", "2", "--", "python", "train.py")
		u.awaitLog("up", 2)
		u.ok("stacks").says("2 processes", "train.py:3 in load")
	}, releaseKinds...)
}

func TestKubernetesDownloadsInThePod(t *testing.T) {
	everywhere(t, func(_ *testing.T, u *user) {
		u.job(`{num_nodes: 2, download: 'echo weights > $SORTIE_DOWNLOADS/model', run: 'cat $SORTIE_DOWNLOADS/model'}`)
		u.ok("run").says("main/0 weights", "main/1 weights")
	}, releaseKinds...)
}

// Debian's BusyBox has a wget that crashes if it is given a time limit.
func TestKubernetesFetchesItsRunnerWithOnlyBusyBox(t *testing.T) {
	t.Parallel()
	u := newUser(t, onS3, "--image", kuberig.BareImage, "--pod", "{}")
	u.ok("run", "--", "echo fetched").prints("fetched\n")
}

func TestKubernetesHasNoHolds(t *testing.T) {
	t.Parallel()
	newUser(t, onClaim).try("hold", "--on", "there").exits(125).says("cannot hold machines on there")
}

func TestKubernetesNotifies(t *testing.T) {
	t.Parallel()
	hooks := http.NewServeMux()
	server := httptest.NewServer(hooks)
	t.Cleanup(server.Close)
	port := server.Listener.Addr().(*net.TCPAddr).Port
	c := ownCluster(t, port)

	for _, kind := range releaseKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			u := newKubernetesUser(t, c, kind)
			var hook webhook
			hooks.Handle("/"+kind, &hook)

			// This proxy keeps the laptop to loopback, so only a pod can reach the first address.
			u.env = append(u.env, "HTTP_PROXY=http://127.0.0.1:9", "http_proxy=http://127.0.0.1:9", "NO_PROXY=", "no_proxy=")
			u.submit("--name", "seen", "--notify", fmt.Sprintf("http://%s:%d/%s", kuberig.Host, port, kind), "--", "exit 3")
			u.eventually("the pod has sent its notice", func() bool { return len(hook.texts(t)) > 0 })

			// These have no pod to speak for them.
			fromHere := server.URL + "/" + kind
			u.ok("cancel", u.submit("--name", "queued", "--notify", fromHere, "--cpus", "40", "--", "true"))
			u.addTarget("there", "--pod", u.overlayThatPullsNothing())
			u.submit("--name", "imageless", "--notify", fromHere, "--image", u.unknownName(kuberig.Image)+"-absent", "--", "true")
			u.try("wait").exits(125)
			hook.wantMessages(t, map[string][]string{
				"seen":      {"exited with 3"},
				"queued":    {"cancelled"},
				"imageless": {"cannot pull the image"},
			})
		})
	}
}
