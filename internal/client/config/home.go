package config

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"

	"github.com/sortie/sortie/internal/lib/problem"
)

// Home is sortie's folders.
type Home struct {
	Config, State, Cache string
}

// FindHome returns the folders: all in $SORTIE_HOME if that is set, or else where the system expects them.
func FindHome() (Home, error) {
	if dir := os.Getenv("SORTIE_HOME"); dir != "" {
		dir, err := filepath.Abs(dir)
		return Home{Config: dir, State: dir, Cache: filepath.Join(dir, "cache")}, err
	}

	config, configErr := os.UserConfigDir()
	cache, cacheErr := os.UserCacheDir()
	user, userErr := os.UserHomeDir()
	if err := cmp.Or(configErr, cacheErr, userErr); err != nil {
		return Home{}, problem.Errorf(problem.NoHome, "cannot tell where to keep sortie's files: %w", err).
			WithFix("set SORTIE_HOME to a folder")
	}
	state := config
	if runtime.GOOS == "linux" {
		state = cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(user, ".local", "state"))
	}
	return Home{
		Config: filepath.Join(config, "sortie"),
		State:  filepath.Join(state, "sortie"),
		Cache:  filepath.Join(cache, "sortie"),
	}, nil
}

// TargetsFile is the file that lists the user's targets.
func (h Home) TargetsFile() string { return filepath.Join(h.Config, "targets.yaml") }

// RulesDir holds the user's own rules for `sortie why`.
func (h Home) RulesDir() string { return filepath.Join(h.Config, "rules") }

// IndexDir holds a small file for each run that was submitted from here.
func (h Home) IndexDir() string { return filepath.Join(h.State, "index") }

// LocalRoot is the root of the local target.
func (h Home) LocalRoot() string { return filepath.Join(h.State, "local") }

// Own lists the files and folders that must never be part of a snapshot.
func (h Home) Own() []string {
	return []string{h.Config, h.State, h.Cache, h.TargetsFile(), h.IndexDir(), h.LocalRoot()}
}
