package provision

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// Downloads are no entries of the cache. The libraries that make them keep their own
// caches whole and current, and jobs write to those too. So the steps run for every run.

// filesVariable names the folder for what no library has a cache for.
const filesVariable = "SORTIE_DOWNLOADS"

// DownloadVariables are those that every role with download steps gets.
var DownloadVariables = []string{filesVariable, "HF_HOME", "TORCH_HOME"}

// downloadFolders gives each variable that says where downloads go its folder in the target's cache.
// Those that have none follow HF_HOME, unless the user has set them.
var downloadFolders = map[string]string{
	filesVariable:       "files",
	"HF_HOME":           "huggingface",
	"TORCH_HOME":        "torch",
	"HF_HUB_CACHE":      "",
	"HF_DATASETS_CACHE": "",
}

// offlineVariables make Hugging Face's libraries go straight to their cache, without minutes of retries.
var offlineVariables = []string{"HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "TRANSFORMERS_OFFLINE"}

// addDownloads runs the role's download steps.
func (b *roleBuilder) addDownloads(ctx context.Context, s *Supplies) (err error) {
	if len(b.role.Download) == 0 {
		return nil
	}
	s.Downloads, err = b.makeDownloadFolders()
	if err != nil {
		return err
	}
	// The steps have run before the job was queued, and this node may have no internet to run them again with.
	if b.attempt > 0 && b.plan.BuildsAhead() {
		return nil
	}

	project, code, err := b.unpackProject(ctx)
	if err != nil {
		return err
	}
	folders := map[string]plan.Mount{"sortie_project": {Inside: projectInside, Host: project}}
	if s.Environment != "" {
		folders["sortie_env"] = plan.Mount{Inside: environmentInside, Host: s.Environment, ReadOnly: true}
	}
	for name, folder := range s.Downloads {
		folders["sortie_"+name] = plan.Mount{Inside: string(folder), Host: string(folder)}
	}

	b.say("downloading what the job will need")
	err = b.run(ctx, b.downloadScript(*s), nil, folders)
	if err != nil {
		const fix = "correct the step and submit again; it has the job's environment and envs, and not its `setup`"
		return toolFailure(err, problem.SetupFailed, "the job's `download`", fix)
	}
	return b.checkNothingIsLeft(project, code)
}

// makeDownloadFolders returns where the role's downloads go, by variable. A folder that the user has named is kept.
func (b *roleBuilder) makeDownloadFolders() (map[string]text.Raw, error) {
	// The scratch folder stands for the project, so that a path below ${PWD} is known for what it is.
	own := b.host.With(shell.Environ{"PWD": b.scratch}).WithEnvs(b.role.Setup.Envs)
	folders := map[string]text.Raw{}
	for name, usual := range downloadFolders {
		folder := own[name]
		if folder == "" && usual != "" {
			folder = b.cache.Path(cache.JobDownloads + "/" + usual)
		}
		if folder == "" || b.isMounted(folder) {
			continue
		}
		if strings.HasPrefix(folder, "~/") { // The libraries expand this themselves.
			folder = filepath.Join(b.host["HOME"], folder[1:])
		}

		const fix = "leave it unset, or name a folder that the login node and the job can both write"
		if !filepath.IsAbs(folder) || strings.HasPrefix(folder, b.scratch) {
			return nil, problem.Errorf(problem.BadValue, "%s is a folder in the project, where downloads would be lost", name).
				WithFix(fix)
		}
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return nil, problem.Errorf(problem.PermissionDenied, "cannot download into $%s: %w", name, err).WithFix(fix)
		}
		folders[name] = text.Raw(folder)
	}

	// The token of `hf auth login` lies in the usual HF_HOME.
	token := filepath.Join(b.host["HOME"], ".cache", "huggingface", "token")
	_, err := os.Stat(token)
	if err == nil && b.role.Image == nil && len(own.Only("HF_HOME", "HF_TOKEN_PATH")) == 0 {
		folders["HF_TOKEN_PATH"] = text.Raw(token)
	}
	return folders, nil
}

// isMounted reports whether a path is one that the role's container gets from a mount of the user's.
func (b *roleBuilder) isMounted(path string) bool {
	return slices.ContainsFunc(b.role.Mounts, func(m plan.Mount) bool {
		isSamePath := m.Host == m.Inside
		return !isSamePath && strings.HasPrefix(path+"/", m.Inside+"/")
	})
}

// unpackProject returns a temporary copy of the project, and the files in it.
func (b *roleBuilder) unpackProject(ctx context.Context) (project string, code []snapshot.Entry, err error) {
	code, err = snapshot.Manifest(ctx, b.store, b.plan.Snapshot)
	if err != nil {
		return "", nil, err
	}
	project, err = os.MkdirTemp(b.scratch, "project-")
	if err != nil {
		return "", nil, err
	}
	root, err := os.OpenRoot(project)
	if err != nil {
		return "", nil, err
	}
	defer root.Close()
	return project, code, snapshot.Unpack(ctx, b.store, code, root, time.Now())
}

// downloadScript returns the script that runs the steps in one shell, as a job's setup would be run.
func (b *roleBuilder) downloadScript(s Supplies) string {
	lines := []string{
		`[ -z "${BASH_VERSION-}" ] || set -o pipefail`,
		"unset " + strings.Join(offlineVariables, " "),
		"export PYTHONUNBUFFERED=1",
		shell.Exports(s.downloadEnvs()).Script,
	}
	if s.Environment != "" {
		lines = append(lines, "export "+CodeVariable+`="$PWD"`, `. "$sortie_env/activate"`)
	}
	if b.plan.PythonPath != "" {
		lines = append(lines, `export PYTHONPATH="$PWD"/`+text.Quote(b.plan.PythonPath)+`"${PYTHONPATH:+:$PYTHONPATH}"`)
	}
	lines = append(lines, text.Convert[string](b.role.Download)...)
	return `exec "$(command -v bash || echo sh)" -e -c ` + text.Quote(strings.Join(lines, "\n"), "download")
}

// checkNothingIsLeft finds files that the steps have put beside the code, where the job will not see them.
func (b *roleBuilder) checkNothingIsLeft(project string, code []snapshot.Entry) error {
	isCode := map[string]bool{}
	for _, e := range code {
		isCode[string(e.Path)] = true
	}
	var left []string
	var bytes int64
	err := fs.WalkDir(os.DirFS(project), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || isCode[name] || strings.Contains(name, mirror.PythonCache) {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			left = append(left, name)
			bytes += info.Size()
		}
		return err
	})
	if err != nil || len(left) == 0 {
		return err
	}

	lost := problem.Errorf(problem.SetupFailed,
		"the job's `download` wrote %s beside the code, where the job will not see it", text.Some(left, 3)).
		WithFix("have it write below $%s, and have the job read from there", filesVariable)
	if bytes < units.MB { // It is likelier a log than data.
		b.say("%s; %s", lost.Message, lost.Fix)
		return nil
	}
	return lost
}

func (s Supplies) downloadEnvs() (envs []plan.Env) {
	for _, name := range slices.Sorted(maps.Keys(s.Downloads)) {
		envs = append(envs, plan.Literal(name, string(s.Downloads[name])))
	}
	return envs
}

// Envs returns a role's variables, with those that lead it to its downloads.
func (s Supplies) Envs(p *plan.Plan, role *plan.Role) []plan.Env {
	if len(role.Download) == 0 {
		return role.Setup.Envs
	}
	envs := s.downloadEnvs()

	decidesOffline := func(env plan.Env) bool { return slices.Contains(offlineVariables, env.Name) }
	mayLackInternet := p.Target.Traits.HasLoginNode && p.BuildsAhead()
	if mayLackInternet && !slices.ContainsFunc(slices.Concat(p.Target.Setup.Envs, role.Setup.Envs), decidesOffline) {
		for _, name := range offlineVariables {
			envs = append(envs, plan.Literal(name, "1"))
		}
	}

	// The folders that the role names itself are among those above, as the host has expanded them.
	for _, env := range role.Setup.Envs {
		if _, isFolder := s.Downloads[env.Name]; !isFolder {
			envs = append(envs, env)
		}
	}
	return envs
}
