//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// A webhook listens on the loopback address of the rig's login node, which no compute node can reach.
type webhook struct {
	url string

	mu       sync.Mutex
	messages []map[string]any
}

var webhookPorts atomic.Int64

// newWebhook serves one through a socket in the user's folder, which the test and the rig both see.
func (u *user) newWebhook() *webhook {
	port := 18000 + webhookPorts.Add(1)
	w := &webhook{url: fmt.Sprintf("http://127.0.0.1:%d/s3cret-topic", port)}
	socket := u.there + "/hook"
	listener, err := net.Listen("unix", u.hostPath(socket))
	testenv.Must(u.t, err)
	server := &http.Server{Handler: w, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It serves until it is closed.

	relay := fmt.Sprintf("socat TCP-LISTEN:%d,bind=127.0.0.1,fork UNIX-CONNECT:%s </dev/null >/dev/null 2>&1 & echo $!", port, socket)
	pid := u.admin("login", relay)
	u.t.Cleanup(func() {
		u.admin("login", "kill "+pid)
		testenv.Must(u.t, server.Close())
	})
	return w
}

func (w *webhook) ServeHTTP(answer http.ResponseWriter, request *http.Request) {
	var message map[string]any
	if err := json.NewDecoder(request.Body).Decode(&message); err != nil || request.Method != http.MethodPost {
		answer.WriteHeader(http.StatusBadRequest)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.messages = append(w.messages, message)
}

// texts returns the text of each message, by the name of its run. It fails the test if a run has two.
func (w *webhook) texts(t testing.TB) map[string]string {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	texts := map[string]string{}
	for _, message := range w.messages {
		texts[fmt.Sprint(message["name"])] = fmt.Sprint(message["text"])
	}
	equal(t, "the number of messages", len(w.messages), len(texts))
	return texts
}

// awaitAgents waits, with no client, until some runs have ended and their agents have left.
func (u *user) awaitAgents(ids ...string) {
	u.t.Helper()
	for _, id := range ids {
		u.eventually("run "+id+" has a result", func() bool {
			_, err := os.Stat(u.hostPath(u.root + "/" + run.Folder(id).Result()))
			return err == nil
		})
		u.leavesNoProcess(id)
	}
}

// wantMessages checks that exactly these runs have had a message, and that each holds some texts.
func (w *webhook) wantMessages(t testing.TB, wanted map[string][]string) {
	t.Helper()
	texts := w.texts(t)
	equal(t, "the runs with a message", fmt.Sprint(slices.Sorted(maps.Keys(texts))), fmt.Sprint(slices.Sorted(maps.Keys(wanted))))
	for name, parts := range wanted {
		for _, part := range parts {
			if !strings.Contains(texts[name], part) {
				t.Errorf("want %q in:\n%s", part, texts[name])
			}
		}
	}
}

func TestChainGoesOnWithNoClient(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	hook := u.newWebhook()
	u.addTarget("there", "--notify", hook.url)
	wait, open := u.gate("go")
	u.write(map[string]string{
		"prepare.sh": wait + "; mkdir data; echo rows > data/table; exit $1",
		"train.sh": `set -e; table=$SORTIE_INPUT_DATA/table
			if (echo more >> $table) 2>/dev/null; then exit 9; fi
			echo "model of $(cat $table), with $(stat -c %h $table) links" > ckpt
			echo 'echo old code' > eval.sh`,
		"eval.sh": "cat ckpt",
	})

	prep := u.submit("--name", "prep", "--", "sh", "prepare.sh", "0")
	train := u.submit("--name", "train", "--input", "data=run:prep/data", "--", "sh", "train.sh")
	eval := u.submit("--name", "eval", "--from", "train", "--", "sh", "eval.sh")
	bad := u.submit("--name", "bad", "--", "sh", "prepare.sh", "3")
	second := u.submit("--name", "second", "--input", "data=run:bad/data", "--", "sh", "train.sh")
	third := u.submit("--name", "third", "--from", "second", "--", "sh", "eval.sh")
	u.write(map[string]string{"eval.sh": "echo edited after the submit"})

	waiting := u.status("eval")
	equal(t, "eval", fmt.Sprint(waiting.State, ": ", waiting.Message), "queued: waiting for run "+train+" (train)")
	u.try("rm", "--force", "prep").exits(1).says("is still needed by " + train)
	open()
	u.awaitAgents(prep, train, eval, bad, second, third)

	u.ok("logs", "eval").prints("model of rows, with 2 links\n")
	u.ok("status", "train").says("made from", "run "+prep+" (prep): data as the input data")
	u.try("wait", "third").exits(130).says("never started: run " + bad + " (bad) failed")
	for _, id := range []string{second, third} {
		equal(t, "the Slurm job of a run after a failure", u.status(id).NativeID, "")
	}
	hook.wantMessages(t, map[string][]string{
		"eval": {"succeeded on there", "also: prep", "also: train"},
		"bad":  {"exited with 3", "also: second (" + second + ") not started"},
	})
}

func TestWebhookGetsOneMessageForEachEnd(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	hook := u.newWebhook()
	u.addTarget("there", "--notify", hook.url)
	address := strings.TrimSuffix(strings.TrimPrefix(hook.url, "http://"), "/s3cret-topic")
	u.write(map[string]string{
		"good.sh": "! socat /dev/null TCP:" + address + ` && echo '{"step": 1, "loss": 0.25}' >> $SORTIE_METRICS`,
		"sweep.yaml": `{name: tune, sweep: {metric: loss, params: {x: [3, 1, 2]}},
			run: 'echo "{\"loss\": $SORTIE_PARAM_X}" | tee result >> $SORTIE_METRICS'}`,
	})

	killed := u.submit("--name", "killed", "--", "echo up; exec sleep 600")
	u.awaitLog("up", 1)
	u.kill(killed, syscall.SIGKILL, "runner lead")
	submitted := u.ok("run", "-d", "--debug", "--name", "good", "--", "sh", "good.sh")
	good := strings.TrimSpace(submitted.out())
	bad := u.submit("--name", "bad", "--", `echo "ModuleNotFoundError: No module named 'einops'"; exit 1`)
	tune := u.submit("sweep.yaml")
	best := u.submit("--name", "best", "--notify", "none", "--from", "tune.best", "--", "cat", "result")
	u.awaitAgents(killed, good, bad, tune, best)

	hook.wantMessages(t, map[string][]string{
		"killed": {"cause: node-failure", "fix: run it again"},
		"good":   {"succeeded", "last metrics: loss 0.25"},
		"bad":    {"cause: python-module-missing", "fix: "},
		"tune":   {"3 of 3 trials: 3 succeeded; best is trial 2"},
	})
	u.ok("logs", "best").prints(`{"loss": 1}` + "\n")
	equal(t, "tune.best", u.status("tune.best").ID, tune+".2")

	if strings.Contains(submitted.stderr.String(), "s3cret") {
		t.Errorf("--debug shows the webhook: %s", submitted)
	}
	equal(t, "the files that have the webhook", u.admin("login", "grep -rls s3cret "+u.root+"/runs || true"), "")
}
