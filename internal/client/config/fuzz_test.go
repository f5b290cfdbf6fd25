package config

import (
	"os"
	"reflect"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/test/testenv"
)

// FuzzTargetsFile also edits the file, which must leave every other target as it was.
func FuzzTargetsFile(f *testing.F) {
	for _, file := range []string{
		"# mine\ndefault: cedar # for now\ntargets:\n  box: {kind: ssh, host: a, ssh_args: -F 'my config'}\n  cedar:\n    kind: slurm\n    modules: [cuda]\n    envs: {A: 010}\n    setup: |\n      one\n      two\n",
		"targets:\n  a: &a {kind: gce, project: p, zone: us-central1-f}\n  b: {<<: *a, bucket: gs://name/folder}\n  local: {root: /x}\n",
		"targets: {v: {kind: vertex, project: p, region: us-central1, endpoint: 'http://127.0.0.1:1'}}",
		"targets:\n  box:\n    kind: slurm\n    setup: >\n      one\n        two\n\n      three\n",
		"<<: {targets: {box: {kind: slurm}}}", "default: nowhere", "default:\ntargets:", "targets: &a {x: *a}", "[]", "\xff\xfet\x00", "",
	} {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		h := homeWith(t, file)
		before, err := Load(h)
		if err != nil {
			if p := problem.First(err); p.Message == "" || p.Fix == "" {
				t.Errorf("it is refused with %#v", p)
			}
			return
		}
		// An edit may be refused, and then changes nothing.
		edit := func(name string, change func() error) {
			was, _ := os.ReadFile(h.TargetsFile())
			if err := change(); err != nil {
				if is, _ := os.ReadFile(h.TargetsFile()); string(is) != string(was) {
					t.Fatalf("after %v the file is %q", err, is)
				}
				return
			}
			after, err := Load(h)
			testenv.Must(t, err)
			if !reflect.DeepEqual(after.without(name), before.without(name)) {
				t.Fatalf("an edit of %s turns\n%+v into\n%+v", name, before.without(name), after.without(name))
			}
			before = after
		}
		edit("added", func() error { return AddTarget(h, "added", Entry{Kind: "slurm"}, AddOptions{Replace: true}) })
		for _, c := range before.All {
			edit(c.Name, func() error { return Remove(h, c.Name) })
		}
	})
}
