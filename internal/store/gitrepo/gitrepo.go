// Package gitrepo gives a job's working folder a small git repository, so that scripts and trackers
// can ask git for the commit, the branch, the nearest tag and whether the project had changes.
//
// It is made from the plan alone, with no git installed, and holds no history and no file's content.
// The commit is the real one. A replacement ref gives it a tree of the snapshot's paths, and as many
// empty ancestors as `git describe` must count to reach the nearest tag.
package gitrepo

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// Write makes the repository in a folder that holds the plan's code. It may be repeated.
// It leaves alone a repository that an earlier attempt or run has made for itself.
func Write(folder string, p *plan.Plan, code []snapshot.Entry) error {
	if p.Git == nil {
		return nil
	}
	dir := filepath.Join(folder, ".git")
	if mirror.IsGivenRepository(dir) {
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	_ = os.Remove(dir) // A write that was cut off may have left it empty.
	if err := os.Mkdir(dir, 0o777); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}

	// The mark comes first, so that none of the rest is ever taken for a file of the job's.
	const explanation = "sortie made this repository. It has no history, and does not come home with the job's files.\n"
	if err := os.WriteFile(filepath.Join(dir, mirror.RepositoryMark), []byte(explanation), 0o666); err != nil {
		return err
	}
	for _, sub := range []string{"info", "objects/pack", "refs"} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o777); err != nil {
			return err
		}
	}
	files, err := build(p.GitCommit, p.Git, code)
	if err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o666); err != nil {
			return err
		}
	}
	return nil
}

// build returns the repository's files, by their paths in .git.
func build(head string, git *plan.Git, code []snapshot.Entry) (map[string][]byte, error) {
	objects := newPack(len(head))
	if objects.add(commitObject, []byte(git.Commit)).String() != head {
		return nil, fmt.Errorf("the plan's copy of commit %s is damaged", head)
	}
	tracked := trackedFiles(objects, git, code)
	line := addCommits(objects, git, addTree(objects, tracked, ""))

	refs := map[string]string{"refs/replace/" + head: line[0]}
	line[0] = head
	headFile := head
	if git.Branch != "" {
		headFile = "ref: refs/heads/" + string(git.Branch)
		refs["refs/heads/"+string(git.Branch)] = head
	}
	for _, tag := range git.Tags {
		refs["refs/tags/"+string(tag.Name)] = addTag(objects, git, tag, line[tag.Distance])
	}

	settings, err := formatConfig(git, objects.format)
	if err != nil {
		return nil, err
	}
	name, pack, packIndex := objects.encode()
	return map[string][]byte{
		"HEAD":         []byte(headFile + "\n"),
		"config":       settings,
		"packed-refs":  formatRefs(refs),
		"shallow":      []byte(line[len(line)-1] + "\n"),
		"index":        formatIndex(objects, tracked),
		"info/exclude": formatExcludes(git.Untracked),

		"objects/pack/" + name + ".pack": pack,
		"objects/pack/" + name + ".idx":  packIndex,
	}, nil
}

// header returns the line of a commit's header that starts with a name, or "".
func header(commit text.Raw, name string) string {
	headers, _, _ := strings.Cut(string(commit), "\n\n")
	for line := range strings.Lines(headers + "\n") {
		if strings.HasPrefix(line, name+" ") {
			return line
		}
	}
	return ""
}

// addCommits adds the replacement of the real commit, and its ancestors. It returns their ids, the newest first.
func addCommits(objects *pack, git *plan.Git, tree objectID) []string {
	depth := 0
	for _, tag := range git.Tags {
		depth = max(depth, tag.Distance)
	}
	people := header(git.Commit, "author") + header(git.Commit, "committer") + header(git.Commit, "encoding")

	line := make([]string, depth+1)
	var parent string
	for i := range slices.Backward(line) {
		message := "sortie does not send history\n"
		if i == 0 {
			_, message, _ = strings.Cut(string(git.Commit), "\n\n")
		}
		line[i] = objects.add(commitObject, fmt.Appendf(nil, "tree %s\n%s%s\n%s", tree, parent, people, message)).String()
		parent = "parent " + line[i] + "\n"
	}
	return line
}

// addTag returns the id that a tag's ref must hold.
func addTag(objects *pack, git *plan.Git, tag plan.GitTag, commit string) string {
	if !tag.Annotated {
		return commit
	}
	tagger := strings.Replace(header(git.Commit, "committer"), "committer", "tagger", 1)
	content := fmt.Appendf(nil, "object %s\ntype commit\ntag %s\n%s\n%[2]s\n", commit, tag.Name, tagger)
	return objects.add(tagObject, content).String()
}

func formatRefs(refs map[string]string) (content []byte) {
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		content = fmt.Appendf(content, "%s %s\n", refs[name], name)
	}
	return content
}

func formatConfig(git *plan.Git, format objectFormat) ([]byte, error) {
	settings := config.New()
	core := settings.Section("core")
	core.SetOption("repositoryformatversion", "0")
	if format.name != sha1Format.name {
		core.SetOption("repositoryformatversion", "1")
		settings.Section("extensions").SetOption("objectformat", format.name)
	}
	core.SetOption("bare", "false")
	core.SetOption("usereplacerefs", "true")
	if git.Abbreviation > 0 {
		core.SetOption("abbrev", fmt.Sprint(git.Abbreviation))
	}
	settings.Section("gc").SetOption("auto", "0") // It would trip over the objects that were not sent.
	for _, name := range slices.Sorted(maps.Keys(git.Remotes)) {
		remote := settings.Section("remote").Subsection(name)
		remote.SetOption("url", git.Remotes[name])
		remote.SetOption("fetch", "+refs/heads/*:refs/remotes/"+name+"/*")
	}

	var content strings.Builder
	err := config.NewEncoder(&content).Encode(settings)
	return []byte(content.String()), err
}

var globSyntax = text.Pattern(`[\\*?\[ ]`)

// formatExcludes hides every file that is not tracked, such as inputs and results, but those that git listed at the submit.
func formatExcludes(untracked []text.Raw) []byte {
	content := []byte("*\n!*/\n")
	for _, name := range untracked {
		pattern := globSyntax().ReplaceAllString(string(name), `\$0`)
		if pattern == "" || strings.HasSuffix(pattern, "/") {
			pattern += "**"
		}
		content = fmt.Appendf(content, "!/%s\n", strings.ReplaceAll(pattern, "\n", "?"))
	}
	return content
}
