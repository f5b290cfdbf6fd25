//go:build e2e && linux

package e2e

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/sortie/sortie/test/kuberig"
	"github.com/sortie/sortie/test/testenv"
)

// handWrittenJob is what a site's manual has its users write: a name, and a script to run with the claim at /data.
const handWrittenJob = `
apiVersion: batch/v1
kind: Job
metadata: {name: %s}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: data, persistentVolumeClaim: {claimName: ` + kuberig.Claim + `}}]
      containers:
      - name: main
        image: ` + kuberig.Image + `
        command: [sh, -c, %q]
        resources: {limits: {cpu: 1, memory: 1Gi}}
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: data, mountPath: /data}]
`

// byHandOnKubernetes returns a user whose calls take no detour through a link, and the pod by which
// kubectl reaches the claim. Both sides' pods are up before anything is timed.
func byHandOnKubernetes(b *testing.B) (u *user, pod string) {
	u = newKubernetesUser(b, ownCluster(b), onClaim)
	u.env = append(u.env, "KUBECONFIG="+u.cluster.Kubeconfig())
	u.ok("check", "--", "true")

	u.kubectlWith(fmt.Sprintf(handWrittenJob, "files", "sleep 86400"), "create", "-f", "-")
	u.kubectl("wait", "job/files", "--for", "jsonpath={.status.ready}=1", "--timeout", "5m")
	return u, u.objects("pods", "job-name=files")[0]
}

// firstLineOf returns once `kubectl logs -f` has printed one. That command fails while the pod is starting.
func (u *user) firstLineOf(job string) {
	for {
		logs := u.cluster.Kubectl("logs", "-f", "job/"+job)
		output, err := logs.StdoutPipe()
		testenv.Must(u.t, err)
		testenv.Must(u.t, logs.Start())
		hasLine := bufio.NewScanner(output).Scan()
		_ = logs.Process.Kill()
		_ = logs.Wait()
		if hasLine {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// BenchmarkKubernetesFirstLine edits one file of a large tree, and waits for the job's first line.
// The peer is `kubectl cp` of the tree, a hand-written Job, and `kubectl logs -f`.
func BenchmarkKubernetesFirstLine(b *testing.B) {
	u, pod := byHandOnKubernetes(b)
	writeTree(b, u.dir, treeFiles)
	edits := 0
	edit := func() string {
		edits++
		line := "edit " + strconv.Itoa(edits)
		u.write(map[string]string{"train.sh": "echo " + line})
		return line
	}

	own := func() time.Duration {
		line := edit()
		began := time.Now()
		follower := u.start("run", "--no-collect", "--", "sh", "train.sh").awaits(line + "\n")
		took := time.Since(began)
		follower.wait().exits(0)
		return took
	}
	peer := func() time.Duration {
		edit()
		name := "train-" + strconv.Itoa(edits)
		began := time.Now()
		testenv.Must(b, u.cluster.Kubectl("cp", u.dir, pod+":/data/"+name).Run())
		u.kubectlWith(fmt.Sprintf(handWrittenJob, name, "cd /data/"+name+" && sh train.sh"), "create", "-f", "-")
		u.firstLineOf(name)
		took := time.Since(began)
		testenv.Must(b, os.RemoveAll(filepath.Join(u.cluster.Volume(), name)))
		return took
	}
	own()
	versus(b, 0.5, own, peer)
}

// BenchmarkKubernetesCollect brings 1 GB home from the claim. The peer is `kubectl cp`.
func BenchmarkKubernetesCollect(b *testing.B) {
	u, pod := byHandOnKubernetes(b)
	u.ok("run", "--no-collect", "--", `head -c 1073741824 /dev/urandom > "$SORTIE_OUTPUT/model"`)
	model := "/data" + u.root[len(claimPath):] + "/runs/" + u.status().ID + "/outputs/model"
	home := filepath.Join(b.TempDir(), "home")
	checkAndRemove := func(file string) {
		info, err := os.Stat(file)
		testenv.Must(b, err)
		equal(b, "its size", info.Size(), 1<<30)
		testenv.Must(b, os.RemoveAll(home))
	}

	var memory float64
	versus(b, 1, func() time.Duration {
		took, peak := u.measured("collect", "--to", home)
		memory = max(memory, peak)
		checkAndRemove(home + "/outputs/model")
		return took
	}, func() time.Duration {
		began := time.Now()
		testenv.Must(b, u.cluster.Kubectl("cp", pod+":"+model, home+"/model").Run())
		took := time.Since(began)
		checkAndRemove(home + "/model")
		return took
	})
	b.ReportMetric(memory, "client-MB")
}
