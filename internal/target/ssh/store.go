package ssh

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/url"

	"github.com/sortie/sortie/internal/store"
)

// remoteStore is the store, or the cache, at the other end of a Client.
type remoteStore struct {
	*Client
	isCache bool
}

func (s remoteStore) path(verb, key string) string {
	return fmt.Sprintf("/store/%s?cache=%t&key=%s", verb, s.isCache, url.QueryEscape(key))
}

func (s remoteStore) change(ctx context.Context, verb, key string, body io.Reader, size int64) error {
	answer, err := s.send(ctx, s.path(verb, key), body, size)
	if err != nil {
		return err
	}
	return answer.Close()
}

func (s remoteStore) Get(ctx context.Context, key string, off int64) (io.ReadCloser, error) {
	return s.send(ctx, fmt.Sprintf("%s&off=%d", s.path("get", key), off), nil, 0)
}

func (s remoteStore) Put(ctx context.Context, key string, body *io.SectionReader) error {
	return s.change(ctx, "put", key, io.NewSectionReader(body, 0, body.Size()), body.Size())
}

func (s remoteStore) Create(ctx context.Context, key string, data []byte) error {
	return s.change(ctx, "create", key, bytes.NewReader(data), int64(len(data)))
}

func (s remoteStore) Delete(ctx context.Context, key string) error {
	return s.change(ctx, "delete", key, nil, 0)
}

func (s remoteStore) List(ctx context.Context, dir string) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		var entries []store.Entry
		body, err := s.send(ctx, s.path("list", dir), nil, 0)
		if err == nil {
			defer body.Close()
			err = json.NewDecoder(body).Decode(&entries)
		}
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
