//go:build linux

package kubernetes_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

const jobKey = "jobs/sortie-" + runID

// runPods plays the Job controller and a node: it runs each Job's command here, as its only pod.
func (s *server) runPods() {
	var running *exec.Cmd
	s.onChange = func(method, key string) {
		if method == http.MethodDelete {
			_ = running.Process.Signal(syscall.SIGTERM)
			return
		}
		made := s.objects[key]
		name := at(made, "metadata.name").(string)
		labels := object{"sortie/run": strings.TrimPrefix(name, "sortie-"), "job-name": name}
		s.objects["pods/only"] = object{"metadata": object{"labels": labels}, "status": object{"phase": "Running"}}

		script := at(made, "spec.template.spec.containers.0.command.2").(string)
		running = exec.Command("sh", "-c", strings.ReplaceAll(script, "$$", "$"))
		running.Env = append(os.Environ(), "JOB_COMPLETION_INDEX=0", "SORTIE_POD=only")
		if err := running.Start(); err != nil {
			s.t.Error(err)
		}
		go func() {
			_ = running.Wait()
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.objects, "pods/only")
		}()
	}
}

func TestConformance(t *testing.T) {
	s := newServer(t)
	s.runPods()
	self, err := os.Executable()
	testenv.Must(t, err)

	c := s.target("volume: shared")
	c.Root = testenv.Dir(t, map[string]string{"bin/runner-1": "#!/bin/sh\nexec " + text.Quote(self) + ` "$@"`})
	s.store = dir.Store(c.Root)
	backendtest.Run(t, s.open(c), s.store, *planFor(c))
}

// withSecrets returns the request of a run that has secrets and two Jobs.
func (s *server) withSecrets() (backend.Backend, backend.Request) {
	b, p := s.newRun("", role("learner", 1, plan.Resources{GPUs: 1}), role("actor", 2, plan.Resources{}))
	p.Roles[0].Secrets = []string{"TOKEN"}
	request, problems := b.Draft(p, key)
	testenv.Must(s.t, problems.Err())
	testenv.Must(s.t, b.KeepSecrets(s.t.Context(), p, []byte("hush")))
	return b, request
}

func TestFirstJobOwnsAllElse(t *testing.T) {
	s := newServer(t)
	b, request := s.withSecrets()
	receipt, err := b.Submit(t.Context(), request)
	testenv.Must(t, err)

	testenv.Equal(t, "the native id", receipt.Native, "sortie-"+runID)
	testenv.Equal(t, "what is made", s.made(), jobKey+" "+jobKey+"-r1 secrets/sortie-"+runID)
	for _, owned := range []string{jobKey + "-r1", "secrets/sortie-" + runID} {
		testenv.Equal(t, "the owner of "+owned, at(s.get(owned), "metadata.ownerReferences.0.uid"), any("uid-of-"+jobKey))
	}
	testenv.Equal(t, "the Secret", jsonAt(s.get("secrets/sortie-"+runID), "data"), `{"job":"aHVzaA=="}`)
	testenv.Equal(t, "the deadline", at(s.get(jobKey), "spec.activeDeadlineSeconds"), nil)
	if strings.Contains(string(request.Text), "aHVzaA") {
		t.Error("the request has the secret")
	}
}

func TestSubmitThatIsCutOffExpiresOrIsFinished(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	b, request := s.withSecrets()
	s.before = func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/secrets") {
			s.serve(httptest.NewRecorder(), r)
			refuse(w, http.StatusBadGateway, "the reply is lost")
			return true
		}
		return false
	}
	if _, err := b.Submit(t.Context(), request); !errors.Is(err, backend.ErrUnknownOutcome) {
		t.Fatalf("a lost reply gives %v", err)
	}
	testenv.Equal(t, "the deadline", jsonAt(s.get(jobKey), "spec.activeDeadlineSeconds"), "300")
	statuses, err := b.Status(t.Context(), []run.Key{key})
	testenv.Must(t, err)
	testenv.Equal(t, "the status", statuses[key], run.Status{Phase: run.PhaseQueued, Detail: "its submit is not complete", IsIncomplete: true})

	s.before = nil
	_, err = b.Submit(t.Context(), request)
	testenv.Must(t, err)
	testenv.Equal(t, "what is made", s.made(), jobKey+" "+jobKey+"-r1 secrets/sortie-"+runID)
	testenv.Equal(t, "the deadline", at(s.get(jobKey), "spec.activeDeadlineSeconds"), nil)
}

func TestRefusedSubmitLeavesNothing(t *testing.T) {
	s := newServer(t)
	b, request := s.withSecrets()
	s.before = func(w http.ResponseWriter, r *http.Request) bool {
		isSecret := strings.HasSuffix(r.URL.Path, "/secrets")
		if isSecret {
			refuse(w, http.StatusForbidden, "exceeded quota: count/secrets")
		}
		return isSecret
	}
	_, err := b.Submit(t.Context(), request)
	wantError(t, err, "count/secrets")
	testenv.Equal(t, "whether it is in doubt", errors.Is(err, backend.ErrUnknownOutcome), false)
	testenv.Equal(t, "what is left", s.made(), "")

	// Another process has no secrets to send.
	other, _ := s.newRun("")
	_, err = other.Submit(t.Context(), request)
	wantError(t, err, "missing-secret")
	testenv.Equal(t, "what is left", s.made(), "")
}

func TestDialReachesTheNewestPodOfThatName(t *testing.T) {
	s := newServer(t)
	for name, is := range map[string]struct{ day, phase string }{"old": {"01", "Running"}, "new": {"02", "Pending"}} {
		s.put("pods/"+name, `{"metadata": {"creationTimestamp": "2026-01-`+is.day+`T00:00:00Z"},
			"spec": {"hostname": "node-0"}, "status": {"phase": "`+is.phase+`"}}`)
	}
	s.before = func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.RequestURI() != "/api/v1/namespaces/lab/pods/new/portforward?ports=80" {
			return false
		}
		socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"v4.channel.k8s.io"}})
		if err != nil {
			return true
		}
		_, asked, _ := socket.Read(r.Context())
		// Each channel begins with the port, and a message may be empty.
		for _, message := range []string{"\x00P\x00", "\x01P\x00", "", "\x00", "\x00you said ", string(asked)} {
			_ = socket.Write(r.Context(), websocket.MessageBinary, []byte(message))
		}
		_ = socket.Close(websocket.StatusNormalClosure, "")
		return true
	}

	b, _ := s.newRun("")
	conn, err := b.Dial(t.Context(), "node-0:80")
	testenv.Must(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte("hello"))
	testenv.Must(t, err)
	answer, err := io.ReadAll(conn)
	testenv.Must(t, err)
	testenv.Equal(t, "the answer", string(answer), "you said hello")

	_, err = b.Dial(t.Context(), "node-1:80")
	wantError(t, err, "no pod called node-1")
}
