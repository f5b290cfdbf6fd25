package config

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func homeWith(t *testing.T, file string) Home {
	dir := testenv.Dir(t, map[string]string{"targets.yaml": file})
	return Home{Config: dir, State: dir}
}

func TestEditsKeepCommentsAndValues(t *testing.T) {
	h := homeWith(t, "# my clusters\r\ntargets:\r\n  old: {kind: ssh, host: a} # the lab's\r\n")
	entry := Entry{Kind: "slurm", Host: "no", Own: map[string]any{"account": "010"}, Setup: []string{"echo a: b # c\n'x'"}, Envs: map[string]string{"A": "null"}}
	testenv.Must(t, AddTarget(h, "123", entry, AddOptions{MakeDefault: true}))
	all, err := Load(h)
	testenv.Must(t, err)
	c, _ := all.Get("")
	if got := fmt.Sprintln(c.Name, c.Host, c.Options.Text("account"), c.Setup, c.Root); got != "123 no 010 {[] [{A null}] [echo a: b # c\n'x']} ~/.sortie\n" {
		t.Error(got)
	}
	testenv.Must(t, Remove(h, "123"))
	if data, _ := os.ReadFile(h.TargetsFile()); string(data) != "# my clusters\ntargets:\n  old: {kind: ssh, host: a} # the lab's\n" {
		t.Errorf("%s", data)
	}
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	const file = "default: cedar # Zoë's\ntargets:\n  cedar:\n    kind: slurm\n    root: /données\n    modules: python/3.10, cuda\n    setup: |\n      one\n      two\n"
	forms := testenv.SavedForms(file)
	forms["pasted from a page"] = strings.ReplaceAll(file, "  ", "\u00a0\u00a0")
	for name, saved := range forms {
		h := homeWith(t, saved)
		for _, when := range []string{"as saved", "after an edit"} {
			all, err := Load(h)
			c, _ := all.Get("")
			if got := fmt.Sprintln(c.Name, c.Root, c.Setup); err != nil || got != "cedar /données {[python/3.10 cuda] [] [one\ntwo\n]}\n" {
				t.Errorf("%s, %s, gives %q, %v", name, when, got, err)
			}
			testenv.Must(t, AddTarget(h, "new", Entry{Kind: "slurm"}, AddOptions{Replace: true}))
		}
	}
}

func TestRefusedAddLeavesTheFileAlone(t *testing.T) {
	const file = "targets:\n    box:   {kind: ssh, host: a}\n"
	h := homeWith(t, file)
	for _, c := range []struct {
		name  string
		entry Entry
		want  string
	}{
		{"box", Entry{Kind: "ssh", Host: "b"}, "already a target box"},
		{"x", Entry{Kind: "ssh"}, "x: an ssh target needs a host"},
		{"x", Entry{Kind: "pbs"}, "not a choice"},
		{"x", Entry{Kind: "ssh", Host: "-oProxyCommand=x"}, "cannot start with -"},
		{"x", Entry{Kind: "ssh", Host: "a", Own: map[string]any{"partition": "gpu"}}, "no use for this"},
		{"local", Entry{Kind: "slurm"}, "taken"},
		{"a b", Entry{Kind: "slurm"}, "cannot be a target's name"},
	} {
		err := AddTarget(h, c.name, c.entry, AddOptions{})
		if data, _ := os.ReadFile(h.TargetsFile()); err == nil || !strings.Contains(err.Error(), c.want) || string(data) != file {
			t.Errorf("%+v gives %v, and leaves %q", c, err, data)
		}
	}
}

func TestAddsAtOnceAreAllKept(t *testing.T) {
	h := homeWith(t, "# nothing yet\n")
	var adds sync.WaitGroup
	for i := range 8 {
		adds.Go(func() {
			if err := AddTarget(h, fmt.Sprint("t", i), Entry{Kind: "slurm"}, AddOptions{}); err != nil {
				t.Error(err)
			}
		})
	}
	adds.Wait()
	if all, err := Load(h); err != nil || len(all.All) != 9 {
		t.Error(all, err)
	}
}

func TestReplacingAndRemovingKeepComments(t *testing.T) {
	h := homeWith(t, `# my clusters
default: cedar # for now
targets:
  # the lab's
  box: {kind: ssh, host: a} # under the desk
  cedar: # national
    kind: slurm
    # needs the VPN
    host: cedar # login 2
    qos: high # until May
    modules: [python] # 3.11
    setup:
      - ulimit -n 4096 # for the loader
  # old: {kind: ssh, host: b}
`)
	holds := func(texts ...string) {
		t.Helper()
		data, err := os.ReadFile(h.TargetsFile())
		testenv.Must(t, err)
		for _, want := range append(texts, "# my clusters\n", "# the lab's\n", "# old: {kind: ssh, host: b}\n") {
			if strings.Count(string(data), want) != 1 {
				t.Fatalf("want %q once in\n%s", want, data)
			}
		}
	}
	testenv.Must(t, AddTarget(h, "box", Entry{Kind: "ssh", Host: "c"}, AddOptions{Replace: true}))
	testenv.Must(t, AddTarget(h, "cedar", Entry{Kind: "slurm", Host: "fir", Modules: []string{"cuda"}, Setup: []string{"true"}}, AddOptions{Replace: true, MakeDefault: true}))
	holds("default: cedar # for now\n", "box: # under the desk\n", "cedar: # national\n", "# needs the VPN\n    host: fir # login 2\n",
		"# until May\n", "modules: [cuda] # 3.11\n", "# for the loader\n")
	testenv.Must(t, Remove(h, "cedar"))
	holds("box: # under the desk\n")
	testenv.Must(t, Remove(h, "box"))
	holds()
	testenv.Must(t, AddTarget(h, "new", Entry{Kind: "slurm"}, AddOptions{}))
	holds("new:\n")
}

func TestACommentBesideTargetsOutlastsThemAll(t *testing.T) {
	for _, file := range []string{"targets: # mine\n  box: {kind: slurm}\n", "targets: {box: {kind: slurm}} # mine\n"} {
		h := homeWith(t, file)
		testenv.Must(t, AddTarget(h, "box", Entry{Kind: "ssh", Host: "a"}, AddOptions{Replace: true}))
		testenv.Must(t, Remove(h, "box"))
		testenv.Must(t, AddTarget(h, "new", Entry{Kind: "slurm"}, AddOptions{}))
		if data, _ := os.ReadFile(h.TargetsFile()); string(data) != "targets: # mine\n  new:\n    kind: slurm\n" {
			t.Errorf("%q becomes %q", file, data)
		}
	}
}

func TestAnEditNeverChangesAnotherTarget(t *testing.T) {
	const shared = "targets:\n  a: &a {kind: slurm, qos: high}\n  b: *a\n"
	h := homeWith(t, shared)
	for _, err := range []error{Remove(h, "a"), AddTarget(h, "a", Entry{Kind: "slurm"}, AddOptions{Replace: true})} {
		if data, _ := os.ReadFile(h.TargetsFile()); err == nil || !strings.Contains(err.Error(), "share an anchor") || string(data) != shared {
			t.Errorf("%v leaves %q", err, data)
		}
	}

	h = homeWith(t, "targets:\n  a:\n    kind: slurm\n    setup: >\n      one \\\n        two\n")
	testenv.Must(t, AddTarget(h, "b", Entry{Kind: "slurm"}, AddOptions{}))
	all, _ := Load(h)
	if c, _ := all.Get("a"); fmt.Sprintf("%q", c.Setup.Steps) != `["one \\\n  two\n"]` {
		t.Errorf("a folded step becomes %q", c.Setup.Steps)
	}
}
