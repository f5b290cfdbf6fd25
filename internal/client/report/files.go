package report

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/mirror"
)

// Files is what a run has produced.
type Files struct {
	Files []File `json:"files"`
	// More counts those that are not listed.
	More   int     `json:"more"`
	Albums []Album `json:"albums"`
}

// A File is one that a run has produced.
type File struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	// Link is where it leads, if it is a link.
	Link string `json:"link,omitempty"`
	// Query names it in a URL. The path cannot, since it has been made printable.
	Query string `json:"query,omitempty"`
}

// An Album is a series of pictures: files whose paths differ only in their numbers, or one of TensorBoard's tags.
type Album struct {
	Name     string    `json:"name"`
	Pictures []Picture `json:"pictures"`
}

// A Picture is one of an album's. A live page loads it by its Query, and a report in one file has its Data.
type Picture struct {
	Label string `json:"label"`
	Query string `json:"query,omitempty"`
	// Data is a data: address.
	Data string `json:"data,omitempty"`

	// file is set for a file, and id for a picture that is logged for TensorBoard.
	file *mirror.Entry
	id   string
}

var imageTypes = map[string]string{
	".png":  "image/png",
	".jpg":  "image/jpeg",
	".jpeg": "image/jpeg",
	".gif":  "image/gif",
	".webp": "image/webp",
	".svg":  "image/svg+xml",
}

// ImageType returns the media type of a picture by the ending of its name, or "" if that is no picture's.
func ImageType(name string) string { return imageTypes[strings.ToLower(path.Ext(name))] }

// Files lists at most limit of a run's files, those nearest the top of its folder first, and all of its pictures.
func (b *Builder) Files(ctx context.Context, r *client.Run, limit int) (Files, error) {
	s, err := b.readerOf(r).measuredSource(ctx)
	if err != nil {
		return Files{}, err
	}
	produced, err := s.Target.Files(ctx, r.ID())
	if err != nil {
		return Files{}, err
	}
	entries := produced.Where(func(e mirror.Entry) bool { return !e.IsDir }).Entries
	slices.SortFunc(entries, func(a, b mirror.Entry) int {
		depths := cmp.Compare(strings.Count(string(a.Path), "/"), strings.Count(string(b.Path), "/"))
		return cmp.Or(depths, compareNaturally(string(a.Path), string(b.Path)))
	})

	files := Files{Files: []File{}, More: max(0, len(entries)-limit), Albums: albumsOfFiles(entries)}
	for _, e := range entries[:len(entries)-files.More] {
		files.Files = append(files.Files, File{
			Path:  text.Printable(string(e.Path)),
			Size:  e.Size,
			Link:  text.Printable(string(e.Link)),
			Query: pathQuery(e.Path),
		})
	}
	logged, err := s.loggedAlbums(ctx)
	files.Albums = append(logged, files.Albums...)
	return files, err
}

func pathQuery(name text.Raw) string { return "path=" + url.QueryEscape(string(name)) }

var number = text.Pattern(`\d+`)

func albumsOfFiles(entries []mirror.Entry) []Album {
	var albums albumList
	for _, e := range entries {
		name := text.Printable(string(e.Path))
		if !e.IsFile() || ImageType(name) == "" {
			continue
		}
		// The version makes a browser load a picture again that has been rewritten.
		query := fmt.Sprintf("%s&version=%d-%d", pathQuery(e.Path), e.Modified.UnixNano(), e.Size)
		albums.add(number().ReplaceAllString(name, "*"), Picture{Label: name, Query: query, file: &e})
	}
	for i, album := range albums.all {
		if len(album.Pictures) == 1 {
			albums.all[i].Name = album.Pictures[0].Label
		}
	}
	return albums.all
}

func (s *source) loggedAlbums(ctx context.Context) ([]Album, error) {
	pictures, err := s.results.Pictures(ctx)
	var albums albumList
	for _, p := range pictures {
		query := "picture=" + url.QueryEscape(p.ID)
		albums.add(p.Name, Picture{Label: fmt.Sprint("step ", p.Step), Query: query, id: p.ID})
	}
	return albums.all, err
}

// An albumList has albums in the order of their first pictures.
type albumList struct {
	all    []Album
	places map[string]int
}

func (l *albumList) add(name string, picture Picture) {
	if l.places == nil {
		l.places = map[string]int{}
	}
	at, isKnown := l.places[name]
	if !isKnown {
		at = len(l.all)
		l.places[name] = at
		l.all = append(l.all, Album{Name: name})
	}
	l.all[at].Pictures = append(l.all[at].Pictures, picture)
}

// LoggedPicture returns a picture that a run has logged for TensorBoard, by the id in its Query.
func (b *Builder) LoggedPicture(ctx context.Context, r *client.Run, id string) ([]byte, error) {
	s, err := b.readerOf(r).measuredSource(ctx)
	if err != nil {
		return nil, err
	}
	return s.results.Picture(ctx, id)
}

// compareNaturally orders names by the values of the numbers in them, so that epoch_9 comes before epoch_10.
func compareNaturally(a, b string) int {
	restA, restB := a, b
	for restA != "" && restB != "" {
		digitsA, digitsB := leadingDigits(restA), leadingDigits(restB)
		if digitsA == "" || digitsB == "" {
			if order := cmp.Compare(restA[0], restB[0]); order != 0 {
				return order
			}
			restA, restB = restA[1:], restB[1:]
			continue
		}
		valueA, valueB := strings.TrimLeft(digitsA, "0"), strings.TrimLeft(digitsB, "0")
		if order := cmp.Or(cmp.Compare(len(valueA), len(valueB)), cmp.Compare(valueA, valueB)); order != 0 {
			return order
		}
		restA, restB = restA[len(digitsA):], restB[len(digitsB):]
	}
	return cmp.Or(cmp.Compare(len(restA), len(restB)), cmp.Compare(a, b))
}

func leadingDigits(s string) string {
	end := 0
	for end < len(s) && '0' <= s[end] && s[end] <= '9' {
		end++
	}
	return s[:end]
}
