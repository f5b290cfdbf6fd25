package gcs

import (
	_ "embed"
	"encoding/json"
	"net/url"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/text"
)

//go:embed fetch.sh
var fetchScript string

// Shell returns shell functions by which a bare machine calls Google as its own account; fetch.sh describes them.
func Shell() string { return fetchScript }

// URL returns an address of Google's as a word for the shell, with the endpoint applied.
func (s *Store) URL(address string) string {
	parsed, _ := url.Parse(address) // sortie has written it
	return text.Quote(s.project.URL(parsed).String())
}

// DownloadURL returns the address that reads a key, as a word for the shell.
func (s *Store) DownloadURL(key string) string { return s.URL(api.DownloadURL(s.Name, s.Object(key))) }

// UploadURL returns the address that writes a key, as a word for the shell.
func (s *Store) UploadURL(key string) string { return s.URL(api.UploadURL(s.Name, s.Object(key))) }

// Flags returns the runner's flags that lead it to this store.
func (s *Store) Flags() []string {
	settings := google.Settings{Project: s.project.ID, Endpoint: s.project.Endpoint()}
	options, _ := json.Marshal(settings.Into(nil)) // They are plain data.
	return []string{"--root", s.Address(), "--options", string(options)}
}
