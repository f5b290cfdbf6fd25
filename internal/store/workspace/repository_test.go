//go:build unix

package workspace

import (
	"crypto/sha1"
	"fmt"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

func TestOnlyARepositoryThatTheJobMadeIsItsOwn(t *testing.T) {
	const commit = "tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904\n\nfirst\n"
	r := newRun(t, map[string]string{"train.py": ""})
	r.Plan.Git = &plan.Git{Commit: commit, Branch: "main"}
	r.Plan.GitCommit = fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "commit %d\x00%s", len(commit), commit)))
	r.prepare()
	testenv.Equal(t, "its HEAD", r.job("cat .git/HEAD; mkdir -p clone/.git; touch clone/.git/HEAD"), "ref: refs/heads/main")

	var own []string
	for _, e := range r.shown(whileLive).Entries {
		own = append(own, string(e.Path))
	}
	testenv.Equal(t, "the job's files", fmt.Sprint(own), "[work/clone work/clone/.git work/clone/.git/HEAD]")
	r.tidy()
	testenv.Equal(t, "what is left", r.job("ls -A"), "clone")
}
