package safefile

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAClaimSyncsEveryFolderThatItChanges(t *testing.T) {
	var synced []string
	original := syncFolder
	t.Cleanup(func() { syncFolder = original })
	syncFolder = func(path string) { synced = append(synced, path) }

	top := t.TempDir()
	err := Create(filepath.Join(top, "a", "b", "claim"), strings.NewReader("x"), 0o600)
	if want := []string{top, filepath.Join(top, "a"), filepath.Join(top, "a", "b")}; err != nil || !slices.Equal(synced, want) {
		t.Errorf("synced %q, want %q: %v", synced, want, err)
	}
}
