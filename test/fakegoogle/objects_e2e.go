//go:build e2e && linux

package fakegoogle

import (
	"net/http"
	"strings"
	"testing"

	"github.com/fsouza/fake-gcs-server/fakestorage"

	"github.com/sortie/sortie/test/testenv"
)

func init() { newServedStore = newFakeGCS }

// fakeGCS is fake-gcs-server, which others have written and so cannot share sortie's misreadings of Google.
type fakeGCS struct {
	t      testing.TB
	server *fakestorage.Server
}

func newFakeGCS(t testing.TB, address string) objectStore {
	options := fakestorage.Options{NoListener: true, ExternalURL: address, Scheme: "http"}
	server, err := fakestorage.NewServerWithOptions(options)
	testenv.Must(t, err)
	return fakeGCS{t: t, server: server}
}

func (s fakeGCS) serve(w http.ResponseWriter, r *http.Request, _ call) {
	s.server.HTTPHandler().ServeHTTP(w, r)
}

func (s fakeGCS) addBucket(name string) {
	s.server.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: name})
}

func (s fakeGCS) put(bucket, name string, content []byte) {
	attrs := fakestorage.ObjectAttrs{BucketName: bucket, Name: name}
	s.server.CreateObject(fakestorage.Object{ObjectAttrs: attrs, Content: content})
}

func (s fakeGCS) remove(bucket, name string) {
	testenv.Must(s.t, s.server.Backend().DeleteObject(bucket, name))
}

func (s fakeGCS) contents(prefix string) map[string][]byte {
	buckets, err := s.server.Backend().ListBuckets()
	testenv.Must(s.t, err)
	all := map[string][]byte{}
	for _, bucket := range buckets {
		listed, _ := s.server.ListObjectsWithOptionsPaginated(bucket.Name, fakestorage.ListOptions{})
		for _, attrs := range listed.Objects {
			name := bucket.Name + "/" + attrs.Name
			if !strings.HasPrefix(name, prefix) {
				continue
			}
			if found, err := s.server.GetObject(bucket.Name, attrs.Name); err == nil { // It may have just been deleted.
				all[name] = found.Content
			}
		}
	}
	return all
}
