//go:build linux

package fakegoogle

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// An objectStore holds the objects of every bucket. Its methods are safe for concurrent use.
type objectStore interface {
	// serve answers one of Cloud Storage's calls about objects, once the caller has been let through.
	serve(w http.ResponseWriter, r *http.Request, request call)
	addBucket(name string)
	put(bucket, name string, content []byte)
	remove(bucket, name string)
	// contents returns that of every object whose bucket/name starts with prefix.
	contents(prefix string) map[string][]byte
}

// newServedStore returns the store of a cloud that listens on a port. The tag e2e makes that fake-gcs-server.
var newServedStore = func(testing.TB, string) objectStore { return newLightStore() }

// A lightStore is written from Cloud Storage's documents. It spares the quick tests the build of fake-gcs-server.
type lightStore struct {
	mu         sync.Mutex
	buckets    map[string]map[string]storedObject
	sessions   map[string]*session
	generation int
}

type storedObject struct {
	content    []byte
	sum        string
	generation int
	updated    time.Time
	metadata   any
}

// A session is a resumable upload.
type session struct {
	// start is the call that began it.
	start    call
	received []byte
	// answer is set once it is complete.
	answer any
}

func newLightStore() *lightStore {
	return &lightStore{buckets: map[string]map[string]storedObject{}, sessions: map[string]*session{}}
}

func (s *lightStore) addBucket(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.buckets[name] == nil {
		s.buckets[name] = map[string]storedObject{}
	}
}

func (s *lightStore) put(bucket, name string, content []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.write(bucket, name, content, nil)
}

func (s *lightStore) remove(bucket, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.buckets[bucket], name)
}

func (s *lightStore) contents(prefix string) map[string][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := map[string][]byte{}
	for bucket, objects := range s.buckets {
		for name, stored := range objects {
			if strings.HasPrefix(bucket+"/"+name, prefix) {
				all[bucket+"/"+name] = stored.content
			}
		}
	}
	return all
}

func (s *lightStore) serve(w http.ResponseWriter, r *http.Request, request call) {
	s.mu.Lock()
	answer := s.answer(w.Header(), r, request)
	s.mu.Unlock()

	switch answer := answer.(type) {
	case refusal:
		w.WriteHeader(answer.code)
		_ = json.NewEncoder(w).Encode(answer.body("storage.googleapis.com")) // The caller may have gone.
	case storedObject:
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("X-Goog-Generation", itoa(answer.generation))
		w.Header().Set("X-Goog-Hash", "crc32c="+answer.sum+",md5=unused")
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(answer.content))
	default:
		_ = json.NewEncoder(w).Encode(answer)
	}
}

// answer returns JSON, a refusal, or an object to download.
func (s *lightStore) answer(header http.Header, r *http.Request, request call) any {
	bucket := request.args[0]
	if s.buckets[bucket] == nil {
		return refuse(http.StatusNotFound, "The specified bucket does not exist.")
	}
	switch request.method {
	case "storage.objects.insert":
		return s.insert(header, r, request)
	case "storage.objects.list":
		return s.list(bucket, request.query)
	case "storage.objects.compose":
		return s.compose(bucket, request.args[1], request.body)
	}

	name := request.args[1]
	found, exists := s.buckets[bucket][name]
	generation := request.query.Get("generation")
	switch {
	case !exists || generation != "" && generation != itoa(found.generation):
		return refuse(http.StatusNotFound, "No such object: %s/%s", bucket, name)
	case request.method == "storage.objects.delete":
		delete(s.buckets[bucket], name)
		return object{}
	case request.method == "storage.objects.rewrite" && !request.query.Has("rewriteToken"):
		return object{"done": false, "rewriteToken": "half"} // Every caller must follow the token.
	case request.method == "storage.objects.rewrite":
		s.write(request.args[2], request.args[3], found.content, nil)
		return object{"done": true}
	case request.query.Get("alt") == "media":
		return found
	}
	return found.describe(name)
}

func (o storedObject) describe(name string) object {
	return object{
		"name":       name,
		"size":       itoa(len(o.content)),
		"generation": itoa(o.generation),
		"updated":    o.updated.Format(time.RFC3339Nano),
		"metadata":   o.metadata,
	}
}

// write stores an object, unless its description has another checksum.
func (s *lightStore) write(bucket, name string, content []byte, description object) any {
	crc := crc32.Checksum(content, crc32.MakeTable(crc32.Castagnoli))
	sum := base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc))
	if declared := dig[string](description, "crc32c"); declared != "" && declared != sum {
		return refuse(http.StatusBadRequest, "Provided CRC32C %q doesn't match calculated CRC32C %q.", declared, sum)
	}
	s.generation++
	stored := storedObject{
		content:    content,
		sum:        sum,
		generation: s.generation,
		updated:    time.Now().UTC(),
		metadata:   description["metadata"],
	}
	s.buckets[bucket][name] = stored
	return stored.describe(name)
}

func (s *lightStore) insert(header http.Header, r *http.Request, request call) any {
	switch {
	case request.query.Has("upload_id"):
		return s.takeChunk(header, r, request)
	case request.query.Get("uploadType") == "resumable":
		id := "session-" + itoa(len(s.sessions))
		s.sessions[id] = &session{start: request}
		header.Set("Location", "https://storage.googleapis.com"+r.URL.Path+"?uploadType=resumable&upload_id="+id)
		return object{}
	}
	return s.finish(request, request.content)
}

// finish stores what an insert has uploaded.
func (s *lightStore) finish(insert call, content []byte) any {
	bucket := insert.args[0]
	name := cmp.Or(insert.query.Get("name"), dig[string](insert.body, "name"))
	if _, exists := s.buckets[bucket][name]; exists && insert.query.Get("ifGenerationMatch") == "0" {
		return refuse(http.StatusPreconditionFailed, "At least one of the pre-conditions you specified did not hold.")
	}
	return s.write(bucket, name, content, insert.body)
}

// chunkUnit is what every chunk but the last must be a multiple of.
const chunkUnit = 256 << 10

func (s *lightStore) takeChunk(header http.Header, r *http.Request, request call) any {
	upload := s.sessions[request.query.Get("upload_id")]
	if upload.answer != nil {
		return upload.answer
	}
	var first, last, size int
	_, err := fmt.Sscanf(r.Header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &size)
	if err != nil || first > len(upload.received) || last-first+1 != len(request.content) {
		return refuse(http.StatusBadRequest, "Invalid Content-Range.")
	}
	upload.received = append(upload.received[:first], request.content...)
	if len(upload.received) == size {
		upload.answer = s.finish(upload.start, upload.received)
		return upload.answer
	}

	if len(request.content)%chunkUnit != 0 || r.Header.Get("X-GUploader-No-308") != "yes" {
		return refuse(http.StatusBadRequest, "Invalid chunk.")
	}
	if first == 0 { // Google may keep less than it was sent, so every caller must heed the range.
		upload.received = upload.received[:max(chunkUnit, len(upload.received)-chunkUnit)]
	}
	header.Set("X-Http-Status-Code-Override", "308")
	header.Set("Range", fmt.Sprintf("bytes=0-%d", len(upload.received)-1))
	return object{}
}

func (s *lightStore) compose(bucket, name string, request object) any {
	var parts [][]byte
	for _, source := range dig[[]any](request, "sourceObjects") {
		part, exists := s.buckets[bucket][dig[string](source, "name")]
		if !exists {
			return refuse(http.StatusNotFound, "A source object does not exist.")
		}
		parts = append(parts, part.content)
	}
	return s.write(bucket, name, slices.Concat(parts...), dig[object](request, "destination"))
}

// list gives three names at a time, so that every caller must follow the token.
func (s *lightStore) list(bucket string, query url.Values) any {
	prefix := query.Get("prefix")
	from := max(query.Get("startOffset"), query.Get("pageToken"))
	var items []any
	var folders []string
	next := ""
	for _, name := range slices.Sorted(maps.Keys(s.buckets[bucket])) {
		rest, isBelow := strings.CutPrefix(name, prefix)
		folder, _, isNested := strings.Cut(rest, "/")
		folder = prefix + folder + "/"
		isFolded := isNested && query.Get("delimiter") == "/"
		if !isBelow || name < from || isFolded && slices.Contains(folders, folder) {
			continue
		}
		if len(items)+len(folders) == 3 {
			next = name
			break
		}
		if isFolded {
			folders = append(folders, folder)
		} else {
			items = append(items, s.buckets[bucket][name].describe(name))
		}
	}
	return object{"items": items, "prefixes": folders, "nextPageToken": next}
}
