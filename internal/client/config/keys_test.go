package config

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

// ownValues has a value for each key that a kind declares.
var ownValues = map[string]any{
	"partition":       "gpu",
	"account":         "010",
	"qos":             "high",
	"sbatch_options":  []string{"--constraint=v100"},
	"layout":          "packed",
	"project":         "my-project",
	"bucket":          "gs://my-bucket/runs",
	"service_account": "jobs@example.test",
	"inherited_roles": true,
	"region":          "us-central1",
	"web_access":      true,
	"zone":            "us-west4-a",
	"keeper":          "none",
	"network":         "my-network",
	"subnet":          "my-subnet",
	"internal_ips":    true,
	"network_tags":    []string{"my-tag"},
	"shielded_vm":     true,
	"boot_image":      "my-image",
	"runtime_version": "my-runtime",
	"endpoint":        "http://example.test",

	"constraint":       "cpu",
	"gpu_partition":    "gh",
	"gpu_constraint":   "gpu",
	"gpu_type":         "h100",
	"gpu_request":      "per-node",
	"memory_request":   "none",
	"task_request":     "per-node",
	"skip_sbatch_test": true,

	"kubeconfig":   "~/no-kubeconfig",
	"context":      "my-context",
	"namespace":    "lab",
	"volume":       "shared/ada",
	"image":        "lab/base:1",
	"run_as":       "0",
	"queue":        "main",
	"scheduler":    "kai",
	"accelerators": []string{"A100=nvidia.com/a100"},
	"pod":          "{spec: {priority: 1}}",
	"pod_endpoint": "http://minio.test",
	"pod_identity": true,
}

// fullEntry returns an entry with every key that a kind takes.
func fullEntry(t *testing.T, kind backend.Kind) Entry {
	e := Entry{Kind: kind.Name, Envs: map[string]string{"A": "1"}, Setup: []string{"true"}, Own: map[string]any{}}
	if takes(kind, "host") {
		e.Host = "box"
		e.SSHArgs = []string{"-F", "my config"}
	}
	if takes(kind, "root") {
		e.Root = "/runs"
		e.Cache = "/cache"
		e.Modules = []string{"cuda"}
	}
	if takes(kind, "engine") {
		e.Engine = "podman"
	}
	if takes(kind, "build") {
		e.Build = "job"
	}
	for _, key := range kinds.Keys() {
		if ownValues[key.Name] == nil {
			t.Fatalf("ownValues lacks %s", key.Name)
		}
		if takes(kind, key.Name) {
			e.Own[key.Name] = ownValues[key.Name]
		}
	}
	if takes(kind, "volume") { // It stands in place of a bucket.
		delete(e.Own, "bucket")
	}
	return e
}

func TestEveryKeyOfEveryKindIsWrittenAndRead(t *testing.T) {
	const (
		endpoint  = `"google":{"endpoint":"http://example.test"}`
		account   = `"service_account":"jobs@example.test","endpoint":"http://example.test","inherited_roles":true`
		hostSetup = `"setup":{"modules":["cuda"],"envs":[{"name":"A","value":"1"}],"steps":["true"]}`
		cloudEnd  = `"name":"new","root":"gs://my-bucket/runs","setup":{"envs":[{"name":"A","value":"1"}],"steps":["true"]}}`
	)
	userHome, err := os.UserHomeDir()
	testenv.Must(t, err)
	kubeconfig, err := json.Marshal(filepath.Join(userHome, "no-kubeconfig"))
	testenv.Must(t, err)

	// Runs and the index store targets in this form, so its keys must stay. The traits are left out here.
	want := map[string]string{
		"local": `{"cache":"/cache","engine":"podman",` + endpoint + `,"kind":"local","name":"new","root":"/runs",` +
			hostSetup + `}`,
		"ssh": `{"cache":"/cache","engine":"podman",` + endpoint + `,"host":"box","kind":"ssh","name":"new",` +
			`"root":"/runs",` + hostSetup + `,"ssh_args":["-F","my config"]}`,
		"slurm": `{"account":"010","build_in_job":true,"cache":"/cache","constraint":"cpu","engine":"podman",` + endpoint +
			`,"gpu_constraint":"gpu","gpu_partition":"gh","gpu_request":"per-node","gpu_type":"h100"` +
			`,"host":"box","kind":"slurm","memory_request":"none","name":"new","packed":true,"partition":"gpu"` +
			`,"qos":"high","root":"/runs","sbatch_options":["--constraint=v100"],` + hostSetup +
			`,"skip_sbatch_test":true,"ssh_args":["-F","my config"],"task_request":"per-node"}`,
		"kubernetes": `{"build_in_job":true,` + endpoint + `,"kind":"kubernetes","kubernetes":{"kubeconfig":[` + string(kubeconfig) +
			`],"context":"my-context","namespace":"lab","claim":"shared","folder":"ada","image":"lab/base:1","run_as":0,` +
			`"scheduler":"kai","queue":"main","accelerators":["A100=nvidia.com/a100"],"pod":{"spec":{"priority":1}},` +
			`"pod_endpoint":"http://minio.test","pod_identity":true},"name":"new","root":"/mnt/shared/ada",` +
			`"setup":{"envs":[{"name":"A","value":"1"}],"steps":["true"]}}`,
		"vertex": `{"google":{"project":"my-project","region":"us-central1",` + account +
			`,"web_access":true},"kind":"vertex",` + cloudEnd,
		"gce": `{"engine":"podman","google":{"project":"my-project","region":"us-west4","zone":"us-west4-a",` + account +
			`,"no_keeper":true,"network":"my-network","subnet":"my-subnet","internal_only":true,"shielded":true,` +
			`"network_tags":["my-tag"],"boot_image":"my-image","runtime_version":"my-runtime"},"kind":"gce",` + cloudEnd,
	}
	for _, kind := range kinds.Kinds {
		h := homeWith(t, "")
		testenv.Must(t, AddTarget(h, "new", fullEntry(t, kind), AddOptions{MakeDefault: true}))
		all, err := Load(h)
		testenv.Must(t, err)
		c, err := all.Get("")
		testenv.Must(t, err)
		if c.Traits == (plan.Traits{}) {
			t.Errorf("%s has no traits", kind.Name)
		}

		c.Traits = plan.Traits{}
		got, err := json.Marshal(c)
		testenv.Must(t, err)
		if string(got) != want[kind.Name] {
			t.Errorf("%s is read as %s", kind.Name, got)
		}
	}
}

func TestTheDocsNameEveryKey(t *testing.T) {
	var docs string
	pages, err := filepath.Glob("../../../docs/*.md")
	testenv.Must(t, err)
	for _, page := range pages {
		content, err := os.ReadFile(page)
		testenv.Must(t, err)
		docs += string(content)
	}
	// The fields include all of kinds.Keys.
	for key := range fieldsOf(&backend.Config{}) {
		if !strings.Contains(docs, "`"+key+"`") {
			t.Errorf("the docs do not name the key %s", key)
		}
	}
}
