package ssh

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"math"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/target"
)

// A remoteStore is the store, or the cache, at the other end of a Client.
type remoteStore struct {
	client  *Client
	isCache bool
}

func (s remoteStore) path(verb, key string) string {
	return fmt.Sprintf("/store/%s?cache=%t&key=%s", verb, s.isCache, url.QueryEscape(key))
}

// storeOf returns the store that a request's path names.
func storeOf(site *target.Site, r *http.Request) dir.Store {
	root, cache := site.Dirs()
	if r.URL.Query().Get("cache") == "true" {
		return cache
	}
	return root
}

func keyOf(r *http.Request) string { return r.URL.Query().Get("key") }

// change makes a call whose answer is empty.
func (s remoteStore) change(ctx context.Context, verb, key string, body io.Reader, size int64) error {
	answer, err := s.client.send(ctx, s.path(verb, key), body, size)
	if err != nil {
		return err
	}
	return answer.Close()
}

func (s remoteStore) Get(ctx context.Context, key string, off int64) (io.ReadCloser, error) {
	return s.GetPart(ctx, key, off, math.MaxInt64)
}

// GetLarge implements store.LargeGetter.
func (s remoteStore) GetLarge(ctx context.Context, key string, off int64) (io.ReadCloser, error) {
	if s.client.bulk != nil {
		s.client = s.client.bulk
	}
	return s.Get(ctx, key, off)
}

// GetPart implements journal.PartGetter.
func (s remoteStore) GetPart(ctx context.Context, key string, off, limit int64) (io.ReadCloser, error) {
	path := fmt.Sprintf("%s&off=%d&limit=%d", s.path("get", key), off, limit)
	return s.client.send(ctx, path, nil, 0)
}

func serveGet(site *target.Site, w http.ResponseWriter, r *http.Request) error {
	off, _ := strconv.ParseInt(r.URL.Query().Get("off"), 10, 64)
	limit, _ := strconv.ParseInt(r.URL.Query().Get("limit"), 10, 64)
	value, err := storeOf(site, r).Get(r.Context(), keyOf(r), off)
	if err != nil {
		return err
	}
	defer value.Close()

	if _, err := io.CopyBuffer(w, io.LimitReader(value, limit), make([]byte, 128<<10)); err != nil {
		abortAnswer()
	}
	return nil
}

func (s remoteStore) Put(ctx context.Context, key string, body *io.SectionReader) error {
	return s.change(ctx, "put", key, io.NewSectionReader(body, 0, body.Size()), body.Size())
}

func servePut(site *target.Site, _ http.ResponseWriter, r *http.Request) error {
	return storeOf(site, r).PutStream(r.Context(), keyOf(r), r.Body, r.ContentLength)
}

func (s remoteStore) Create(ctx context.Context, key string, data []byte) error {
	return s.change(ctx, "create", key, bytes.NewReader(data), int64(len(data)))
}

func serveCreate(site *target.Site, _ http.ResponseWriter, r *http.Request) error {
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	return storeOf(site, r).Create(r.Context(), keyOf(r), data)
}

func (s remoteStore) Delete(ctx context.Context, key string) error {
	return s.change(ctx, "delete", key, nil, 0)
}

func serveDelete(site *target.Site, _ http.ResponseWriter, r *http.Request) error {
	return storeOf(site, r).Delete(r.Context(), keyOf(r))
}

func (s remoteStore) List(ctx context.Context, folder string) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		entries, err := s.entries(ctx, folder)
		if err != nil {
			yield(store.Entry{}, err)
			return
		}
		for _, entry := range entries {
			if !yield(entry, nil) {
				return
			}
		}
	}
}

func (s remoteStore) entries(ctx context.Context, folder string) ([]store.Entry, error) {
	answer, err := s.client.send(ctx, s.path("list", folder), nil, 0)
	if err != nil {
		return nil, err
	}
	defer answer.Close()

	var entries []store.Entry
	err = json.NewDecoder(answer).Decode(&entries)
	return entries, err
}

func serveList(site *target.Site, w http.ResponseWriter, r *http.Request) error {
	entries, err := store.Entries(r.Context(), storeOf(site, r), keyOf(r))
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(entries)
}
