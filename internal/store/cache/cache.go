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
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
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

// The folders that hold no entries. Scratch has temporary files, Downloads the package
// managers' own caches, and JobDownloads the models and data that jobs have asked for.
const (
	Scratch      = "tmp"
	Downloads    = "package-downloads"
	JobDownloads = "downloads"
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

// Reserve notes that the run needs an entry, whether or not that has been built.
func (c Cache) Reserve(ctx context.Context, kind, key string) error {
	return c.Put(ctx, kind+"/"+key+"/users/"+filepath.Base(c.User), store.Bytes([]byte(c.User)))
}

// Get returns the folder of an entry, which it builds unless someone has, or is doing so.
func (c Cache) Get(ctx context.Context, r Recipe) (string, error) {
	if err := c.Reserve(ctx, r.Kind, r.Key); err != nil {
		return "", err
	}
	entry := r.Kind + "/" + r.Key
	pause := backoff.Backoff{Min: 20 * time.Millisecond, Max: time.Second}
	sayWaiting := sync.OnceFunc(func() { c.Say("waiting for %s, which another run is building", r.Name) })
	for {
		n, err := latest(ctx, c.Store, entry)
		if err != nil {
			return "", err
		}
		generation := generationOf(entry, n)
		switch c.stateOf(ctx, r, generation) {
		case usable:
			return c.Path(generation), nil
		case beingBuilt:
			sayWaiting()
			if err := pause.Wait(ctx); err != nil {
				return "", err
			}
			continue
		case spoiled:
			c.Say("%s is no longer as it was built, perhaps after a scratch purge", r.Name)
		}
		folder, err := c.build(ctx, r, generationOf(entry, n+1))
		if !errors.Is(err, errClaimed) {
			return folder, err
		}
	}
}

// generationOf returns the key of the folder of an entry's generation n.
func generationOf(entry string, n int) string { return entry + "/" + strconv.Itoa(n) }

// A state is what has become of a generation.
type state int

const (
	// unbuilt means that nobody has claimed it, or that its builder has failed or died.
	unbuilt state = iota
	beingBuilt
	usable
	// spoiled means that it was built, and has changed since.
	spoiled
)

func (c Cache) stateOf(ctx context.Context, r Recipe, generation string) state {
	// The claim is read first, since a builder writes its list and then stops beating.
	_, builderLives := HolderOf(ctx, c.Store, generation+".claim")
	folder := c.Path(generation)
	if _, err := os.Stat(folder + ".ready"); err != nil {
		if builderLives {
			return beingBuilt
		}
		return unbuilt
	}
	if IsWhole(folder) && (r.Usable == nil || r.Usable(folder)) {
		return usable
	}
	return spoiled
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
	entry := kind + "/" + key
	n, _ := latest(ctx, s, entry)
	return IsWhole(s.Path(generationOf(entry, n)))
}

var errClaimed = errors.New("another builder has claimed the generation")

// build claims a generation, builds it and returns its folder. If someone else was first, the error is errClaimed.
func (c Cache) build(ctx context.Context, r Recipe, generation string) (string, error) {
	release, err := Hold(ctx, c.Store, generation+".claim")
	if errors.Is(err, fs.ErrExist) {
		return "", errClaimed
	}
	if err != nil {
		return "", err
	}
	defer release()
	if !r.Quiet {
		c.Say("building %s", r.Name)
	}
	folder := c.Path(generation)
	if err := c.fill(ctx, r, generation); err != nil {
		_ = dir.RemoveAll(folder) // What stays only takes space.
		return "", err
	}
	return folder, nil
}

// fill makes a generation's folder, and then the list that shows it to be ready.
func (c Cache) fill(ctx context.Context, r Recipe, generation string) error {
	folder := c.Path(generation)
	if err := os.Mkdir(folder, 0o700); err != nil {
		return err
	}
	if err := r.Build(folder); err != nil {
		return err
	}
	names, err := list(folder)
	if err != nil {
		return err
	}
	if err := seal(folder); err != nil {
		return err
	}
	return c.Put(ctx, generation+".ready", store.Bytes([]byte(strings.Join(names, "\x00"))))
}

// seal makes a tree's folders read-only, so that no job changes what others share.
func seal(folder string) error {
	return filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return os.Chmod(path, 0o555)
	})
}

// list names everything below a folder. It reads folders only, which a shared
// filesystem answers far faster than a stat of each file.
func list(folder string) (names []string, err error) {
	err = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		// Python replaces these as it likes.
		if entry.Name() == "__pycache__" && entry.IsDir() {
			return fs.SkipDir
		}
		names = append(names, strings.TrimPrefix(path, folder))
		return nil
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
// It goes by the time of the build, so it serves for files whose hashes nobody knows.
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
		if err != nil {
			return err
		}
		if info.ModTime().After(ready.ModTime()) {
			return fs.ErrInvalid
		}
		return nil
	})
	return err == nil
}

// Key hashes the things that an entry depends on.
func Key(parts ...any) string {
	data, _ := json.Marshal(parts) // They are plain data.
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:20])
}

// IsKey reports whether s has the form of a Key, which is also that of a blob's hash.
func IsKey(s string) bool { return len(s) == 40 && strings.Trim(s, "0123456789abcdef") == "" }
