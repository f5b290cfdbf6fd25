package api

import (
	"context"
	"encoding/json"
)

// A LogQuery asks Cloud Logging for one page of entries.
type LogQuery struct {
	Filter        string   `json:"filter,omitempty"`
	OrderBy       string   `json:"orderBy,omitempty"`
	PageSize      int      `json:"pageSize,omitempty"`
	PageToken     string   `json:"pageToken,omitempty"`
	ResourceNames []string `json:"resourceNames,omitempty"`
}

// A LogPage is its answer. One with no entries can still have a next page.
type LogPage struct {
	Entries       []LogEntry `json:"entries,omitempty"`
	NextPageToken string     `json:"nextPageToken,omitempty"`
}

// A LogEntry has one of the two payloads.
type LogEntry struct {
	JSONPayload json.RawMessage `json:"jsonPayload,omitempty"`
	TextPayload string          `json:"textPayload,omitempty"`
}

// ListLogEntries returns one page of a log.
func (c Client) ListLogEntries(ctx context.Context, query *LogQuery) (*LogPage, error) {
	return fetch[LogPage](ctx, c, post("https://logging.googleapis.com/v2/entries:list", query))
}
