//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	stores "github.com/sortie/sortie/internal/store/all"
	"github.com/sortie/sortie/test/kuberig"
	"github.com/sortie/sortie/test/seaweed"
	"github.com/sortie/sortie/test/testenv"
)

// The kinds of user on Kubernetes: one keeps runs on the shared claim, and one in S3.
const (
	onClaim = "kubernetes"
	onS3    = "kubernetes-s3"
)

const (
	claimPath = "/mnt/" + kuberig.Claim
	s3Bucket  = "runs"
)

// A cluster is a Kubernetes rig. It has an S3 server if the suite runs on that.
type cluster struct {
	*kuberig.Rig
	s3    *seaweed.Server
	s3Dir string
}

// sharedCluster is the cluster that tests share. Even an idle one takes CPU, so it lasts only while some test has it.
var sharedCluster struct {
	sync.Mutex
	*cluster
	users int
}

func theCluster(t testing.TB) *cluster {
	t.Helper()
	sharedCluster.Lock()
	defer sharedCluster.Unlock()
	if sharedCluster.users == 0 {
		sharedCluster.cluster = startCluster(t)
	}
	sharedCluster.users++

	t.Cleanup(func() {
		sharedCluster.Lock()
		defer sharedCluster.Unlock()
		sharedCluster.users--
		if sharedCluster.users == 0 {
			testenv.Must(t, sharedCluster.stop())
		}
	})
	return sharedCluster.cluster
}

// ownCluster starts one for a test that breaks things, or needs other settings.
func ownCluster(t testing.TB, exposed ...int) *cluster {
	t.Helper()
	c := startCluster(t, exposed...)
	t.Cleanup(func() { testenv.Must(t, c.stop()) })
	return c
}

// roomyQuota keeps the runs of tests that overlap from each getting half of their pods. The GPUs stay at two.
const roomyQuota = `{"spec": {"hard": {"pods": "100", "requests.cpu": "64", "requests.memory": "128Gi"}}}`

func startCluster(t testing.TB, exposed ...int) *cluster {
	t.Helper()
	c := &cluster{}
	if slices.Contains(kinds, onS3) {
		testenv.Tools(t, "seaweedfs")
		testenv.Must(t, c.startS3())
		exposed = append(exposed, c.s3.Port)
	}

	var err error
	c.Rig, err = kuberig.Up("RIG_CPUS=32", "RIG_EXPOSE="+strings.Trim(fmt.Sprint(exposed), "[]"))
	if err == nil {
		err = c.Admin("patch", "quota", kuberig.Namespace, "--patch", roomyQuota).Run()
	}
	if err != nil {
		err = errors.Join(err, c.stop())
	}
	if errors.Is(err, kuberig.ErrUnavailable) {
		testenv.Lacks(t, err.Error())
	}
	testenv.Must(t, err)
	return c
}

func (c *cluster) startS3() (err error) {
	if c.s3Dir, err = os.MkdirTemp("", "sortie-s3-"); err != nil {
		return err
	}
	if c.s3, err = seaweed.Launch(c.s3Dir); err != nil {
		return err
	}
	return c.s3.MakeBucket(s3Bucket)
}

func (c *cluster) stop() (err error) {
	if c.Rig != nil {
		err = c.Down()
	}
	if c.s3 != nil {
		c.s3.Stop()
	}
	return errors.Join(err, os.RemoveAll(c.s3Dir))
}

func (u *user) isOnKubernetes() bool { return u.cluster != nil }

// savesToBucket reports whether the user's jobs work on their own disks.
func (u *user) savesToBucket() bool { return u.isInCloud() || u.kind == onS3 }

// newKubernetesUser makes a user at a laptop, whose calls to the cluster go through a link.
func newKubernetesUser(t testing.TB, c *cluster, kind string, targetFlags ...string) *user {
	awaitTurn(t)
	u := &user{t: t, kind: kind, cluster: c, dir: testenv.Dir(t, nil), home: testenv.Dir(t, nil)}
	name := "user" + strconv.FormatInt(users.Add(1), 10)
	u.there = claimPath + "/" + name
	u.root = u.there + "/root"
	testenv.Must(t, compileRunner())
	shareRunner(t, filepath.Join(u.home, "cache"))
	testenv.Must(t, exec.Command("install", "-d", "-o", "1000", u.hostPath(u.there)).Run())

	config, err := os.ReadFile(c.Kubeconfig())
	testenv.Must(t, err)
	server := regexp.MustCompile(`127\.0\.0\.1:\d+`)
	u.link = newLinkTo(t, string(server.Find(config)))
	testenv.Write(t, u.home, map[string]string{"kubeconfig": server.ReplaceAllString(string(config), "127.0.0.1:"+u.link.port)})
	u.env = []string{"KUBECONFIG=" + filepath.Join(u.home, "kubeconfig"), "GCE_METADATA_HOST=127.0.0.1:9"}

	if kind == onS3 {
		u.root = s3Bucket + "/" + name
		for variable, value := range c.s3.Env() {
			u.env = append(u.env, variable+"="+value)
		}
	}
	u.addTarget("there", append([]string{"--default"}, targetFlags...)...)
	t.Cleanup(u.leaveCluster)
	return u
}

// leaveCluster ends the user's runs, and checks that the cluster then has nothing of them.
func (u *user) leaveCluster() {
	if u.t.Failed() { // A failure that seldom comes has to be explained from one log.
		u.t.Log(u.try("status"))
	}
	var ids []string
	for _, r := range u.list() {
		ids = append(ids, r.ID)
		if !r.State.Final() {
			u.try("cancel", r.ID)
		}
	}
	if ids != nil && !u.t.Failed() {
		selector := "sortie/run in (" + strings.Join(ids, ",") + ")"
		u.eventually("nothing of the runs is left", func() bool { return u.objects("jobs,pods,secrets", selector) == nil })
	}
}

// overlay gives pods the frameworks' environments, as a site's image would have them, with torch's Python on the PATH.
// spec has more fields of a pod's spec, each followed by a comma.
func (u *user) overlay(spec string) string {
	volumes := "{name: tools, persistentVolumeClaim: {claimName: " + kuberig.ToolsClaim + ", readOnly: true}}"
	mounts := "{name: tools, mountPath: " + testenv.Prefix + ", readOnly: true}"
	if u.kind == onS3 { // The tests signal to their jobs through files, so these pods have the claim too.
		volumes += ", {name: tests, persistentVolumeClaim: {claimName: " + kuberig.Claim + "}}"
		mounts += ", {name: tests, mountPath: " + claimPath + "}"
	}
	const format = `{spec: {%s volumes: [%s], containers: [{env: [{name: PATH, value: "/bin:%s/torch/bin"}], volumeMounts: [%s]}]}}`
	return fmt.Sprintf(format, spec, volumes, testenv.Prefix, mounts)
}

// kubernetesFlags returns those of `target add`.
func (u *user) kubernetesFlags() []string {
	flags := []string{"--kind", "kubernetes", "--image", kuberig.Image, "--pod", u.overlay("")}
	if u.kind == onClaim {
		return append(flags, "--volume", strings.TrimPrefix(u.root, "/mnt/"))
	}
	endpoint := fmt.Sprintf("http://%s:%d", kuberig.Host, u.cluster.s3.Port)
	return append(flags, "--bucket", "s3://"+u.root, "--pod-endpoint", endpoint)
}

// kubectl runs it as the cluster's admin, and returns its output.
func (u *user) kubectl(args ...string) string { return u.kubectlWith("", args...) }

func (u *user) kubectlWith(input string, args ...string) string {
	u.t.Helper()
	var stderr strings.Builder
	cmd := u.cluster.Admin(args...)
	cmd.Stdin = strings.NewReader(input)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		u.t.Fatalf("kubectl %q: %v\n%s", args, err, &stderr)
	}
	return strings.TrimSpace(string(output))
}

// objects names those of some resources that have some labels.
func (u *user) objects(resources, selector string) []string {
	u.t.Helper()
	output := u.kubectl("get", resources, "--selector", selector, "--output", "jsonpath={.items[*].metadata.name}")
	if output == "" {
		return nil
	}
	return strings.Fields(output)
}

// s3Store opens the root of a user on S3.
func (u *user) s3Store() store.Bucket {
	return stores.Open("s3://"+u.root, stores.Access{Env: u.cluster.s3.Env(), IsSecret: run.IsSecrets}).(store.Bucket)
}

// inS3 returns the keys of the values at or below a key of that root.
func (u *user) inS3(folder string) []string {
	u.t.Helper()
	var keys []string
	isValue, err := store.Exists(context.Background(), u.s3Store(), folder)
	testenv.Must(u.t, err)
	if isValue {
		keys = append(keys, folder)
	}
	for entry, err := range u.s3Store().Walk(context.Background(), folder, "") {
		testenv.Must(u.t, err)
		keys = append(keys, folder+"/"+entry.Name)
	}
	return keys
}

// podOf returns the running pod that has an index in a run's first Job.
func (u *user) podOf(id string, index int) string {
	selector := fmt.Sprintf("job-name=sortie-%s,batch.kubernetes.io/job-completion-index=%d", id, index)
	var name string
	u.eventually("its node says that the pod runs", func() bool {
		name = u.kubectl("get", "pods", "-l", selector, "--field-selector", "status.phase=Running", "-o", "jsonpath={.items[*].metadata.name}")
		return name != ""
	})
	return name
}

func (u *user) evict(pod string) {
	eviction := `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "` + pod + `"}}`
	u.kubectlWith(eviction, "create", "--raw", "/api/v1/namespaces/"+kuberig.Namespace+"/pods/"+pod+"/eviction", "-f", "-")
}
