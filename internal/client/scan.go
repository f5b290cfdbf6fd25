package client

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/target"
)

// A scan is what has been found out about a project's folder.
type scan struct {
	tree *files.Tree
	// git is nil if the project has no commit, or git is not there to tell of it.
	git *plan.Git
	// draft, if set, waits for a snapshot that is being made in the background.
	draft func() *snapshot.Draft
}

// scanProject lists a project's files. For a target over ssh it also begins the snapshot, since the login takes a while.
func scanProject(ctx context.Context, options files.Options, t Target) scan {
	tree := files.Scan(ctx, options)
	found := scan{tree: tree}
	isOverLink := t.Config.Host != "" || t.Config.Traits.HasRemoteFolder()
	if isOverLink && tree.Problems.Err() == nil {
		found.draft = sync.OnceValue(func() *snapshot.Draft { return uploadOf(tree, t).Draft(ctx) })
		go found.draft()
	}
	found.git = tree.AskGit(ctx)
	return found
}

func uploadOf(tree *files.Tree, t Target) snapshot.Upload {
	return snapshot.Upload{Dir: tree.Dir, Files: tree.Files, StoreID: t.placeKey(), CacheDir: t.client.Home.Cache}
}

// scanOptions says which of a project's files are a job's code.
func scanOptions(c *Client, job *jobfile.Job) files.Options {
	all, _ := c.Targets() // The check has found its target among them.
	options := files.Options{
		Dir:      job.Workdir,
		Exclude:  ownFolders(c.Home, all.All),
		Private:  privateFiles(c.Home, job),
		MaxBytes: job.MaxBytes,
		MaxFiles: job.MaxFiles,
	}
	for _, role := range job.Plan.Roles {
		for _, in := range role.Inputs {
			options.Inputs = append(options.Inputs, string(in.At))
		}
		if role.Image != nil && role.Image.Format != plan.Dockerfile && role.Image.Data.Here != "" {
			options.Exclude = append(options.Exclude, string(role.Image.Data.Here))
		}
	}
	return options
}

// ownFolders lists sortie's folders on this machine, the roots of targets here included.
func ownFolders(home config.Home, targets []backend.Config) []string {
	userHome, _ := os.UserHomeDir()
	defaultRoot := filepath.Join(userHome, strings.TrimPrefix(backend.DefaultRoot, "~"))
	own := append(home.Own(), defaultRoot)
	for _, settings := range targets {
		if settings.Host != "" || settings.Traits.PlatformStartsNodes {
			continue
		}
		if site, err := target.Open(settings); err == nil {
			root, cache := site.Dirs()
			own = append(own, string(root), string(cache))
		}
	}
	return own
}

// privateFiles returns the files that give this job a secret, and those that gave one to an earlier job and still
// seem to hold it. Without the latter, a second job of the project would send the first one's file as code.
func privateFiles(home config.Home, job *jobfile.Job) []string {
	const separator = "\x00"
	listFile := filepath.Join(home.Cache, "private-files")
	oldList, _ := os.ReadFile(listFile) // Most users have none.

	private := job.Private()
	for path := range strings.SplitSeq(string(oldList), separator) {
		content, _ := text.ReadFile(path, 1<<20)
		if secret.HasCredential(text.Decode(content)) {
			private = append(private, path)
		}
	}
	slices.Sort(private)
	private = slices.Compact(private)

	newList := strings.Join(private, separator)
	if newList != string(oldList) {
		_ = safefile.Write(listFile, strings.NewReader(newList), 0o600) // This job's own are left out either way.
	}
	return private
}
