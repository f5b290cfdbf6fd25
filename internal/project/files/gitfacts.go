package files

import (
	"context"
	"net/url"
	"os/exec"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/secret"
)

// These bounds keep a plan small, and its repository quick to make.
const (
	mostStatusPaths = 200
	mostCommitBytes = 256 << 10
	mostTagDistance = 100_000
)

// AskGit returns what a job is to know of the project's repository. Only git can tell whether a file has
// changed, given its filters and attributes. So without git, as without a commit, the answer is nil.
func (t *Tree) AskGit(ctx context.Context) *plan.Git {
	if t.Commit == "" {
		return nil
	}
	var commit, prefix, status, byAnyTag, byAnnotatedTag string
	group, ctx := errgroup.WithContext(ctx)
	ask := func(answer *string, args ...string) {
		group.Go(func() error {
			args = append([]string{"--no-optional-locks", "--no-replace-objects", "-C", t.Dir}, args...)
			output, err := exec.CommandContext(ctx, "git", args...).Output()
			*answer = string(output)
			return err
		})
	}
	ask(&commit, "cat-file", "commit", t.Commit)
	ask(&prefix, "rev-parse", "--show-prefix")
	ask(&status, "status", "--porcelain", "-z", "--no-renames", "--", ".")
	ask(&byAnnotatedTag, "describe", "--always", "--long", t.Commit)
	ask(&byAnyTag, "describe", "--always", "--long", "--tags", t.Commit)
	if group.Wait() != nil || len(commit) > mostCommitBytes {
		return nil
	}

	git := &plan.Git{Commit: text.Raw(commit), Branch: t.repo.branch(), Remotes: t.repo.remotes()}
	git.Changed, git.Untracked = parseStatus(status, strings.TrimSuffix(prefix, "\n"))

	annotated, digits := parseDescription(byAnnotatedTag)
	git.Abbreviation = digits
	if annotated.Name != "" {
		annotated.Annotated = true
		git.Tags = append(git.Tags, annotated)
	}
	if nearest, _ := parseDescription(byAnyTag); nearest.Name != "" && nearest.Name != annotated.Name {
		git.Tags = append(git.Tags, nearest)
	}
	return git
}

// parseStatus returns the paths in `git status --porcelain -z`, from a folder of the repository.
func parseStatus(status, prefix string) (changed, untracked []text.Raw) {
	const stateLength = len("?? ")
	for entry := range strings.SplitSeq(status, "\x00") {
		if len(entry) <= stateLength {
			continue
		}
		list := &changed
		if entry[0] == '?' {
			list = &untracked
		}
		// The name is empty if git tracks nothing in the project's folder.
		name := strings.TrimPrefix(entry[stateLength:], prefix)
		if len(*list) < mostStatusPaths {
			*list = append(*list, text.Raw(name))
		}
	}
	return changed, untracked
}

var longDescription = text.Pattern(`^(?:(.+)-(\d+)-g)?([0-9a-f]+)\n$`)

// parseDescription reads `git describe --always --long`. The tag has no name if there is none within reach.
func parseDescription(description string) (tag plan.GitTag, digits int) {
	match := longDescription().FindStringSubmatch(description)
	if match == nil {
		return tag, 0
	}
	if distance, err := strconv.Atoi(match[2]); err == nil && distance <= mostTagDistance {
		tag = plan.GitTag{Name: text.Raw(match[1]), Distance: distance}
	}
	return tag, len(match[3])
}

// scpAddress matches an address such as git@example.com:lab/project.git, in which there is no room for a password.
var scpAddress = text.Pattern(`^([\w.-]+@)?[\w.-]{2,}:[\w./~+-]+$`)

// publicAddress returns a remote's address without its credentials.
// It returns "" for one that is not on the network, or whose form does not show where they end.
func publicAddress(address string) string {
	if strings.Contains(address, "://") {
		parsed, err := url.Parse(address)
		if err != nil || parsed.Host == "" || strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
			return ""
		}
		public := url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}
		if parsed.Scheme == "ssh" && parsed.User != nil { // Over HTTP the user's name is often a token.
			public.User = url.User(parsed.User.Username())
		}
		address = public.String()
	} else if !scpAddress().MatchString(address) {
		return ""
	}

	if secret.IsMarked(address) {
		return ""
	}
	return address
}
