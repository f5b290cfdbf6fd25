//go:build unix

package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/test/testenv"
)

func TestAFolderComesBackWithItsLinksModesAndTimes(t *testing.T) {
	from := testenv.Dir(t, map[string]string{"bin/python3": "#!/bin/sh", "lib/os.py": "code"})
	written := time.Unix(1e9, 0)
	testenv.Must(t, os.Chtimes(from+"/lib/os.py", written, written))
	testenv.Must(t, os.Symlink("python3", from+"/bin/python"))
	s := &mem.Store{}
	scratch := t.TempDir()
	to := t.TempDir()
	testenv.Must(t, Put(t.Context(), s, "env", from, scratch))
	testenv.Must(t, Get(t.Context(), s, "env", to))

	if data, err := os.ReadFile(to + "/lib/os.py"); string(data) != "code" {
		t.Errorf("the file holds %q, %v", data, err)
	}
	if info, err := os.Stat(to + "/lib/os.py"); err != nil || !info.ModTime().Equal(written) {
		t.Errorf("the file is %v, %v", info, err)
	}
	if info, err := os.Stat(to + "/bin/python3"); err != nil || info.Mode()&0o100 == 0 {
		t.Errorf("the program is %v, %v", info, err)
	}
	if link, err := os.Readlink(to + "/bin/python"); link != "python3" {
		t.Errorf("the link leads to %q, %v", link, err)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("the scratch folder still has %v", left)
	}
}

func TestAFolderThatCannotBeReadIsNotStored(t *testing.T) {
	s := &mem.Store{}
	if err := Put(t.Context(), s, "env", t.TempDir()+"/missing", t.TempDir()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Put gives %v", err)
	}
	if err := Get(t.Context(), s, "env", t.TempDir()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Get gives %v", err)
	}
}

func TestADamagedArchiveIsRefused(t *testing.T) {
	var b bytes.Buffer
	testenv.Must(t, compress(&b, testenv.Dir(t, map[string]string{"a": "content"})))
	whole := b.Bytes()
	wrongSum := slices.Clone(whole)
	wrongSum[len(wrongSum)-8]++
	for want, data := range map[error][]byte{
		gzip.ErrChecksum:    wrongSum,
		gzip.ErrHeader:      whole[1:],
		io.ErrUnexpectedEOF: whole[:30],
	} {
		s := &mem.Store{}
		testenv.Must(t, s.Create(t.Context(), "env", data))
		if err := Get(t.Context(), s, "env", t.TempDir()); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestAnArchiveCannotWriteOutside(t *testing.T) {
	for _, headers := range [][]tar.Header{
		{{Name: "../escaped"}},
		{{Name: "up", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "up/escaped"}},
	} {
		var b bytes.Buffer
		zipped := gzip.NewWriter(&b)
		files := tar.NewWriter(zipped)
		for _, header := range headers {
			testenv.Must(t, files.WriteHeader(&header))
		}
		testenv.Must(t, files.Close())
		testenv.Must(t, zipped.Close())
		s := &mem.Store{}
		testenv.Must(t, s.Create(t.Context(), "env", b.Bytes()))

		outside := testenv.Dir(t, map[string]string{"inside/kept": ""})
		err := Get(t.Context(), s, "env", outside+"/inside")
		if entries, _ := os.ReadDir(outside); err == nil || len(entries) != 1 {
			t.Errorf("it gives %v, and outside lie %v", err, entries)
		}
	}
}
