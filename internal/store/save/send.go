package save

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
)

const (
	// Each request is slow and billed, so files up to largestPacked travel together.
	largestPacked = 64 << 10
	packSize      = 4 << 20
	parallelSends = 8
	// mostOpen is how many large files are opened before any is sent. One that the job replaces meanwhile is then still sent as it was.
	mostOpen = 256
)

var errChanged = errors.New("it changed while it was saved")

// A sending is one upload of some files.
type sending struct {
	*Saver
	// isRestless says which files are to be sent as they are, even if they change.
	isRestless func(text.Raw) bool
	uploads    errgroup.Group

	// mu guards failed, and the Saver's sent and owned.
	mu     sync.Mutex
	failed map[text.Raw]error
}

// send uploads files, and adds them to sent. It returns why for those that it could not.
func (s *Saver) send(ctx context.Context, entries []mirror.Entry, isRestless func(text.Raw) bool) map[text.Raw]error {
	u := &sending{Saver: s, isRestless: isRestless, failed: map[text.Raw]error{}}
	u.uploads.SetLimit(parallelSends)
	var small, large []mirror.Entry
	for _, e := range entries {
		switch sent, ok := s.sent[e.Path]; {
		case ok && sent.Same(e):
		case !e.IsFile():
			s.sent[e.Path] = e
		case e.Size <= largestPacked:
			small = append(small, e)
		default:
			large = append(large, e)
		}
	}
	opened := map[text.Raw]*os.File{}
	for _, e := range large[:min(len(large), mostOpen)] {
		opened[e.Path], _ = os.Open(s.path(e.Path)) // It is tried again when its turn comes.
	}
	u.sendSmall(ctx, small)
	for _, e := range large {
		u.uploads.Go(func() error {
			sent, err := u.sendLarge(ctx, e, opened[e.Path])
			u.record([]mirror.Entry{sent}, err)
			return nil
		})
	}
	_ = u.uploads.Wait() // The uploads keep their errors in u.failed.
	return u.failed
}

// record notes how the upload of some files has gone.
func (u *sending) record(entries []mirror.Entry, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, e := range entries {
		if err == nil {
			u.sent[e.Path] = e
			continue
		}
		delete(u.sent, e.Path)
		u.failed[e.Path] = err
	}
}

// claimKey returns a new key, which is deleted again unless a save comes to need it.
func (u *sending) claimKey() text.Raw {
	u.mu.Lock()
	defer u.mu.Unlock()
	key := text.Raw(u.newKey(u.Attempt))
	u.owned[key] = true
	return key
}

func (u *sending) sendSmall(ctx context.Context, entries []mirror.Entry) {
	var pack []byte
	var packed []mirror.Entry
	flush := func() {
		if packed == nil {
			return
		}
		data, files, key := pack, packed, u.claimKey()
		pack, packed = nil, nil
		for i := range files {
			files[i].Key = key
		}
		u.uploads.Go(func() error {
			u.record(files, u.Store.Put(ctx, string(key), store.Bytes(data)))
			return nil
		})
	}
	for _, e := range entries {
		e, data, err := u.readSmall(e)
		if err := cmp.Or(err, ctx.Err()); err != nil || u.reuse(&e) {
			u.record([]mirror.Entry{e}, err)
			continue
		}
		e.Content = mirror.Content{Packed: true, Offset: int64(len(pack))}
		pack, packed = append(pack, data...), append(packed, e)
		if len(pack) >= packSize {
			flush()
		}
	}
	flush()
}

// readSmall returns a file's content, and its entry with the hash.
func (u *sending) readSmall(e mirror.Entry) (mirror.Entry, []byte, error) {
	f, e, err := u.open(e, nil)
	if err != nil {
		return e, nil, err
	}
	defer f.Close()
	data := make([]byte, e.Size)
	_, err = io.ReadFull(f, data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || err == nil && !u.isRestless(e.Path) && !isSteady(f, e) {
		err = errChanged
	}
	if err == nil {
		e.Hash, err = snapshot.HashContent(bytes.NewReader(data))
	}
	return e, data, err
}

// open opens a file, unless f already is it. Only a restless one may have changed since it was listed, and its entry is then brought up to date.
func (u *sending) open(e mirror.Entry, f *os.File) (_ *os.File, _ mirror.Entry, err error) {
	if f == nil {
		f, err = os.Open(u.path(e.Path))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, e, errChanged
	}
	if err != nil {
		return nil, e, err
	}
	if isSteady(f, e) {
		return f, e, nil
	}
	info, err := f.Stat()
	if err != nil || !u.isRestless(e.Path) || !info.Mode().IsRegular() || e.Size <= largestPacked && info.Size() > packSize {
		return nil, e, errors.Join(errChanged, f.Close())
	}
	return f, mirror.EntryOf(e.Path, info), nil
}

// isSteady reports whether an open file is still as listed. Its change time does not count, since that moves when another file takes its name.
func isSteady(f *os.File, e mirror.Entry) bool {
	info, err := f.Stat()
	if err != nil {
		return false
	}
	now := mirror.EntryOf(e.Path, info)
	return now.Inode == e.Inode && now.Size == e.Size && now.Modified.Equal(e.Modified)
}

// reuse reports whether a hashed file need not be uploaded, since its content is what it was.
func (u *sending) reuse(e *mirror.Entry) bool {
	was := u.known(e.Path)
	_, isOwn := u.saved[e.Path]
	if was.Hash != e.Hash || was.Key == "" && (isOwn || !isAsGiven(was, *e)) {
		return false
	}
	e.Content = was.Content
	return true
}

func (u *sending) sendLarge(ctx context.Context, e mirror.Entry, f *os.File) (mirror.Entry, error) {
	f, e, err := u.open(e, f)
	if err != nil {
		return e, err
	}
	defer f.Close()
	if was := u.known(e.Path); was.Size == e.Size && was.Modified.Equal(e.Modified) {
		e.Hash, err = hashOf(ctx, f, e.Size)
		if err == nil && u.reuse(&e) {
			return e, nil
		}
	}
	e.Content = mirror.Content{Key: u.claimKey()}
	e.Hash, err = u.upload(ctx, e.Key, f, e.Size)
	switch {
	case isSteady(f, e) || ctx.Err() != nil:
		return e, err
	case !u.isRestless(e.Path):
		return e, errChanged
	}
	// A file that has only been added to still starts with what was sent.
	if again, hashErr := hashOf(ctx, f, e.Size); err == nil && hashErr == nil && again == e.Hash {
		return e, nil
	}
	return u.sendCopy(ctx, e, f)
}

// sendCopy sends a file that is rewritten faster than it can be uploaded, by way of a copy on the node's disk.
func (u *sending) sendCopy(ctx context.Context, e mirror.Entry, f *os.File) (mirror.Entry, error) {
	spool, err := os.CreateTemp(u.Spool, "copy-")
	if err != nil {
		return e, err
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	e.Size, err = io.Copy(spool, io.NewSectionReader(f, 0, e.Size))
	if err != nil {
		return e, err
	}
	e.Key = u.claimKey()
	e.Hash, err = u.upload(ctx, e.Key, spool, e.Size)
	return e, err
}

// upload stores the start of a file, and hashes it meanwhile.
func (u *sending) upload(ctx context.Context, key text.Raw, f *os.File, size int64) (hash string, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return u.Store.Put(ctx, string(key), io.NewSectionReader(f, 0, size)) })
	group.Go(func() (err error) {
		hash, err = hashOf(ctx, f, size)
		return err
	})
	err = group.Wait()
	return hash, err
}

func hashOf(ctx context.Context, f *os.File, size int64) (string, error) {
	return snapshot.HashContent(interruptible{ctx, io.NewSectionReader(f, 0, size)})
}

func hashFile(ctx context.Context, path string, size int64) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return hashOf(ctx, f, size)
}

// interruptible is a reader that fails once its context has ended.
type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
