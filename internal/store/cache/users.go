package cache

import (
	"context"
	"errors"
	"io/fs"
	"os"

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
			if IsKey(e.Name) && e.IsDir && !IsUsed(ctx, s, entry) {
				unused = append(unused, entry)
			}
		}
	}
	return unused, nil
}

// IsUsed reports whether some run that needs an entry still exists, or may.
func IsUsed(ctx context.Context, s dir.Store, entry string) bool {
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
