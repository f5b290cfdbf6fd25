package objects

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf8"

	"github.com/sortie/sortie/test/testenv"
)

func TestSplit(t *testing.T) {
	for address, want := range map[string][2]string{
		"s3://lab":           {"lab", ""},
		"s3://lab/":          {"lab", ""},
		"gs://lab/data/set/": {"lab", "data/set"},
		"lab/data":           {"lab", "data"},
	} {
		bucket, path := Split(address)
		testenv.Equal(t, address, [2]string{bucket, path}, want)
	}
}

func TestPrefixKeepsAFolderApartFromItsNeighbours(t *testing.T) {
	testenv.Equal(t, "the prefix of a folder", Prefix("data"), "data/")
	testenv.Equal(t, "the prefix of the whole bucket", Prefix(""), "")
}

func TestAnyKeyHasANameThatBucketsTake(t *testing.T) {
	for _, key := range []string{"out/é 模型+1.pt", "100%", "%41", "two\nlines\r", "caf\xe9", "\uFFFD", "\u0085"} {
		name := Escape(key)
		if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
			t.Errorf("%q has the name %q", key, name)
		}
		testenv.Equal(t, "the key of "+name, Unescape(name), key)
	}
	testenv.Equal(t, "an ordinary name", Escape("out/é 模型+1.pt"), "out/é 模型+1.pt")
	testenv.Equal(t, "the key of a name that another program gave", Unescape("50% off"), "50% off")
}

// folderOf returns a folder with these files. Each holds its object's name.
func folderOf(files ...string) *Folder {
	f := NewFolder(func(_ context.Context, name string, _ int64) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(name)), nil
	})
	for _, file := range files {
		f.Add(file, "set/"+file, "1")
	}
	return f
}

func TestDownloadWritesEachObjectReadOnly(t *testing.T) {
	files := []string{"labels.csv", "train/cats/1.png"}
	f := folderOf(files...)
	testenv.Equal(t, "the number of objects", f.Len(), len(files))

	into := t.TempDir()
	testenv.Must(t, f.Download(t.Context(), into))
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(into, file))
		testenv.Must(t, err)
		testenv.Equal(t, file, string(content), "set/"+file)
		info, err := os.Stat(filepath.Join(into, file))
		testenv.Must(t, err)
		testenv.Equal(t, "the write bits of "+file, info.Mode()&0o222, 0)
	}
}

func TestDownloadWritesNothingOutsideItsFolder(t *testing.T) {
	fence := testenv.NewFence(t, "into")
	for _, file := range []string{"../outside", "a/../../victim", "/outside"} {
		if folderOf(testenv.Near(fence, file)).Download(t.Context(), fence.Path("into")) == nil {
			t.Errorf("%s was downloaded", file)
		}
		fence.Check()
	}
}

func TestDownloadFailsIfTwoObjectsAreOneFile(t *testing.T) {
	if folderOf("a/b", "a//b").Download(t.Context(), t.TempDir()) == nil {
		t.Error("one object has replaced the other")
	}
}

func TestDownloadThatIsCutShortFails(t *testing.T) {
	errCut := errors.New("the connection broke")
	f := NewFolder(func(context.Context, string, int64) (io.ReadCloser, error) {
		return io.NopCloser(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(errCut))), nil
	})
	f.Add("model", "model", "1")
	if err := f.Download(t.Context(), t.TempDir()); !errors.Is(err, errCut) {
		t.Errorf("it gives %v", err)
	}
}

func TestStampChangesWithAnyObject(t *testing.T) {
	rewritten := folderOf("a")
	rewritten.Add("b", "set/b", "2")
	before := folderOf("a", "b").Stamp
	for change, after := range map[string]*Folder{
		"a new version": rewritten,
		"a new name":    folderOf("a", "c"),
		"a deletion":    folderOf("a"),
	} {
		if slices.Equal(after.Stamp, before) {
			t.Errorf("the stamp has outlasted %s", change)
		}
	}
}
