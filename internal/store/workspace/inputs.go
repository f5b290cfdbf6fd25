package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/store/mirror"
)

// A run has its own folders for an input, with hard links to the cache's files in them. So the job can
// write at the top, where libraries put locks and processed data. A folder of symbolic links would be
// cheaper, but os.walk and find would pass over what they lead to, and the job would see no data.

// mostCopied is the largest input that is copied where it cannot be linked, or where links would not protect it.
const mostCopied = 2 << 30

// A putFunc gives the run one of an input's files.
type putFunc func(from, to string) error

// place puts an input in dir, less the paths that are taken.
func (g Given) place(ctx context.Context, in Input, dir string, taken map[text.Raw]mirror.Entry) error {
	if own, listed := taken[in.At]; listed && !own.IsDir {
		return nil
	}
	if mirror.IsBelowFile(in.At, taken) {
		return nil
	}

	source := string(in.Source)
	at := filepath.Join(dir, string(in.At))
	if err := os.MkdirAll(filepath.Dir(at), 0o777); err != nil {
		return err
	}
	if in.IsLink {
		return ignoreExisting(os.Symlink(source, at))
	}

	contents, isSmall, err := listInput(source)
	if err != nil {
		return err
	}
	put := g.howToPut(source, at, contents)
	if !isSmall || put == nil {
		return ignoreExisting(os.Symlink(source, at))
	}

	free := contents.Where(func(e mirror.Entry) bool {
		name := text.Raw(filepath.Join(string(in.At), string(e.Path)))
		own, listed := taken[name]
		bothAreFolders := own.IsDir && e.IsDir
		return (!listed || bothAreFolders) && !mirror.IsBelowFile(name, taken)
	})
	return putTree(ctx, source, at, free, put)
}

// putTree makes the listed contents of source appear at another path. Only its top folder is left writable.
func putTree(ctx context.Context, source, at string, contents mirror.Listing, put putFunc) error {
	folders := contents.Where(func(e mirror.Entry) bool { return e.IsDir }).Entries
	for _, e := range folders {
		folder := filepath.Join(at, string(e.Path))
		if err := os.MkdirAll(folder, 0o777); err != nil {
			return err
		}
		// An earlier try may have made it read-only.
		if err := os.Chmod(folder, 0o755); err != nil {
			return err
		}
	}

	err := inParallel(ctx, contents.Entries, func(e mirror.Entry) error {
		to := filepath.Join(at, string(e.Path))
		switch {
		case e.IsDir:
			return nil
		case e.Link != "":
			return ignoreExisting(os.Symlink(string(e.Link), to))
		}
		return ignoreExisting(put(filepath.Join(source, string(e.Path)), to))
	})
	if err != nil {
		return err
	}

	for _, e := range folders {
		if e.Path == "." {
			continue
		}
		if err := os.Chmod(filepath.Join(at, string(e.Path)), 0o555); err != nil {
			return err
		}
	}
	return nil
}

// listInput lists a cached file or folder, itself as ".". It lists nothing of a folder
// that has too many files to go through at each run, and isSmall is then false.
func listInput(source string) (l mirror.Listing, isSmall bool, err error) {
	info, err := os.Stat(source)
	if err != nil {
		return l, false, err
	}
	if info.IsDir() {
		// Root's folder is always listed. Nothing would keep its new files out of the cache, where they would be lost.
		if os.Getuid() != 0 && !input.IsSmall(source) {
			return l, false, nil
		}
		l, err = mirror.Scan(source, nil)
	}
	l.Entries = slices.Insert(l.Entries, 0, mirror.EntryOf(".", info))
	return l, true, err
}

// howToPut chooses between linking and copying an input's files. It returns nil if neither will do.
func (g Given) howToPut(source, at string, contents mirror.Listing) putFunc {
	_, bytes := contents.Totals()
	mayCopy := bytes <= mostCopied
	// Root may write to a file that is read-only.
	if mayCopy && os.Getuid() == 0 {
		return g.copyFile
	}
	first := slices.IndexFunc(contents.Entries, mirror.Entry.IsFile)
	if first < 0 || canLink(filepath.Join(source, string(contents.Entries[first].Path)), at) {
		return os.Link
	}
	if mayCopy {
		return g.copyFile
	}
	return nil
}

// canLink tries whether a file can have a hard link beside a path.
func canLink(file, beside string) bool {
	link := safefile.TempName(beside)
	defer os.Remove(link)
	return os.Link(file, link) == nil
}

func (g Given) copyFile(from, to string) error {
	original, err := os.Open(from)
	if err != nil {
		return err
	}
	defer original.Close()
	info, err := original.Stat()
	if err != nil {
		return err
	}

	// A copy that was cut off is made again.
	_ = os.Remove(to)
	f, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(f, original)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Chtimes(to, g.Modified, g.Modified)
}

func ignoreExisting(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
