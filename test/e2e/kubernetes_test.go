//go:build e2e && prerelease && linux

package e2e

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/kuberig"
	"github.com/sortie/sortie/test/testenv"
)

// TestKubernetes has a few quick runs, which are the first to try after a change.
func TestKubernetes(t *testing.T) {
	t.Parallel()
	c := theCluster(t)
	for name, test := range map[string]func(*testing.T, *user){
		"from a kubeconfig to a collected run": goesFromKubeconfigToResults,
		"two nodes, a secret and a shell":      runsTwoNodesWithASecret,
		"what the check finds":                 findsRefusalsAhead,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newKubernetesUser(t, c, onClaim))
		})
	}
}

// These are the commands of docs/kubernetes.md, in an image that has only BusyBox and whose user is root.
func goesFromKubeconfigToResults(t *testing.T, u *user) {
	testenv.Must(t, u.cluster.Tag(kuberig.BareImage, "docker.io/library/python:3.12-slim")) // That is the access pod's.
	u.ok("target", "add", "lab", "--kind", "kubernetes", "--yes").
		says("namespace lab", "run jobs, reach a claim", "shared: 100 GB, ReadWriteMany", "requests.nvidia.com/gpu",
			"you may not list the nodes", "volume: shared", "stored these settings")

	u.write(map[string]string{"train.sh": `id -u; df -m /dev/shm | awk 'END { print $2 }'
		ls /var/run/secrets 2>/dev/null; touch "$HOME/cache"; echo weights > model.pt`})
	job := []string{"--on", "lab", "--image", u.unknownName(kuberig.BareImage), "--gpus", "1", "--mem", "1GB", "--", "sh", "train.sh"}
	u.ok(append([]string{"check"}, job...)...).says("1 pod for main: 1 CPU, 1 GB of memory, 1 GPU")
	u.ok(append([]string{"run"}, job...)...).prints("1000\n1024\n")
	equal(t, "the model", u.collected("work/model.pt"), "weights\n")
}

func runsTwoNodesWithASecret(t *testing.T, u *user) {
	token := rand.Text()
	u.env = append(u.env, "TOKEN="+token)
	wait, finish := u.gate("finish")
	u.job(`
secrets: [TOKEN]
roles:
  learner: {primary: true, resources: {accelerators: A100-80GB}, run: "echo $TOKEN > /tmp/token; echo up $TOKEN; ` + wait + `; cat note"}
  actor: {run: "echo from the actor > note; echo up; sleep 600"}
`)
	id := u.submit()
	u.awaitLog("up", 2)
	equal(t, "the run's Jobs", strings.Join(u.objects("jobs", "sortie/run="+id), " "), "sortie-"+id+" sortie-"+id+"-r1")
	equal(t, "the learner's node", u.kubectl("get", "pods", "-l", "job-name=sortie-"+id, "-o", "jsonpath={..nodeName}"), "g1")
	u.ok("shell", id, "--", "cat", "/tmp/token").prints(token + "\n")
	if files := holds(u.hostPath(u.there), token); files != nil {
		t.Errorf("the secret is on the claim, in %v", files)
	}

	finish()
	u.ok("wait")
	u.ok("logs", "--role", "learner").says("up ***", "from the actor")
}

func findsRefusalsAhead(t *testing.T, u *user) {
	u.try("check", "--gpus", "4", "--", "true").exits(1).says("needs 4 of requests.nvidia.com/gpu", "allows 2")
	for _, c := range []struct {
		flags []string
		want  string
	}{
		{[]string{"--volume", "scratch"}, "has no claim scratch"},
		{[]string{"--volume", kuberig.ToolsClaim}, "is ReadOnlyMany"},
		{[]string{"--namespace", "default"}, "you may not create jobs"},
		{[]string{"--run-as", "0"}, "violates PodSecurity"},
		{[]string{"--pod", "{spec: {hostNetwork: true}}"}, "hostNetwork=true"},
		{[]string{"--pod", "{spec: {priorityClasName: low}}"}, "priorityClasName"},
		{[]string{"--queue", "main"}, "has no Kueue"},
	} {
		u.addTarget("there", c.flags...)
		s := u.try("check", "--", "true").exits(1)
		s.says(c.want)
		if strings.Contains(s.stderr.String(), "starting a small pod") {
			t.Errorf("something was made before the check had passed: %s", s)
		}
	}
}
