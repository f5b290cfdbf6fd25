package journal_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/journal"
	"github.com/sortie/sortie/test/testenv"
)

// shelf is the part of a store.Bucket that a journal's readers use. Unlike a real store, it holds keys of any form.
type shelf struct {
	store.Store
	objects map[string]string
}

func (s shelf) Get(_ context.Context, key string, off int64) (io.ReadCloser, error) {
	content, ok := s.objects[key]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(strings.NewReader(content[min(off, int64(len(content))):])), nil
}

func (s shelf) Walk(_ context.Context, dir, from string) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		for _, key := range slices.Sorted(maps.Keys(s.objects)) {
			name, below := strings.CutPrefix(key, dir+"/")
			if !below || name < from {
				continue
			}
			if !yield(store.Entry{Name: name, Size: int64(len(s.objects[key]))}, nil) {
				return
			}
		}
	}
}

// A write is a byte: its length, less one, in the low six bits, and its fate in the others.
const (
	lengthBits = 0x3f
	answerLost = 0x40
	unlisted   = 0x80
)

// FuzzSegments reads, from any offset, a journal whose writes were cut, repeated and listed in any way.
func FuzzSegments(f *testing.F) {
	f.Add("one\ntwo\nthree\n", []byte{2, 0, 5}, uint16(1), uint16(7))
	f.Add("one\ntwo\nthree\n", []byte{answerLost | 2, answerLost | 8, 4, 1}, uint16(3), uint16(100))
	f.Add("one\ntwo\nthree\n", []byte{2, unlisted | 3, 2}, uint16(0), uint16(100))
	f.Add("short", []byte{}, uint16(9), uint16(0))
	f.Fuzz(func(t *testing.T, log string, writes []byte, off, limit uint16) {
		bucket := shelf{objects: map[string]string{}}
		hasGap := false
		for start := 0; start < len(log); {
			write := byte(lengthBits)
			if len(writes) > 0 {
				write, writes = writes[0], writes[1:]
			}
			end := min(start+int(write&lengthBits)+1, len(log))
			if write&unlisted != 0 {
				hasGap = true
			} else {
				bucket.objects[fmt.Sprintf("logs/a/%016d", end)] = log[start:end]
			}
			if write&answerLost == 0 {
				start = end
			}
		}
		rest := log[min(int(off), len(log)):]
		check := func(what string, got []byte, err error, want string) {
			isCutShort := len(got) < len(want) && !hasGap
			if err != nil || !strings.HasPrefix(want, string(got)) || isCutShort {
				t.Errorf("%s gives %q, %v; want %q", what, got, err, want)
			}
		}
		got, err := journal.Read(t.Context(), bucket, "logs/a", int64(off), int64(limit))
		check("Read", got, err, rest[:min(int(limit), len(rest))])
		r, err := journal.Open(t.Context(), bucket, "logs/a", int64(off))
		testenv.Must(t, err)
		defer r.Close()
		got, err = io.ReadAll(r)
		check("Open", got, err, rest)
		if !hasGap {
			check("Tail", []byte(journal.Tail(t.Context(), bucket, "logs/a", int64(limit))), nil, log[max(0, len(log)-int(limit)):])
		}
	})
}

// FuzzStrayObject reads a journal among whose segments lies an object of any name.
func FuzzStrayObject(f *testing.F) {
	for _, name := range []string{
		"", "notes.txt", "0000000000000001", "-5", "9223372036854775807", "99999999999999999999", "0000000000000009/a",
	} {
		f.Add(name, "stray", uint16(0), uint16(100))
	}
	f.Fuzz(func(t *testing.T, name, content string, off, limit uint16) {
		bucket := shelf{objects: map[string]string{"logs/a/0000000000000004": "one\n", "logs/a/" + name: content}}
		got, err := journal.Read(t.Context(), bucket, "logs/a", int64(off), int64(limit))
		if tail := journal.Tail(t.Context(), bucket, "logs/a", int64(limit)); err != nil || max(len(got), len(tail)) > int(limit) {
			t.Errorf("a limit of %d gives %q and %q, %v", limit, got, tail, err)
		}
	})
}

func FuzzTailOffset(f *testing.F) {
	f.Add([]byte("a\n\nb\r\nc"), uint8(2), uint16(1))
	f.Add([]byte("a line\n"), uint8(255), uint16(20_000))
	f.Fuzz(func(t *testing.T, piece []byte, n uint8, repeats uint16) {
		log := bytes.Repeat(piece, min(int(repeats), 200_000/max(1, len(piece))))
		lines := slices.Collect(bytes.Lines(log))
		want := lines[max(0, len(lines)-int(n)):]
		s := dir.Store(testenv.Dir(t, map[string]string{"log": string(log)}))
		off, count, err := journal.TailOffset(t.Context(), s, "log", int64(len(log)), int(n))
		if err != nil || count != len(want) || !bytes.Equal(log[off:], bytes.Join(want, nil)) {
			t.Errorf("the last %d lines are %d from %d, %v", n, count, off, err)
		}
	})
}
