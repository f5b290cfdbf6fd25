package experiments

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/sortie/sortie/internal/lib/safefile"
)

// cachePath names the file that holds the rows of finished runs, so that each is read from its target only once.
func (t *Table) cachePath() string { return filepath.Join(t.client.Home.Cache, "experiments.1.json") }

// loadCache returns no rows if the file is missing or damaged, and they are then read again.
func (t *Table) loadCache() []Row {
	data, err := os.ReadFile(t.cachePath())
	if err != nil {
		return nil
	}
	var rows []Row
	if err := json.Unmarshal(data, &rows); err != nil {
		return nil
	}
	return rows
}

// saveCache writes the whole file anew, if any of its rows has changed.
func (t *Table) saveCache() error {
	t.saving.Lock()
	defer t.saving.Unlock()
	if !t.isCacheStale.Swap(false) {
		return nil
	}
	data, err := json.Marshal(t.completeRows())
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(t.cachePath()), 0o700); err != nil {
		return err
	}
	return safefile.Write(t.cachePath(), bytes.NewReader(data), 0o600)
}

func (t *Table) completeRows() []Row {
	t.mu.Lock()
	defer t.mu.Unlock()
	var rows []Row
	for _, r := range t.records {
		if r.isComplete {
			rows = append(rows, r.row)
		}
	}
	return rows
}
