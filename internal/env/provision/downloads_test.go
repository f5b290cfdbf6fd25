//go:build linux || darwin

package provision

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

// newCluster returns a host with a login node, for a job with these download steps.
func newCluster(t *testing.T, steps ...text.Raw) testHost {
	h := newTestHost(t, "", plan.Needs{Download: steps})
	h.plan.Target.Traits.HasLoginNode = true
	h.send(map[string]string{"model.txt": "small"})
	return h
}

// jobVariables returns those that the job gets under `envs`.
func (h testHost) jobVariables() string {
	env := shell.Environ{}.WithEnvs(h.supplies().Envs(h.plan, &h.plan.Roles[0]))
	return strings.ReplaceAll(strings.Join(env.List(), " "), h.dir, "")
}

func TestDownloadsAreMadeOnlineOnceAndUsedOffline(t *testing.T) {
	h := newCluster(t, "name=$(cat model.txt)", `echo "$name $HF_HOME ${HF_HUB_OFFLINE-online} $RAYON_NUM_THREADS" >>"$CALLS"`)
	testenv.Write(t, h.dir, map[string]string{".cache/huggingface/token": ""})
	h.plan.Target.Setup.Steps = []text.Raw{"export HF_HUB_OFFLINE=1"}
	testenv.Must(t, h.ensure())
	testenv.Must(t, h.ensureFor(1))

	testenv.Equal(t, "the steps", h.calls(), "small /cache/downloads/huggingface online 4\n")
	testenv.Equal(t, "the job's variables", h.jobVariables(),
		"HF_DATASETS_OFFLINE=1 HF_HOME=/cache/downloads/huggingface HF_HUB_OFFLINE=1 "+
			"HF_TOKEN_PATH=/.cache/huggingface/token SORTIE_DOWNLOADS=/cache/downloads/files "+
			"TORCH_HOME=/cache/downloads/torch TRANSFORMERS_OFFLINE=1")
}

func TestTheJobsOwnFoldersAndChoiceOfOfflineHold(t *testing.T) {
	h := newCluster(t, `echo "$HF_HOME" >>"$CALLS"`)
	h.plan.Roles[0].Setup.Envs = []plan.Env{
		{Name: "HF_HOME", Value: "${HOME}/hf"},
		{Name: "TORCH_HOME", Value: "~/torch"},
		{Name: "HF_HUB_OFFLINE", Value: "0"},
	}
	testenv.Must(t, h.ensure())
	testenv.Equal(t, "the steps", h.calls(), "/hf\n")
	testenv.Equal(t, "the job's variables", h.jobVariables(),
		"HF_HOME=/hf HF_HUB_OFFLINE=0 SORTIE_DOWNLOADS=/cache/downloads/files TORCH_HOME=/torch")
}

func TestADownloadThatTheJobWouldNotFindFails(t *testing.T) {
	for step, want := range map[text.Raw]string{
		"echo 'Error: 404' >&2; false | cat; echo later":    "the job's `download` failed (it exited with 1): Error: 404",
		"mkdir data; head -c 2000000 /dev/zero >data/mnist": "wrote data/mnist beside the code",
		"echo hello >fetch.log":                             "<nil>",
	} {
		if got := fmt.Sprint(newCluster(t, step).ensure()); !strings.Contains(got, want) {
			t.Errorf("%s gives %s", step, got)
		}
	}

	h := newCluster(t, "true")
	h.plan.Roles[0].Setup.Envs = []plan.Env{{Name: "HF_HOME", Value: "${PWD}/hf"}}
	if got := fmt.Sprint(h.ensure()); !strings.Contains(got, "HF_HOME is a folder in the project") {
		t.Errorf("a cache in the project gives %s", got)
	}
}
