//go:build e2e && prerelease && linux

package e2e

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// loseReplies puts a proxy before the cluster, which passes every create on and drops the first replies to each.
// It returns the number of those that it has dropped, by resource.
func (u *user) loseReplies(times int) (dropped func(resource string) int) {
	certificate, err := os.ReadFile(u.cluster.Dir + "/etc/cert")
	testenv.Must(u.t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: "127.0.0.1:" + u.link.port})
	proxy.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}

	var mu sync.Mutex
	counts := map[string]int{}
	isLost := func(r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		resource := path.Base(r.URL.Path)
		isCreate := r.Method == http.MethodPost && r.URL.RawQuery == "" && (resource == "jobs" || resource == "secrets")
		if !isCreate || counts[resource] == times {
			return false
		}
		counts[resource]++
		return true
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isLost(r) {
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	}))
	u.t.Cleanup(server.Close)

	config, err := os.ReadFile(u.cluster.Kubeconfig())
	testenv.Must(u.t, err)
	direct := regexp.MustCompile(`https://127\.0\.0\.1:\d+`)
	testenv.Write(u.t, u.home, map[string]string{"kubeconfig": direct.ReplaceAllString(string(config), server.URL)})
	u.t.Cleanup(func() { testenv.Write(u.t, u.home, map[string]string{"kubeconfig": string(config)}) })
	return func(resource string) int {
		mu.Lock()
		defer mu.Unlock()
		return counts[resource]
	}
}

func TestJobWhoseCreateGetsNoReplyRunsOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.ok("check", "--", "true") // This starts the access pod, whose Job is not the one to be lost.
		// Five are more than one call's tries, so the submit as a whole is in doubt too.
		dropped := u.loseReplies(5)
		u.env = append(u.env, "TOKEN=value")
		wait, finish := u.gate("finish")
		u.job("{secrets: [TOKEN], run: 'echo ran ${#TOKEN} >> " + u.there + "/starts; " + wait + "'}")
		id := u.submit()

		equal(t, "replies lost for Jobs and Secrets", fmt.Sprint(dropped("jobs"), dropped("secrets")), "5 5")
		equal(t, "the Job's deadline", u.kubectl("get", "job", "sortie-"+id, "-o", "jsonpath={.spec.activeDeadlineSeconds}"), "")
		finish()
		u.ok("wait")
		starts, err := os.ReadFile(u.hostPath(u.there + "/starts"))
		testenv.Must(t, err)
		equal(t, "its starts", string(starts), "ran 5\n")
	}, releaseKinds...)
}

func TestCutStreamLosesNoByteOfACollect(t *testing.T) {
	t.Parallel()
	for stream, size := range map[string]string{"exec": "60000000", "portforward": "70000000"} {
		t.Run(stream, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, onClaim)
			sum := u.ok("run", "--no-collect", "--", "head -c "+size+" /dev/urandom | tee model | sha256sum").out()
			u.link.cutAfter.Store(25_000_000)
			u.ok("--debug", "collect").says("lost the connection", "/"+stream)
			equal(t, "the model's hash", fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(u.collected("work/model")))), sum)
		})
	}
}

// marksAttempts writes its attempt's number to a file of its own and to one outside, until it is told to end.
func (u *user) marksAttempts() (marks func() string, finish func()) {
	file := u.there + "/marks"
	_, finish = u.gate("finish")
	u.job(`{resume: true, run: 'echo up; until [ -e ` + u.there + `/finish ]; do echo $SORTIE_ATTEMPT | tee last >> ` + file + `; sleep 0.05; done'}`)
	return func() string {
		written, _ := os.ReadFile(u.hostPath(file))
		return strings.Join(slices.Compact(strings.Fields(string(written))), " ")
	}, finish
}

func TestReplacedPodThatLivesCannotWriteOverItsSuccessor(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		marks, finish := u.marksAttempts()
		id := u.submit()
		u.eventually("it has written", func() bool { return marks() == "1" })

		// Without these labels the pod is no longer its Job's, which makes another, and nobody stops the first.
		first := u.podOf(id, 0)
		u.kubectl("label", "pod", first, "controller-uid-", "batch.kubernetes.io/controller-uid-", "job-name-")
		u.eventually("its successor has written", func() bool { return marks() != "1" })
		equal(t, "the first pod", u.kubectl("get", "pod", first, "-o", "jsonpath={.status.phase}"), "Failed")
		finish()
		u.ok("wait")
		u.ok("collect")

		equal(t, "the order of the writes", marks(), "1 2")
		equal(t, "the last file", u.collected("work/last"), "2\n")
		u.kubectl("delete", "pod", first)
	}, releaseKinds...)
}

func TestLostNodeAndALaptopThatNeverReturns(t *testing.T) {
	t.Parallel()
	u := newKubernetesUser(t, ownCluster(t), onClaim)

	// The node goes silent, and its pod lives on. The taint is the one that Kubernetes sets, less the five minutes' wait.
	marks, finish := u.marksAttempts()
	id := u.submit()
	u.eventually("it has written", func() bool { return marks() == "1" })
	node := u.nodesOf(id)
	testenv.Must(t, u.cluster.SignalKubelet(node, "STOP"))
	u.kubectl("taint", "node", node, "lost=true:NoExecute")
	waiter := u.start("wait")
	u.eventually("its successor has written", func() bool { return marks() != "1" })
	finish()
	waiter.wait().exits(0)
	equal(t, "the order of the writes", marks(), "1 2")
	testenv.Must(t, u.cluster.SignalKubelet(node, "CONT"))

	// No command follows this submit. The Job's hour is cut short, and the access pod has its usual three minutes.
	u.env = append(u.env, "TOKEN=value")
	u.job("{secrets: [TOKEN], roles: {learner: {primary: true, run: 'true'}, actor: {resources: {cpus: 2}, run: sleep 600}}}")
	id = u.submit()
	equal(t, "its Secrets", len(u.objects("secrets", "sortie/run="+id)), 1)
	equal(t, "its Job's life", u.kubectl("get", "job", "sortie-"+id, "-o", "jsonpath={.spec.ttlSecondsAfterFinished}"), "3600")
	u.kubectl("patch", "job", "sortie-"+id, "--patch", `{"spec": {"ttlSecondsAfterFinished": 1}}`)
	u.eventually("nothing is left", func() bool { return u.objects("jobs,pods,secrets", "app.kubernetes.io/managed-by=sortie") == nil })
	equal(t, "state", u.status(id).State, run.Succeeded)
}
