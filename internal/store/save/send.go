package save

import (
	"bytes"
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
	// mostOpen is how many large files are opened before any is sent.
	// One that the job replaces meanwhile is then still sent as it was.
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
	small, large := u.sortBySize(entries)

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

// sortBySize returns the files that are to be packed, and those that travel alone.
// A folder or a link has nothing to upload, and counts as sent at once.
func (u *sending) sortBySize(entries []mirror.Entry) (small, large []mirror.Entry) {
	for _, e := range entries {
		if sent, ok := u.sent[e.Path]; ok && sent.Same(e) {
			continue
		}
		switch {
		case !e.IsFile():
			u.sent[e.Path] = e
		case e.Size <= largestPacked:
			small = append(small, e)
		default:
			large = append(large, e)
		}
	}
	return small, large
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

// sendSmall reads files one by one into packs, and starts to upload each pack once it is full.
func (u *sending) sendSmall(ctx context.Context, entries []mirror.Entry) {
	var pack []byte
	var packed []mirror.Entry
	for _, listed := range entries {
		e, data, err := u.readSmall(ctx, listed)
		if err != nil {
			u.record([]mirror.Entry{e}, err)
			continue
		}
		if u.reuse(&e) {
			u.record([]mirror.Entry{e}, nil)
			continue
		}

		e.Content = mirror.Content{Packed: true, Offset: int64(len(pack))}
		pack = append(pack, data...)
		packed = append(packed, e)
		if len(pack) >= packSize {
			u.startPack(ctx, pack, packed)
			pack = nil
			packed = nil
		}
	}
	if len(packed) > 0 {
		u.startPack(ctx, pack, packed)
	}
}

// startPack starts to upload a pack, which holds these files.
func (u *sending) startPack(ctx context.Context, pack []byte, files []mirror.Entry) {
	key := u.claimKey()
	for i := range files {
		files[i].Key = key
	}
	u.uploads.Go(func() error {
		err := u.Store.Put(ctx, string(key), store.Bytes(pack))
		u.record(files, err)
		return nil
	})
}

// readSmall returns a file's content, and its entry with the hash.
func (u *sending) readSmall(ctx context.Context, e mirror.Entry) (mirror.Entry, []byte, error) {
	f, e, err := u.open(e, nil)
	if err != nil {
		return e, nil, err
	}
	defer f.Close()

	data := make([]byte, e.Size)
	_, err = io.ReadFull(f, data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return e, nil, errChanged
	}
	if err != nil {
		return e, nil, err
	}
	if !u.isRestless(e.Path) && !isSteady(f, e) {
		return e, nil, errChanged
	}

	e.Hash, err = snapshot.HashContent(bytes.NewReader(data))
	if err != nil {
		return e, nil, err
	}
	return e, data, ctx.Err()
}

// open opens a file, unless f already is it. Only a restless one may have changed
// since it was listed, and its entry is then brought up to date.
func (u *sending) open(e mirror.Entry, f *os.File) (*os.File, mirror.Entry, error) {
	if f == nil {
		var err error
		f, err = os.Open(u.path(e.Path))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, e, errChanged
		}
		if err != nil {
			return nil, e, err
		}
	}
	if isSteady(f, e) {
		return f, e, nil
	}

	info, err := f.Stat()
	if err != nil || !u.maySendChanged(e, info) {
		return nil, e, errors.Join(errChanged, f.Close())
	}
	return f, mirror.EntryOf(e.Path, info), nil
}

// maySendChanged reports whether a file that was listed as e may be sent as it is now.
func (u *sending) maySendChanged(e mirror.Entry, now fs.FileInfo) bool {
	// One that was listed as small is about to be read into memory.
	hasOutgrownPack := e.Size <= largestPacked && now.Size() > packSize
	return u.isRestless(e.Path) && now.Mode().IsRegular() && !hasOutgrownPack
}

// isSteady reports whether an open file is still as listed.
// Its change time does not count, since that moves when another file takes its name.
func isSteady(f *os.File, e mirror.Entry) bool {
	info, err := f.Stat()
	if err != nil {
		return false
	}
	now := mirror.EntryOf(e.Path, info)
	return now.Inode == e.Inode && now.Size == e.Size && now.Modified.Equal(e.Modified)
}

// reuse gives a hashed file the content that is stored for it, if that is the same. It then need not be uploaded.
func (u *sending) reuse(e *mirror.Entry) bool {
	was := u.known(e.Path)
	if was.Hash != e.Hash {
		return false
	}
	// Code from the snapshot has no key. It needs none only for as long as it stays out of the part.
	_, isOwn := u.saved[e.Path]
	if was.Key == "" && (isOwn || !isAsGiven(was, *e)) {
		return false
	}
	e.Content = was.Content
	return true
}

// sendLarge uploads one file under a key of its own. f is the file, if it is open already.
func (u *sending) sendLarge(ctx context.Context, e mirror.Entry, f *os.File) (mirror.Entry, error) {
	f, e, err := u.open(e, f)
	if err != nil {
		return e, err
	}
	defer f.Close()

	// Hashing first is worth it only for a file that is likely to be unchanged.
	if was := u.known(e.Path); was.Size == e.Size && was.Modified.Equal(e.Modified) {
		e.Hash, err = hashOf(ctx, f, e.Size)
		if err == nil && u.reuse(&e) {
			return e, nil
		}
	}

	e.Content = mirror.Content{Key: u.claimKey()}
	e.Hash, err = u.upload(ctx, e.Key, f, e.Size)
	if isSteady(f, e) || ctx.Err() != nil {
		return e, err
	}
	if !u.isRestless(e.Path) {
		return e, errChanged
	}
	if err == nil && startsAsSent(ctx, f, e) {
		return e, nil
	}
	return u.sendCopy(ctx, e, f)
}

// startsAsSent reports whether a file still starts with what was sent of it, as one does that has only been added to.
func startsAsSent(ctx context.Context, f *os.File, sent mirror.Entry) bool {
	hash, err := hashOf(ctx, f, sent.Size)
	return err == nil && hash == sent.Hash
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
