//go:build linux

package kubernetes_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/backend/kubernetes"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

// refusePods has admission turn every pod down.
func (s *server) refusePods(message string) {
	s.before = func(w http.ResponseWriter, r *http.Request) bool {
		isPod := r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/pods")
		if isPod {
			refuse(w, http.StatusForbidden, message)
		}
		return isPod
	}
}

func TestCheckFindsWhatWouldNeverRun(t *testing.T) {
	for name, c := range map[string]struct {
		keys    string
		prepare func(*server)
		// want is empty if the job may run.
		want string
	}{
		"a missing verb": {
			prepare: func(s *server) { s.denied = []string{"delete jobs", "get pods/exec"} },
			want:    "in the namespace lab you may not delete jobs, get pods/exec",
		},
		"a quota that is too small": {
			prepare: func(s *server) {
				s.put("resourcequotas/q", `{"spec": {"hard": {"limits.memory": "15Gi", "cpu": "4000m"}}}`)
			},
			want: "the job needs 16 GB of limits.memory, and the namespace's quota q allows 15 GB",
		},
		"a quota for other pods": {
			prepare: func(s *server) {
				s.put("resourcequotas/q", `{"spec": {"scopes": ["BestEffort"], "hard": {"pods": "0"}}}`)
			},
		},
		"a quota that is in use": {prepare: func(s *server) { s.refusePods(`pods "a" is forbidden: exceeded quota: q`) }},
		"no right to make bare pods": {
			prepare: func(s *server) { s.refusePods(`pods is forbidden: User "ada" cannot create resource "pods"`) },
		},
		"admission": {
			prepare: func(s *server) { s.refusePods(`pods "a" is forbidden: maximum cpu usage per Container is 1`) },
			want:    "maximum cpu usage per Container is 1; set the job's cpus",
		},
		"a missing claim": {
			prepare: func(s *server) {
				delete(s.objects, "persistentvolumeclaims/shared")
				s.put("persistentvolumeclaims/data", `{"spec": {"accessModes": ["ReadWriteMany"]}}`)
			},
			want: "has no claim shared; set the target's `volume` to one of these, or give it a `bucket`: data",
		},
		"a claim for one node": {
			prepare: func(s *server) {
				s.put("persistentvolumeclaims/shared", `{"spec": {"accessModes": ["ReadWriteOnce"]}}`)
			},
			want: "only one node can mount it, and the job has 2",
		},
		"a missing queue": {
			keys:    "queue: fast",
			prepare: func(s *server) { s.put("localqueues/slow", "{}") },
			want:    "has no queue fast; set the target's queue to one of these: slow",
		},
		"nodes without that GPU": {
			prepare: func(s *server) {
				s.put("nodes/g", `{"metadata": {"labels": {"nvidia.com/gpu.product": "Tesla-T4"}}, "status": {"allocatable": {"nvidia.com/gpu": "1"}}}`)
			},
			want: "warning nodes-unavailable: no node has the accelerators that main asks for, so it will wait unless the cluster adds one; " +
				"the nodes have: 1 node with 1 x Tesla-T4, as nvidia.com/gpu",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			c.prepare(s)
			before := s.made()
			b, p := s.newRun(c.keys, role("main", 2, plan.Resources{CPUs: 2, Memory: 8 * units.GB, GPUs: 1, GPUType: "L4"}))
			_, problems := b.Prepare(t.Context(), p, key)

			wantError(t, problems, c.want)
			testenv.Equal(t, "the number of problems", len(problems), min(1, len(c.want)))
			testenv.Equal(t, "the cluster's objects", s.made(), before)
		})
	}
}

func TestOnlyAClaimOfOneNodeIsHandedToTheGroup(t *testing.T) {
	s := newServer(t)
	s.put("persistentvolumeclaims/shared", `{"spec": {"accessModes": ["ReadWriteOnce"]}}`)
	b, p := s.newRun("")
	wantFields(t, itemsOf(t, b, p), map[string]string{
		podSpec + "securityContext.fsGroup": "1000",
		podSpec + "affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution.0.topologyKey": `"kubernetes.io/hostname"`,
	})
}

func TestDescriptionAndProposals(t *testing.T) {
	s := newServer(t)
	s.denied = []string{"list nodes", "create secrets"}
	s.put("persistentvolumeclaims/shared", `{"spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Ti"}}},
		"status": {"phase": "Bound"}}`)
	s.put("persistentvolumeclaims/disk", `{"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Ti"}}},
		"status": {"phase": "Pending"}}`)
	s.put("resourcequotas/q", `{"spec": {"hard": {"cpu": "12"}}, "status": {"used": {"cpu": "1500m"}}}`)
	s.put("localqueues/main", "{}")

	b := s.open(s.target(""))
	found, err := b.Describe(t.Context())
	testenv.Must(t, err)
	var got string
	for _, topic := range found.Topics {
		got += topic.Name + ": " + strings.Join(topic.Lines, " | ") + "\n"
	}
	for _, p := range found.Proposals {
		got += p.Key + "=" + p.Value + " "
	}
	testenv.Equal(t, "the description", got, `cluster: Kubernetes v1.34.3, context lab, namespace lab
you may: run jobs, reach a claim, open shells and ports | not give jobs secrets, for want of create secrets
claims: disk: 2 TB, ReadWriteOnce, Pending | shared: 1 TB, ReadWriteMany, Bound
quota: cpu: 1.5 of 12 in use
GPUs: you may not list the nodes; a model is asked for by the labels that most clusters give it
queues: kueue: main
context=lab namespace=lab volume=shared queue=main `)
	testenv.Equal(t, "the survey's problems", len(b.Survey(t.Context())), 0)
}

// pluginScript gives a token that the server refuses, and after that one which it takes.
const pluginScript = `#!/bin/sh
echo "$1 $GREETING $KUBERNETES_EXEC_INFO" >> "$0.calls"
token=good; [ "$(wc -l < "$0.calls")" -gt 1 ] || token=stale
echo '{"kind": "ExecCredential", "status": {"token": "'$token'", "expirationTimestamp": "2999-01-01T00:00:00Z"}}'
`

func TestPluginIsRunAgainOnlyIfItsTokenIsRefused(t *testing.T) {
	s := newServer(t)
	testenv.Write(t, s.dir, map[string]string{"bin/login": pluginScript})
	s.logInWith("{exec: {apiVersion: v1, command: bin/login, args: [get], env: [{name: GREETING, value: hi}], interactiveMode: Never}}")
	b, p := s.newRun("")
	itemsOf(t, b, p)

	calls, err := os.ReadFile(filepath.Join(s.dir, "bin/login.calls"))
	testenv.Must(t, err)
	const call = `get hi {"apiVersion":"v1","kind":"ExecCredential","spec":{"interactive":false}}` + "\n"
	testenv.Equal(t, "its calls", string(calls), call+call)
}

func TestLoginsThatFailSayWhy(t *testing.T) {
	for user, want := range map[string]string{
		"{token: bad}": "does not accept your credentials (Unauthorized); log in again",
		"{exec: {command: no-such-plugin, installHint: get it here}}": "no-such-plugin, which is not installed; get it here",
		"{exec: {command: 'false'}}":                                  "false, which failed",
		"{exec: {command: 'true'}}":                                   "gave no credential",
		"{tokenFile: missing}":                                        "missing: no such file",
		"{token: [hush]}":                                             "config is not a kubeconfig;",
	} {
		s := newServer(t)
		s.logInWith(user)
		_, err := s.open(s.target("")).Describe(t.Context())
		wantError(t, err, want)
	}
}

func TestRunsStayWithTheirClusterWhenKubectlMovesOn(t *testing.T) {
	s := newServer(t)
	config := filepath.Join(s.dir, "config")
	first := filepath.Join(s.dir, "first")
	t.Setenv("KUBECONFIG", fmt.Sprint(first, string(filepath.ListSeparator), config))
	submitted, err := readTarget(t, "volume: shared")
	testenv.Must(t, err)

	// The first file wins, and may use what the second has.
	testenv.Write(t, s.dir, map[string]string{"first": `
current-context: other
contexts: [{name: other, context: {cluster: lab, user: ada}}]`})
	moved, err := readTarget(t, "volume: shared")
	testenv.Must(t, err)
	testenv.Equal(t, "the namespace now", kubernetes.Kind.PlaceOf(moved.Options).Account, "default")
	itemsOf(t, s.open(submitted), planFor(submitted))

	testenv.Write(t, s.dir, map[string]string{"first": `clusters: [{name: lab, cluster: {server: "https://elsewhere.invalid"}}]`})
	wantError(t, s.open(submitted).LogIn(t.Context()), "the context lab now leads to another cluster")
}
