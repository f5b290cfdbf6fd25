//go:build e2e && linux

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestWrongUsage(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.write(map[string]string{"train.py": ""})
	for _, c := range []struct {
		args string
		code int
		says string
	}{
		{"stauts", 2, "status"}, {"ls extra", 2, "sortie ls --help"}, {"ls --state done", 2, "succeeded"}, {"logs --tail -1", 2, "--tail"},
		{"rm", 2, "sortie rm --help"}, {"target add x", 2, "kind"}, {"target frob", 2, "frob"}, {"check --nope", 2, "after --"}, {"gc --older-than 5", 2, "5s or 5m"},
		{"status", 1, "no runs yet"}, {"logs nope", 1, "sortie ls"}, {"check --on tere -- true", 1, "did you mean there"}, {"ls --on nope", 1, "no target"},
		{"run", 125, "nothing to run"}, {"run train.py", 125, "sortie run -- python train.py"}, {"run python train.py", 125, "sortie run -- python train.py"},
		{"run --time 60 -- true", 125, "60s or 60m"}, {"run --gpus= -- true", 125, "--gpus is empty"}, {"run --lr 1", 125, "after --"}, {"wait", 125, "no runs yet"},
	} {
		u.try(strings.Fields(c.args)...).exits(c.code).prints("").says("error: ", "fix: ", c.says)
	}
}

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	commands := regexp.MustCompile(`(?m)^  (\w+)  `).FindAllStringSubmatch(u.ok("--help").out(), -1)
	equal(t, "commands", len(commands), 26)
	for _, command := range commands {
		if name := command[1]; name != "help" && name != "completion" {
			u.ok(name, "--help").says("Examples:\n  sortie ")
		}
	}
	id := u.submit("--", "true")
	u.ok("completion", "bash").says("__complete")
	u.ok("__complete", "logs", "").says(id)
	u.ok("__complete", "run", "--on", "").says("local", "there")
}

// Scripts depend on these names.
func TestJSONFields(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	keys := func(object map[string]any) string { return strings.Join(slices.Sorted(maps.Keys(object)), " ") }
	one := func(args ...string) string {
		return keys(decode[map[string]any](u.ok(append([]string{"--json"}, args...)...)))
	}
	first := func(args ...string) string { return keys(decode[[]map[string]any](u.ok(append(args, "--json")...))[0]) }
	u.ok("ls", "--json").prints("[]\n")

	const summary = "attempt created ended exit_code id message name native_id reason snapshot started state target"
	const view = "attempt command created ended exit_code id message name native_id reason roles snapshot started state target timeline"
	u.ok("run", "-d", "--json", "--", "sleep", "600").says(`"reason": null`, `"exit_code": null`, `"started": null`, `"attempt": 1`)
	for _, c := range [][2]string{
		{one("cancel"), summary}, {one("run", "--", "echo", "hi"), view}, {one("wait"), summary}, {one("status"), view}, {first("ls"), summary},
		{one("why"), "cause evidence fix summary"}, {one("logs"), "attempt index role text"}, {one("collect"), "bytes dir files id"}, {one("check", "--", "true"), "notes problems request"},
		{one("rm", "latest"), "removed"}, {first("gc"), "bytes files target too_new_bytes"}, {first("target", "ls"), "default host kind name root"},
		{one("version"), "format go platform runner version"},
	} {
		equal(t, "the fields", c[0], c[1])
	}
}

func TestNamingRuns(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	older, newer := u.submit("--name", "same", "--", "true"), u.submit("--name", "same", "--", "exit 4")
	for ref, want := range map[string]string{older: older, older[:10]: older, "same": newer, "latest": newer} {
		equal(t, ref, u.status(ref).ID, want)
	}
	u.try("status", older[:2]).exits(1).says(older, newer)
	u.try("wait", older, newer).exits(4)
	equal(t, "failed runs", len(u.list("--state", "failed")), 1)
	equal(t, "runs elsewhere", len(u.list("--on", "local")), 0)
}

func TestCollectSparesTheUsersOwnFiles(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.ok("run", "--", "echo new > model")
	u.write(map[string]string{"mine/work/model": "precious"})
	u.try("collect", "--to", "mine").exits(1).says("work/model")
	for range 2 {
		u.ok("collect", "--to", "my results").prints("my results\n")
	}
}

func TestManySubmitsAtOnce(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.write(map[string]string{"a": "shared"})
	var all []*session
	for i := range 22 {
		all = append(all, u.start("run", "--", fmt.Sprint("cat a; echo ", i)))
	}
	for i, s := range all {
		s.wait().exits(0).prints(fmt.Sprintf("shared%d\n", i))
	}
	equal(t, "runs", [2]int{len(u.list()), len(u.list("--all"))}, [2]int{20, 22})
}

func TestBrokenIndexNeverFailsARun(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	index := filepath.Join(u.home, "index")
	testenv.Write(t, u.home, map[string]string{"index": "not a folder"})
	u.ok("run", "--", "echo", "ran").prints("ran\n").says("cannot update the local list")
	testenv.Must(t, os.Remove(index))
	id := u.list("--refresh")[0].ID

	testenv.Write(t, index, map[string]string{id + ".json": "{"})
	u.ok("ls").says("is damaged")
	equal(t, "the rebuilt entry", u.list("--refresh")[0].ID, id)
}

func TestOwnFoldersAreNeverSent(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.home, u.root = filepath.Join(u.dir, "state"), filepath.Join(u.dir, "root")
	u.addTarget("there", "--default")
	u.write(map[string]string{"a": ""})
	for range 2 {
		u.ok("run", "--", "ls", "-A").prints("a\n")
	}
	equal(t, "sortie-runs/.gitignore", u.collected("../.gitignore"), "*\n")
}

func TestLargeResultsWaitToBeAskedFor(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.ok("run", "--", `dd if=/dev/null of="$SORTIE_OUTPUT/sparse" bs=1048576 seek=1100 2>/dev/null`).says("1.1 GB", "sortie collect")
	if _, err := os.Stat(filepath.Join(u.dir, "sortie-runs", u.list()[0].ID, "outputs", "sparse")); err == nil {
		t.Error("it was collected")
	}
}
