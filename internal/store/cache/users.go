package cache

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
)

// Unused lists the entries, as "kind/key", that no run needs any more.
func Unused(ctx context.Context, s dir.Store) ([]string, error) {
	var unused []string
	for _, kind := range []string{Environments, Images, Inputs} {
		entries, err := store.Entries(ctx, s, kind)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			entry := kind + "/" + e.Name
			if IsKey(e.Name) && e.IsDir && !isUsed(ctx, s, entry) {
				unused = append(unused, entry)
			}
		}
	}
	return unused, nil
}

// Retire gives an unused entry a name that no run looks for, and returns that. Deleting takes long, and a
// run that comes meanwhile then starts a new entry. The name is empty if a run has come to need the entry.
func Retire(ctx context.Context, s dir.Store, entry string) (string, error) {
	if isUsed(ctx, s, entry) {
		return "", nil
	}
	// It is still an entry's name, so what a killed gc leaves is unused to the next.
	retired := path.Join(path.Dir(entry), Key(rand.Text()))
	err := os.Rename(s.Path(entry), s.Path(retired))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil // Another gc was first.
	}
	if err != nil {
		return "", err
	}
	if isUsed(ctx, s, retired) {
		return "", os.Rename(s.Path(retired), s.Path(entry))
	}
	return retired, nil
}

// isUsed reports whether some run that needs an entry still exists, or may.
func isUsed(ctx context.Context, s dir.Store, entry string) bool {
	users, err := store.Entries(ctx, s, entry+"/users")
	if err != nil {
		return true
	}
	for _, user := range users {
		if !isGone(ctx, s, entry+"/users/"+user.Name) {
			return true
		}
	}
	return false
}

// isGone reports whether a mark of use, or the run's folder that it names, surely does not exist.
func isGone(ctx context.Context, s dir.Store, mark string) bool {
	folder, err := store.Read(ctx, s, mark)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	_, err = os.Stat(string(folder))
	return errors.Is(err, fs.ErrNotExist)
}
