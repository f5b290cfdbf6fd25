package provision

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/text"
)

// preferPip tells build.sh to use pip, unless the project is made for uv.
const preferPip = "prefer-pip"

// chooseInstaller returns the value of $sortie_installer for a build that sees these variables.
//
// uv is faster, and reads none of pip's settings. Where a site or a user has told only pip where packages come
// from, uv would pass over the site's own builds, and look up private names in the public index.
func (b *roleBuilder) chooseInstaller(vars shell.Environ) string {
	switch {
	case b.plan.Target.Installer != "":
		return b.plan.Target.Installer
	case b.role.Image != nil: // The image's pip comes first anyway.
		return ""
	case isPipSetUp(vars) && !isUVSetUp(vars):
		return preferPip
	}
	return ""
}

var pipSource = text.Pattern(`(?m)^\s*(index.url|extra.index.url|find.links|no.index|constraint)\s*[=:]`)

// isPipSetUp reports whether pip would get packages from other places than it does by default.
func isPipSetUp(vars shell.Environ) bool {
	if len(vars.Only("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_NO_INDEX", "PIP_CONSTRAINT")) > 0 {
		return true
	}
	if slices.ContainsFunc(filepath.SplitList(vars["PYTHONPATH"]), hasPackages) {
		return true
	}
	if vars["PIP_CONFIG_FILE"] == os.DevNull { // This turns off all of pip's files.
		return false
	}
	return anyFileMatches(pipSource().Match,
		vars["PIP_CONFIG_FILE"],
		filepath.Join(configHome(vars), "pip", "pip.conf"),
		filepath.Join(vars["HOME"], ".pip", "pip.conf"),
		"/etc/xdg/pip/pip.conf",
		"/etc/pip.conf",
	)
}

var uvSource = text.Pattern(`(?m)^\s*(\[\[index\]\]|(index|index-url|extra-index-url|find-links|no-index)\s*=)`)

// isUVSetUp is isPipSetUp for uv.
func isUVSetUp(vars shell.Environ) bool {
	if len(vars.Only("UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")) > 0 {
		return true
	}
	return anyFileMatches(uvSource().Match,
		vars["UV_CONFIG_FILE"],
		filepath.Join(configHome(vars), "uv", "uv.toml"),
		"/etc/uv/uv.toml",
	)
}

func configHome(vars shell.Environ) string {
	return cmp.Or(vars["XDG_CONFIG_HOME"], filepath.Join(vars["HOME"], ".config"))
}

// hasPackages reports whether packages are installed in a folder, as they are in one that a module adds.
func hasPackages(folder string) bool {
	entries, _ := os.ReadDir(folder) // One that cannot be read has none.
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		extension := filepath.Ext(e.Name())
		return extension == ".dist-info" || extension == ".egg-info"
	})
}

func anyFileMatches(matches func([]byte) bool, files ...string) bool {
	return slices.ContainsFunc(files, func(file string) bool {
		content, err := os.ReadFile(file)
		return err == nil && matches(content)
	})
}
