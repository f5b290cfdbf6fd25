package gcs

import (
	_ "embed"
	"encoding/json"
	"net/url"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/text"
)

//go:embed fetch.sh
var fetchScript string

// Shell returns shell functions by which a bare machine calls Google as its own account; fetch.sh describes them.
func Shell() string { return fetchScript }

// Address returns the store's gs:// address.
func (s *Store) Address() string { return Scheme + s.Name + "/" + s.prefix[:max(0, len(s.prefix)-1)] }

// URL returns an address of Google's as a word for the shell, with the endpoint applied.
func (s *Store) URL(address string) string {
	parsed, _ := url.Parse(address) // sortie has written it
	return text.Quote(s.project.URL(parsed).String())
}

// DownloadURL is URL for reading a key.
func (s *Store) DownloadURL(key string) string {
	return s.URL("https://storage.googleapis.com/storage/v1/b/" + s.Name + "/o/" + url.PathEscape(s.Object(key)) + "?alt=media")
}

// UploadURL is URL for writing a key.
func (s *Store) UploadURL(key string) string {
	return s.URL("https://storage.googleapis.com/upload/storage/v1/b/" + s.Name + "/o?uploadType=media&name=" + url.QueryEscape(s.Object(key)))
}

// Flags returns the runner's flags that lead it to this store.
func (s *Store) Flags() []string {
	settings := google.Settings{Project: s.project.ID, Endpoint: s.project.Endpoint()}
	options, _ := json.Marshal(settings.Into(nil)) // They are plain data.
	return []string{"--root", s.Address(), "--options", string(options)}
}
