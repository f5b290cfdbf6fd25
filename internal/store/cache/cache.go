// Package cache keeps folders that are costly to make, so that runs share them.
//
//	<kind>/<key>/users/<run>     the folder of a run that needs the entry
//	             <n>.claim       the builder of generation n, which touches it while it lives
//	             <n>/            what it built, at the path where it is used
//	             <n>.ready       the names of all its files, written last
//
// A generation that failed, was killed or has lost a file is never mended or
// used again: the next builder claims n+1.
package cache

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
)

// The kinds of entry.
const (
	Environments = "envs"
	Images       = "images"
	Inputs       = "inputs"
)

// Scratch holds temporary files, and Downloads the package managers' own caches.
const (
	Scratch   = "tmp"
	Downloads = "package-downloads"
)

// A Cache is a folder of entries, as one run uses it.
type Cache struct {
	dir.Store
	// User is the absolute path of the run's folder. Entries stay for as long as it exists.
	User string
	// Say reports on waiting and rebuilding.
	Say func(format string, args ...any)
}

// A Recipe says how to make an entry.
type Recipe struct {
	Kind, Key string
	// Name is what messages call the entry.
	Name string
	// Build fills an empty folder.
	Build func(dir string) error
	// Quiet is set if Build says for itself what it does.
	Quiet bool
	// Usable, if set, makes a further check of a folder that was built.
	Usable func(dir string) bool
}

// Get returns the folder of an entry, which it builds unless someone has, or is doing so.
func (c Cache) Get(ctx context.Context, r Recipe) (string, error) {
	entry := r.Kind + "/" + r.Key
	if err := c.Put(ctx, entry+"/users/"+filepath.Base(c.User), store.Bytes([]byte(c.User))); err != nil {
		return "", err
	}
	for pause, told := (backoff.Backoff{Min: 20 * time.Millisecond, Max: time.Second}), false; ; {
		n, err := latest(ctx, c.Store, entry)
		if err != nil {
			return "", err
		}
		generation := entry + "/" + strconv.Itoa(n)
		// In this order, since a builder writes its list and then stops beating.
		_, alive := HolderOf(ctx, c.Store, generation+".claim")
		folder := c.Path(generation)
		switch _, err := os.Stat(folder + ".ready"); {
		case err == nil && IsWhole(folder) && (r.Usable == nil || r.Usable(folder)):
			return folder, nil
		case err == nil:
			c.Say("%s is no longer as it was built, perhaps after a scratch purge", r.Name)
		case alive:
			if !told {
				c.Say("waiting for %s, which another run is building", r.Name)
			}
			if told = true; pause.Wait(ctx) != nil {
				return "", ctx.Err()
			}
			continue
		}
		if folder, err := c.build(ctx, r, entry+"/"+strconv.Itoa(n+1)); folder != "" || err != nil {
			return folder, err
		}
	}
}

// latest returns the number of an entry's last generation, or 0.
func latest(ctx context.Context, s store.Store, entry string) (last int, err error) {
	files, err := store.Entries(ctx, s, entry)
	for _, file := range files {
		number, _, _ := strings.Cut(file.Name, ".")
		n, _ := strconv.Atoi(number)
		last = max(last, n)
	}
	return last, err
}

// IsReady reports whether an entry has been built, and has all its files.
func IsReady(ctx context.Context, s dir.Store, kind, key string) bool {
	n, _ := latest(ctx, s, kind+"/"+key)
	return IsWhole(s.Path(fmt.Sprintf("%s/%s/%d", kind, key, n)))
}

// build returns "" if someone else has claimed the generation first.
func (c Cache) build(ctx context.Context, r Recipe, generation string) (string, error) {
	release, err := Hold(ctx, c.Store, generation+".claim")
	if errors.Is(err, fs.ErrExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	defer release()
	if !r.Quiet {
		c.Say("building %s", r.Name)
	}
	folder := c.Path(generation)
	if err = os.Mkdir(folder, 0o700); err == nil {
		err = r.Build(folder)
	}
	var names []string
	if err == nil {
		names, err = list(folder)
	}
	if err == nil {
		err = seal(folder)
	}
	if err == nil {
		err = c.Put(ctx, generation+".ready", store.Bytes([]byte(strings.Join(names, "\x00"))))
	}
	if err != nil {
		_ = dir.RemoveAll(folder) // what stays only takes space
		return "", err
	}
	return folder, nil
}

// seal makes a tree's folders read-only, so that no job changes what others share.
func seal(folder string) error {
	return filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = os.Chmod(path, 0o555)
		}
		return err
	})
}

// list names everything below a folder. It reads folders only, which a shared
// filesystem answers far faster than a stat of each file.
func list(folder string) (names []string, err error) {
	err = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "__pycache__" && entry.IsDir() { // Python replaces these as it likes
			return fs.SkipDir
		}
		names = append(names, strings.TrimPrefix(path, folder))
		return err
	})
	return names, err
}

// IsWhole reports whether a folder that Get has returned still has all its files, and no others.
func IsWhole(folder string) bool {
	wanted, err := os.ReadFile(folder + ".ready")
	if err != nil {
		return false
	}
	names, err := list(folder)
	return err == nil && strings.Join(names, "\x00") == string(wanted)
}

// IsUnwritten reports whether no file of a folder that Get has returned has been written to since.
func IsUnwritten(folder string) bool {
	ready, err := os.Stat(folder + ".ready")
	if err != nil {
		return false
	}
	err = filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.ModTime().After(ready.ModTime()) {
			return fs.ErrInvalid
		}
		return err
	})
	return err == nil
}

// Unused lists the entries, as "kind/key", that no run needs any more.
func Unused(ctx context.Context, s dir.Store) (unused []string, err error) {
	for _, kind := range []string{Environments, Images, Inputs} {
		entries, err := store.Entries(ctx, s, kind)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if entry := kind + "/" + e.Name; IsKey(e.Name) && e.IsDir && !IsUsed(ctx, s, entry) {
				unused = append(unused, entry)
			}
		}
	}
	return unused, nil
}

// IsUsed reports whether some run that needs an entry still exists, or may.
func IsUsed(ctx context.Context, s dir.Store, entry string) bool {
	users, err := store.Entries(ctx, s, entry+"/users")
	return err != nil || slices.ContainsFunc(users, func(user store.Entry) bool {
		folder, err := store.Read(ctx, s, entry+"/users/"+user.Name)
		if err == nil {
			_, err = os.Stat(string(folder))
		}
		return !errors.Is(err, fs.ErrNotExist)
	})
}

// Key hashes the things that an entry depends on.
func Key(parts ...any) string {
	data, _ := json.Marshal(parts) // they are plain data
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:20])
}

// IsKey reports whether s has the form of a Key, which is also that of a blob's hash.
func IsKey(s string) bool { return len(s) == 40 && strings.Trim(s, "0123456789abcdef") == "" }
