//go:build e2e && prerelease && linux

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/kuberig"
	"github.com/sortie/sortie/test/testenv"
)

// releaseKinds pass the suite only before a release, for the time that it takes.
var releaseKinds = []string{onClaim, onS3}

// oneNodeEach keeps a run's pods apart, as far as the two nodes allow.
const oneNodeEach = `topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname,
  whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [sortie/run]}],`

// unknownName returns a new name for one of the nodes' images, which no registry knows.
func (u *user) unknownName(image string) string {
	registry := httptest.NewServer(http.NotFoundHandler())
	u.t.Cleanup(registry.Close)
	name := strings.TrimPrefix(registry.URL, "http://") + "/lab/torch:1"
	testenv.Must(u.t, u.cluster.Tag(image, name))
	return name
}

// overlayThatPullsNothing makes a missing image a failure at once.
func (u *user) overlayThatPullsNothing() string {
	return strings.Replace(u.overlay(""), "containers: [{", "containers: [{imagePullPolicy: Never, ", 1)
}

// kubernetesExample sets a user up to run an example in an image that only the cluster has.
func kubernetesExample(t *testing.T, kind, example string) *user {
	testenv.Tools(t, "torch")
	u := newUser(t, kind)
	u.addTarget("there", "--pod", u.overlay(oneNodeEach), "--env", "OMP_NUM_THREADS=1")
	u.copyExample(example)
	job, err := os.ReadFile(u.dir + "/sortie.yaml")
	testenv.Must(t, err)
	u.job(string(job) + "image: " + u.unknownName(kuberig.Image) + "\n")
	return u
}

// nodesOf lists the nodes that have a run's pods.
func (u *user) nodesOf(id string) string {
	nodes := strings.Fields(u.kubectl("get", "pods", "-l", "sortie/run="+id, "-o", "jsonpath={..nodeName}"))
	slices.Sort(nodes)
	return strings.Join(slices.Compact(nodes), " ")
}

func (u *user) suspend(id string, isSuspended bool) {
	u.kubectl("patch", "job", "sortie-"+id, "--patch", `{"spec": {"suspend": `+strconv.FormatBool(isSuspended)+`}}`)
}

// They run one at a time, since each takes all the CPU that there is.
func TestExamplesOnKubernetes(t *testing.T) {
	t.Parallel()
	theCluster(t)
	t.Run("actor-learner", func(t *testing.T) {
		u := kubernetesExample(t, onClaim, "actor-learner")
		id := u.submit()
		u.eventually("it runs", func() bool { return u.status().State == run.Running })
		equal(t, "its nodes", u.nodesOf(id), "g1 n1")
		u.ok("wait")
		u.ok("logs").says("with 4 actors")
	})
	t.Run("pytorch-ddp", func(t *testing.T) {
		kubernetesExample(t, onS3, "pytorch-ddp").ok("run").says("with 4 ranks", "cannot find the image")
	})
	t.Run("pytorch-ddp through evictions", survivesEvictionsUnwatched)
}

func survivesEvictionsUnwatched(t *testing.T) {
	u := kubernetesExample(t, onClaim, "pytorch-ddp")
	// The last attempt is the only one that could finish within the test's patience.
	id := u.submit("--", "python train.py --steps $((SORTIE_ATTEMPT < 4 ? 100000 : 1000)) --pause $((SORTIE_ATTEMPT < 4 ? 1 : 0))e-1")

	// No command of sortie's runs from here until the run has ended.
	firstLog := func(attempt int) string {
		log, _ := os.ReadFile(u.hostPath(u.root + "/" + run.Folder(id).Log(attempt, plan.Process{Role: "main"})))
		return string(log)
	}
	awaitSave := func(attempt int) {
		u.eventually("the attempt has saved", func() bool { return strings.Contains(firstLog(attempt), "saved step") })
	}
	awaitSave(1)
	equal(t, "its nodes", u.nodesOf(id), "g1 n1")
	u.evict(u.podOf(id, 1))
	awaitSave(2)
	u.evict(u.podOf(id, 0))
	awaitSave(3)
	u.suspend(id, true)
	u.eventually("its pods are gone", func() bool { return u.objects("pods", "sortie/run="+id) == nil })
	u.suspend(id, false)
	u.awaitResult(id)

	equal(t, "attempts", u.ended("succeeded exited").Attempt, 4)
	u.ok("logs").says("with 4 ranks")
	for attempt := 2; attempt <= 4; attempt++ {
		saves := regexp.MustCompile(`saved step (\d+)`).FindAllStringSubmatch(firstLog(attempt-1), -1)
		if want := "from step " + saves[len(saves)-1][1] + "\n"; !strings.Contains(firstLog(attempt), want) {
			t.Errorf("attempt %d should go on %s%s", attempt, want, firstLog(attempt))
		}
	}
}

func TestKubernetesSaysWhyAPodWaitsOrDies(t *testing.T) {
	t.Parallel()
	c := theCluster(t)
	awaitMessage := func(u *user, want string) {
		u.eventually("it says "+want, func() bool { return strings.Contains(u.status().Message, want) })
	}
	for name, test := range map[string]func(*user){
		"no node is large enough": func(u *user) {
			u.submit("--cpus", "40", "--", "true")
			awaitMessage(u, "Insufficient cpu")
			u.ok("cancel")
			u.ended("cancelled cancelled")
		},
		"a suspended run is queued": func(u *user) {
			u.job("{resume: true, run: 'echo up; [ $SORTIE_ATTEMPT = 2 ] || sleep 600'}")
			id := u.submit()
			u.awaitLog("up", 1)
			u.suspend(id, true)
			awaitMessage(u, "its Job is suspended")
			equal(u.t, "state", u.status().State, run.Queued)
			u.suspend(id, false)
			u.ok("wait")
		},
		"an image that cannot be pulled": func(u *user) {
			id := u.submit("--image", u.unknownName(kuberig.Image)+"-absent", "--", "true")
			awaitMessage(u, "cannot pull the image")
			u.ok("cancel", id)

			u.addTarget("there", "--pod", u.overlayThatPullsNothing())
			u.try("run", "--image", u.unknownName(kuberig.Image)+"-absent", "--", "true").exits(125).says("cannot pull the image")
			u.ended("failed setup-failed")
			u.ok("why").says("image-pull-failed")
		},
		"too much memory on the second node": func(u *user) {
			u.job(`{num_nodes: 2, resources: {memory: 200MB},
run: '[ $SORTIE_NODE_RANK = 1 ] || sleep 600; python3 -c "x = bytes([1]) * 2**30"'}`)
			u.try("run").exits(137)
			u.ended("failed out-of-memory")
			u.ok("why").says("host-oom", "--mem 400MB")
		},
		"too much disk": func(u *user) {
			u.job(`{resume: true, resources: {disk_size: 10MB}, run: 'head -c 30000000 /dev/zero > /tmp/large; sleep 600'}`)
			u.try("run").exits(125).says("ephemeral local storage", "disk_size")
			u.ok("why").says("disk-full")
		},
		"an eviction without resume": func(u *user) {
			id := u.submit("--", "echo up; sleep 600")
			u.awaitLog("up", 1)
			u.evict(u.podOf(id, 0))
			u.awaitResult(id)
			u.ended("failed preempted")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newKubernetesUser(t, c, onClaim))
		})
	}
}

func TestKubernetesBuildsAnEnvironmentOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.addTarget("there", u.withIndex()...)
		u.write(map[string]string{"requirements.txt": "alpha==1.0\n"})
		u.job(`{num_nodes: 2, environment: {requirements: requirements.txt}, run: 'python -c "import beta; print(beta.VERSION)"'}`)
		u.ok("run").says("building the environment", "main/0 1.0", "main/1 1.0")
		if s := u.ok("run"); strings.Contains(s.out()+s.stderr.String(), "building the environment") {
			t.Errorf("it was built again: %s", s)
		}
	}, releaseKinds...)
}

func TestKubernetesHasShellsAndPorts(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.job(`
num_nodes: 2
setup: echo hello >index.html; head -c 8000000 /dev/zero >/tmp/large; ln -sf /tmp/large .
services:
  viewer: {run: busybox httpd -f -p 127.0.0.1:8081, port: 8081}
run: echo training; sleep 600
`)
		followed := u.start("run").awaits("viewer is at http://127.0.0.1:")
		equal(t, "the page", page(followed.url()), "hello\n")
		forward := u.start("forward", "latest", "0:8081").awaits("http://")
		equal(t, "bytes", len(page(forward.url()+"/large")), 8_000_000)
		u.try("shell", "latest", "--index", "1", "--", "echo $SORTIE_NODE_RANK; exit 3").exits(3).prints("1\n")
		entry := u.ok("ssh-config").out()
		config := testenv.Dir(t, map[string]string{"config": entry}) + "/config"
		host := regexp.MustCompile(`(?m)^Host (\S+)`).FindStringSubmatch(entry)[1]
		ssh := u.program("ssh", "-F", config, "-o", "BatchMode=yes", host, "cat index.html")
		ssh.cmd.Env = append(os.Environ(), u.env...) // The way to the bucket is among them.
		ssh.run().exits(0).prints("hello\n")
		u.ok("cancel")

		u.job("{run: 'true'}")
		u.ok("shell", "--on", "there", "--", "echo $HOME").prints("/home/sortie\n")
	}, releaseKinds...)
}

const readWriteOnceClaim = `{"kind": "List", "apiVersion": "v1", "items": [
 {"kind": "PersistentVolume", "apiVersion": "v1", "metadata": {"name": "disk"},
  "spec": {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/run/rig/volume"}}},
 {"kind": "PersistentVolumeClaim", "apiVersion": "v1", "metadata": {"name": "disk"},
  "spec": {"volumeName": "disk", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}]}`

// The rig's volumes could be mounted on any node, so this shows only where the pods go.
func TestReadWriteOnceClaimFollowsItsRun(t *testing.T) {
	t.Parallel()
	u := newUser(t, onClaim)
	u.kubectlWith(readWriteOnceClaim, "apply", "-f", "-")
	prefersN1 := `affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100,
  preference: {matchFields: [{key: metadata.name, operator: In, values: [n1]}]}}]}},`
	u.addTarget("there", "--volume", strings.Replace(u.root, claimPath, "disk", 1), "--pod", u.overlay(prefersN1))
	u.try("check", "--num-nodes", "2", "--", "true").exits(1).says("ReadWriteOnce")

	accessNodes := func() string {
		const ofDisk = `{range .items[*]}{.spec.nodeName} {.spec.volumes[*].persistentVolumeClaim.claimName}{"\n"}{end}`
		var nodes []string
		for line := range strings.Lines(u.kubectl("get", "pods", "-l", "sortie/access", "-o", "jsonpath="+ofDisk)) {
			if strings.Contains(line, " disk") {
				nodes = append(nodes, strings.Fields(line)[0])
			}
		}
		return strings.Join(nodes, " ")
	}
	u.ok("check", "--", "true")
	equal(t, "the access pod's node", accessNodes(), "n1")

	wait, finish := u.gate("finish")
	wait = strings.Replace(wait, claimPath, "/mnt/disk", 1)
	follower := u.start("run", "--gpus", "1", "--", "echo up; "+wait+"; echo done | tee result").awaits("up\n")
	u.eventually("the access pod has moved to the GPU's node", func() bool { return accessNodes() == "g1" })
	finish()
	follower.wait().exits(0).prints("up\ndone\n")
	equal(t, "the result", u.collected("work/result"), "done\n")
}

func TestKubernetesRunsFromAGoogleBucket(t *testing.T) {
	t.Parallel()
	// This stands in for the identity that GKE gives a pod.
	identity := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Metadata-Flavor", "Google")
		fmt.Fprintf(w, `{"access_token": %q, "expires_in": 3600, "token_type": "Bearer"}`, fakegoogle.User)
	}))
	defer identity.Close()
	cloud := fakegoogle.Start(t)
	cloud.AddBucket("lab-runs", fakegoogle.Number, nil)
	portOf := func(address string) int {
		parsed, _ := url.Parse(address)
		port, _ := strconv.Atoi(parsed.Port())
		return port
	}

	u := newKubernetesUser(t, ownCluster(t, portOf(cloud.URL), portOf(identity.URL)), onClaim)
	for name, value := range fakegoogle.Credentials() {
		u.env = append(u.env, name+"="+value)
	}
	u.env = append(u.env, "TOKEN=a-secret-value")
	u.ok("target", "add", "gke", "--kind", "kubernetes", "--image", kuberig.BareImage, "--bucket", "gs://lab-runs",
		"--endpoint", cloud.URL, "--pod-endpoint", fmt.Sprintf("http://%s:%d", kuberig.Host, portOf(cloud.URL)),
		"--pod", fmt.Sprintf("{spec: {containers: [{env: [{name: GCE_METADATA_HOST, value: '%s:%d'}]}]}}", kuberig.Host, portOf(identity.URL)))
	u.job("{secrets: [TOKEN], run: 'echo ${#TOKEN} | tee result'}")
	u.ok("run", "--on", "gke").prints("14\n")
	equal(t, "the result", u.collected("work/result"), "14\n")
}
