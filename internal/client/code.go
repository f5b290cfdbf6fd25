package client

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// codeFolder is where a run's snapshot comes home to.
const codeFolder = "code"

// frozenCode is a run's snapshot, with its paths as a collect has them.
type frozenCode struct {
	store   store.Store
	listing mirror.Listing
	// entries has the snapshot's own, by those paths.
	entries map[text.Raw]snapshot.Entry
}

func (r *Run) loadCode(ctx context.Context) (frozenCode, error) {
	stored, err := r.Load(ctx)
	if err != nil {
		return frozenCode{}, err
	}
	code := frozenCode{store: stored.Target.Store(), entries: map[text.Raw]snapshot.Entry{}}
	manifest, err := retryFor(ctx, r.client.reporter, func() ([]snapshot.Entry, error) {
		return snapshot.Manifest(ctx, code.store, stored.Plan.Snapshot)
	})
	for _, e := range manifest {
		listed := listedAsCode(e, stored.Plan)
		code.listing.Entries = append(code.listing.Entries, listed)
		code.entries[listed.Path] = e
	}
	return code, err
}

// listedAsCode gives a file the time of the submit, since a snapshot keeps none.
func listedAsCode(e snapshot.Entry, p *plan.Plan) mirror.Entry {
	listed := mirror.Entry{
		Path:     text.Raw(codeFolder + "/" + string(e.Path)),
		Size:     e.Size(),
		Modified: p.Created,
		Mode:     fs.ModePerm,
		Link:     e.Link,
		IsDir:    e.Kind == snapshot.Folder,
	}
	if e.Kind == snapshot.Regular {
		listed.Mode = 0o666
	}
	return listed
}

var errNotInCode = errors.New("the run's code has no such file")

// catCode is Cat for a file of the snapshot.
func (r *Run) catCode(ctx context.Context, name string, w io.Writer) error {
	code, err := r.loadCode(ctx)
	if err != nil {
		return err
	}
	end, _ := mirror.Resolve(text.Raw(name), code.listing.ByPath())
	entry, isListed := code.entries[end]
	if !isListed || entry.Kind == snapshot.Folder {
		return errNotInCode
	}

	content, err := retryFor(ctx, r.client.reporter, func() ([]byte, error) {
		return snapshot.ReadFile(ctx, code.store, entry)
	})
	if err != nil {
		return err
	}
	_, err = w.Write(content)
	return err
}

// collectCode is Collect for the run's snapshot.
func (r *Run) collectCode(ctx context.Context, view run.View, wanted Wanted) (Collected, error) {
	done := Collected{ID: view.ID}
	code, err := r.loadCode(ctx)
	if err != nil {
		return done, err
	}
	folder, err := openCollectDir(wanted.Dir, view)
	if err != nil {
		return done, err
	}
	defer folder.Close()
	folder.isLive = false // The code cannot change, so no later collect takes it for something that the job has deleted.

	all := fitToDisk(r.client.reporter, code.listing, mirror.LimitsOf(folder.Root))
	taken := wanted.pickFitted(code.listing, all)
	if err := folder.claim(view, taken); err != nil {
		return done, err
	}
	if err := folder.MkdirAll(codeFolder, 0o777); err != nil {
		return done, err
	}
	found := folder.compare(taken)
	warnOfEdited(r.client.reporter, folder, found)

	pullErr := retry(ctx, r.client.reporter, func() error { return code.pull(ctx, found.needed, folder) })
	recordErr := folder.writeRecord()

	done.Dir = filepath.Join(folder.Name(), codeFolder)
	done.Files, done.Bytes = taken.Totals()
	done.matched = done.Files
	return done, errors.Join(pullErr, recordErr)
}

// pull writes some of the code into a folder. Chunks arrive pack by pack and in no order,
// so the files are first put together elsewhere, under numbers, which every disk can hold.
func (c frozenCode) pull(ctx context.Context, needed mirror.Listing, folder *collectDir) error {
	dir, err := os.MkdirTemp("", "sortie-code-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	temp, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer temp.Close()

	var numbered []snapshot.Entry
	numbers := map[text.Raw]string{}
	for i, e := range needed.Entries {
		if e.IsFile() {
			numbers[e.Path] = strconv.Itoa(i)
			chunks := c.entries[e.Path].Chunks
			numbered = append(numbered, snapshot.Entry{Path: text.Raw(numbers[e.Path]), Kind: snapshot.Regular, Chunks: chunks})
		}
	}
	if err := snapshot.Unpack(ctx, c.store, numbered, temp, time.Now()); err != nil {
		return err
	}

	source := mirror.Source{Open: func(e mirror.Entry) (io.ReadCloser, error) { return temp.Open(numbers[e.Path]) }}
	err = mirror.Pull(source, needed, folder.Root, io.Discard)
	folder.recordPulled(needed, err)
	return err
}
