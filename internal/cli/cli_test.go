//go:build unix

package cli

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/run"
)

func TestWrongUsage(t *testing.T) {
	u := newUser(t, map[string]string{"train.py": ""})
	for _, c := range []struct {
		args string
		code int
		says string
	}{
		{"stauts", 2, "status"},
		{"ls extra", 2, "sortie ls --help"},
		{"ls --state done", 2, "succeeded"},
		{"logs --tail -1", 2, "--tail"},
		{"rm", 2, "sortie rm --help"},
		{"target add x", 2, "kind"},
		{"target frob", 2, "frob"},
		{"check --nope", 2, "after --"},
		{"gc --older-than 5", 2, "5s or 5m"},
		{"forward latest http", 2, "is not a port"},
		{"logs -f --max-bytes 1KB", 2, "do not go together"},
		{"logs --max-bytes 0", 2, "8KB"},
		{"run -", 125, "no job on standard input"},
		{"why --exit-code 1", 2, "--exit-code is for logs"},
		{"status", 1, "no runs yet"},
		{"logs nope", 1, "sortie ls"},
		{"why train.py", 1, "sortie why --log train.py"},
		{"check --on tere -- true", 1, "did you mean there"},
		{"ls --on nope", 1, "no target"},
		{"connect there", 1, "no login to share"},
		{"run --dry-run", 1, "nothing to run"},
		{"run", 125, "nothing to run"},
		{"run train.py", 125, "sortie run -- python train.py"},
		{"run python train.py", 125, "sortie run -- python train.py"},
		{"run --time 60 -- true", 125, "60s or 60m"},
		{"run --gpus= -- true", 125, "--gpus is empty"},
		{"run --lr 1", 125, "after --"},
		{"wait", 125, "no runs yet"},
		{"shell --gpus 1", 125, "--gpus is for a new run"},
		{"shell --on there --role actor", 125, "--on starts a new one"},
	} {
		u.try(strings.Fields(c.args)...).exits(c.code).prints("").says("error: ", "fix: ", c.says)
	}
}

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	u := newUser(t, nil)
	commands := regexp.MustCompile(`(?m)^  ([a-z][\w-]*) +[A-Z]`).FindAllStringSubmatch(u.ok("--help").stdout, -1)
	clienttest.Equal(t, "the number of commands", len(commands), 33)
	for _, command := range commands {
		if name := command[1]; name != "help" && name != "completion" {
			u.ok(name, "--help").says("Examples:\n  sortie ")
		}
	}
}

func TestCompletion(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	id := u.submit("--", "true")
	u.ok("completion", "bash").says("__complete")
	u.ok("__complete", "logs", "").says(id)
	u.ok("__complete", "run", "--on", "").says("local", "there")
}

// Scripts depend on these names.
func TestJSONFields(t *testing.T) {
	u := newUser(t, nil)
	wantKeys := func(object map[string]any, want string) {
		t.Helper()
		clienttest.Equal(t, "the fields", strings.Join(slices.Sorted(maps.Keys(object)), " "), want)
	}
	one := func(args ...string) map[string]any {
		return decode[map[string]any](u.ok(append([]string{"--json"}, args...)...))
	}
	first := func(args ...string) map[string]any {
		return decode[[]map[string]any](u.ok(append(args, "--json")...))[0]
	}
	const summary = "attempt created ended exit_code id message name native_id reason snapshot started state target"
	const view = "attempt command created ended exit_code id message name native_id reason roles snapshot " +
		"started state target timeline"

	u.ok("ls", "--json").prints("[]\n")
	u.ok("run", "-d", "--json", "--", "sleep", "600").
		says(`"reason": null`, `"exit_code": null`, `"started": null`, `"attempt": 1`)
	wantKeys(one("cancel"), summary)
	wantKeys(one("run", "--", "echo", "hi"), view)
	wantKeys(one("wait"), summary)
	wantKeys(one("status"), strings.Replace(view, " id ", " folder id ", 1))
	wantKeys(first("ls"), strings.Replace(summary, " reason ", " project reason ", 1))
	wantKeys(one("why"), "cause evidence fix summary")
	wantKeys(one("logs"), "attempt index role text")
	wantKeys(one("collect"), "bytes dir files id")
	wantKeys(one("check", "--", "true"), "notes problems request")
	wantKeys(one("rm", "latest"), "removed")
	wantKeys(first("gc"), "bytes files target too_new_bytes")
	wantKeys(first("target", "ls"), "default host kind name root")
	wantKeys(one("version"), "format go platform runner version")
}

func TestNamingRuns(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	older := u.submit("--name", "same", "--", "true")
	u.finish(older, "", 0)
	newer := u.submit("--name", "same", "--", "exit 4")
	u.finish(newer, "", 4)

	for ref, want := range map[string]string{older: older, older[:10]: older, "same": newer, "latest": newer} {
		clienttest.Equal(t, ref, decode[run.View](u.ok("status", "--json", ref)).ID, want)
	}
	u.try("status", older[:2]).exits(1).says(older, newer)
	u.try("wait", older, newer).exits(4)
	clienttest.Equal(t, "the failed runs", len(u.list("--state", "failed")), 1)
	clienttest.Equal(t, "the runs elsewhere", len(u.list("--on", "local")), 0)
	u.try("rerun", "same", "sh", "other.sh").exits(125).says("sortie rerun same -- sh other.sh")
}

func TestHarmfulCommandsDoNotGuessAtAnotherProjectsRun(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	id := u.submit("--", "true")
	t.Chdir(t.TempDir())

	u.ok("status").says(id)
	u.try("cancel").exits(1).says("no run was started from")
	u.try("rm", "latest").exits(1).says("no run was started from")
	u.ok("cancel", id).says("run " + id + " cancelled")
}
