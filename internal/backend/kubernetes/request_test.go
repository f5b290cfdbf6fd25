//go:build linux

package kubernetes_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend/kubernetes"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

const (
	podSpec   = "0.spec.template.spec."
	container = podSpec + "containers.0."
	nodeTerms = podSpec + "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
)

// itemsOf returns the objects of a plan's request, after its check.
func itemsOf(t *testing.T, b *kubernetes.Backend, p *plan.Plan) any {
	t.Helper()
	request, problems := b.Prepare(t.Context(), p, key)
	testenv.Must(t, problems.Err())
	var list object
	testenv.Must(t, json.Unmarshal([]byte(request.Text), &list))
	return list["items"]
}

func wantFields(t *testing.T, items any, want map[string]string) {
	t.Helper()
	for path, value := range want {
		testenv.Equal(t, path, jsonAt(items, path), value)
	}
}

func TestPlainPodIsRestrictedAndBounded(t *testing.T) {
	b, p := newServer(t).newRun("", role("main", 2, plan.Resources{}))
	wantFields(t, itemsOf(t, b, p), map[string]string{
		"0.spec.completions":                     "2",
		"0.spec.backoffLimit":                    "0",
		"0.spec.ttlSecondsAfterFinished":         "3600",
		"0.spec.successPolicy":                   `{"rules":[{"succeededIndexes":"0"}]}`,
		podSpec + "automountServiceAccountToken": "false",
		podSpec + "activeDeadlineSeconds":        "6600", // An hour, 35 minutes to gather, and 15 to save.
		podSpec + "securityContext": `{"runAsGroup":1000,"runAsNonRoot":true,"runAsUser":1000,` +
			`"seccompProfile":{"type":"RuntimeDefault"}}`,
		container + "securityContext": `{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]}}`,
		container + "resources":       `{"limits":{"cpu":"1","memory":"2Gi"},"requests":{"cpu":"1","memory":"2Gi"}}`,
		container + "image":           `"python:3.12"`,
		"1":                           "null",
	})
}

func TestRolesShareAJobIfTheyCan(t *testing.T) {
	s := newServer(t)
	roles := []plan.Role{
		role("learner", 1, plan.Resources{GPUs: 2, GPUType: "H100", Memory: 1500 * units.MB}),
		role("actor", 3, plan.Resources{CPUs: 4}),
		role("judge", 1, plan.Resources{CPUs: 4}),
	}
	b, p := s.newRun("", roles...)
	p.Resume = &plan.Resume{Signal: "USR1", Grace: time.Minute, MaxAttempts: 3}
	items := itemsOf(t, b, p)
	wantFields(t, items, map[string]string{
		container + "resources.limits":            `{"cpu":"2","memory":"1500Mi","nvidia.com/gpu":"2"}`,
		podSpec + "terminationGracePeriodSeconds": "140",
		"1.metadata.name":                         `"sortie-` + runID + `-r1"`,
		"1.spec.completions":                      "4",
		"1.spec.backoffLimit":                     "12",
		"1.spec.successPolicy":                    "null",
		"2":                                       "null",
	})
	if script := jsonAt(items, "1.spec.template.spec.containers.0.command.2"); !strings.Contains(script, "--placement 1,4") {
		t.Errorf("the second Job runs %s", script)
	}

	p.Packed = true
	wantFields(t, itemsOf(t, b, p), map[string]string{
		"0.spec.completions":           "5",
		container + "resources.limits": `{"cpu":"4","memory":"8Gi","nvidia.com/gpu":"2"}`,
		"1":                            "null",
	})
}

func TestGPUsAreChosenByModel(t *testing.T) {
	s := newServer(t)
	termsFor := func(keys, model string) string {
		b, p := s.newRun(keys, role("main", 1, plan.Resources{GPUs: 1, GPUType: model}))
		return jsonAt(itemsOf(t, b, p), nodeTerms)
	}
	in := func(label, values string) string {
		return `{"key":"` + label + `","operator":"In","values":[` + values + `]}`
	}

	terms := termsFor("", "A100-80GB")
	for _, want := range []string{
		in("nvidia.com/gpu.product", `"NVIDIA-A100-SXM4-80GB","NVIDIA-A100-80GB-PCIe"`),
		in("cloud.google.com/gke-accelerator", `"nvidia-a100-80gb"`), "A100_NVLINK_80GB", "p4de.24xlarge",
	} {
		if !strings.Contains(terms, want) || strings.Contains(terms, "40GB") || strings.Contains(terms, `"a100"`) {
			t.Errorf("want %s and no smaller A100 in %s", want, terms)
		}
	}
	testenv.Equal(t, "any model", termsFor("", ""), "null")

	// The target's own word replaces the table, and the overlay's condition still holds.
	zone := "pod: {spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
		"{nodeSelectorTerms: [{matchExpressions: [" + in("zone", `"a"`) + "]}]}}}}}\n"
	testenv.Equal(t, "an offer", termsFor(zone+"accelerators: [a100=pool=big]", "A100"),
		`[{"matchExpressions":[`+in("zone", `"a"`)+","+in("pool", `"big"`)+`]}]`)

	b, p := s.newRun("accelerators: [A100=nvidia.com/a100]", role("main", 1, plan.Resources{GPUs: 2, GPUType: "A100"}))
	wantFields(t, itemsOf(t, b, p), map[string]string{
		container + "resources.limits": `{"cpu":"2","memory":"16Gi","nvidia.com/a100":"2"}`,
		nodeTerms:                      "null",
	})

	b, p = s.newRun("", role("main", 1, plan.Resources{GPUs: 1, GPUType: "RTX-3090"}))
	_, problems := b.Prepare(t.Context(), p, key)
	wantError(t, problems, "does not know how this cluster labels a RTX-3090")
	s.put("nodes/g", `{"metadata": {"labels": {"nvidia.com/gpu.product": "NVIDIA-GeForce-RTX-3090"}},
		"status": {"allocatable": {"nvidia.com/gpu": "4"}}}`)
	testenv.Equal(t, "a model that a node has", termsFor("", "RTX-3090"),
		`[{"matchExpressions":[`+in("nvidia.com/gpu.product", `"NVIDIA-GeForce-RTX-3090"`)+`]}]`)
}

func TestTPUSliceGetsItsTopologyAndNames(t *testing.T) {
	s := newServer(t)
	b, p := s.newRun("", role("main", 1, plan.Resources{TPU: "v5litepod-16"}))
	items := itemsOf(t, b, p)
	wantFields(t, items, map[string]string{
		"0.spec.completions":           "4",
		container + "resources.limits": `{"cpu":"4","google.com/tpu":"4","memory":"32Gi"}`,
		podSpec + "subdomain":          `"sortie-` + runID + `"`,
		podSpec + "nodeSelector": `{"cloud.google.com/gke-tpu-accelerator":"tpu-v5-lite-podslice",` +
			`"cloud.google.com/gke-tpu-topology":"4x4","kubernetes.io/arch":"amd64","kubernetes.io/os":"linux"}`,
		"1.spec": `{"clusterIP":"None","selector":{"job-name":"sortie-` + runID + `"}}`,
	})

	for want, r := range map[string]plan.Role{
		"no slice such as tpu-v2-8": role("main", 1, plan.Resources{TPU: "v2-8"}),
		"only one TPU slice":        role("main", 2, plan.Resources{TPU: "v4-16"}),
	} {
		b, p = s.newRun("", r)
		_, problems := b.Draft(p, key)
		wantError(t, problems, want)
	}
}

func TestQueues(t *testing.T) {
	s := newServer(t)
	s.put("localqueues/main", "{}")
	for keys, want := range map[string][]string{
		"queue: main": {`"kueue.x-k8s.io/queue-name":"main"`, `"suspend":true`},
		"queue: main\nscheduler: volcano": {
			`"schedulerName":"volcano"`, `"scheduling.volcano.sh/group-min-member":"3"`, `"scheduling.volcano.sh/queue-name":"main"`,
		},
		"queue: main\nscheduler: kai": {
			`"schedulerName":"kai-scheduler"`, `"kai.scheduler/batch-min-member":"3"`, `"kai.scheduler/queue":"main"`,
		},
	} {
		b, p := s.newRun(keys, role("main", 3, plan.Resources{}))
		job := jsonAt(itemsOf(t, b, p), "0")
		for _, part := range want {
			if !strings.Contains(job, part) {
				t.Errorf("%q gives no %s in %s", keys, part, job)
			}
		}
	}
}

func TestOverlayAddsChangesAndRemoves(t *testing.T) {
	b, p := newServer(t).newRun(`
pod:
  metadata: {labels: {project: "42"}}
  spec:
    securityContext: {runAsGroup: null, fsGroup: 7}
    containers:
    - env: [{name: HOME, value: /work}, {name: NEW, value: "1"}]
      resources: {limits: {rdma/ib: 1}}
    - {name: sidecar, image: other}`)
	wantFields(t, itemsOf(t, b, p), map[string]string{
		"0.metadata.labels.project":            `"42"`,
		podSpec + "securityContext.runAsGroup": "null",
		podSpec + "securityContext.fsGroup":    "7",
		container + "env.0":                    `{"name":"HOME","value":"/work"}`,
		container + "env.3":                    `{"name":"NEW","value":"1"}`,
		container + "resources.limits":         `{"cpu":"1","memory":"2Gi","rdma/ib":1}`,
		podSpec + "containers.1":               `{"image":"other","name":"sidecar"}`,
	})
}

func TestBadKeysAreNamed(t *testing.T) {
	for keys, want := range map[string]string{
		"kubeconfig: config":                 "write it in full",
		"namespace: ../other":                "not a name in Kubernetes",
		"volume: shared/../other":            "is not a claim",
		"volume: shared/$HOME":               "is not a claim",
		"bucket: my-bucket":                  "write s3://name/folder",
		"{volume: shared, bucket: s3://lab}": "has both",
		"run_as: root":                       "write a number",
		"scheduler: volcano":                 "needs a queue",
		"accelerators: [A100]":               "MODEL=RESOURCE",
		"pod: {tolerations: []}":             "not a pod's template",
		"pod: '[1'":                          "not a pod's template",
		"pod_endpoint: minio:9000":           "not a base URL",
	} {
		t.Setenv("KUBECONFIG", t.TempDir()+"/none")
		_, err := readTarget(t, keys)
		wantError(t, err, want)
	}
}
