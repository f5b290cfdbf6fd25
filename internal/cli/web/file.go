package web

import (
	"bufio"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/report"
	"github.com/sortie/sortie/internal/lib/problem"
)

// sandboxPolicy gives a job's own page an origin that is no one's, and lets it load nothing and send no requests.
// Its scripts run, since those of plotting libraries are the reason to open it.
const sandboxPolicy = "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; " +
	"style-src 'unsafe-inline'; img-src data: blob:; font-src data:; media-src data: blob:"

// fileKey returns the key that opens a run's files, and nothing else. A job's page can read
// its own address, so the token must not be in that.
func (d *Dashboard) fileKey(id string) string {
	mac := hmac.New(sha256.New, []byte(d.token))
	mac.Write([]byte(id))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

func (d *Dashboard) fileAddress(id string) string {
	return "/file?run=" + url.QueryEscape(id) + "&key=" + d.fileKey(id)
}

// serveFile serves a file of a run, a picture that it has logged, or one of its logs.
func (d *Dashboard) serveFile(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if !isSameSecret(query.Get("key"), d.fileKey(query.Get("run"))) {
		refuse(w)
		return
	}
	found, err := d.find(r.Context(), query.Get("run"))
	if err != nil {
		serveProblem(w, err)
		return
	}

	name, write := d.contentOf(found, query)
	body, pipe := io.Pipe()
	defer body.Close()
	go func() { pipe.CloseWithError(write(r.Context(), pipe)) }()

	content := bufio.NewReader(body)
	start, err := content.Peek(512)
	if err != nil && err != io.EOF { //nolint:errorlint // A reader gives io.EOF bare, and a wrapped one is a broken connection.
		serveProblem(w, err)
		return
	}
	describeFile(w.Header(), name, start, query)
	if _, err := io.Copy(w, content); err != nil {
		panic(http.ErrAbortHandler) // Or the browser would keep a part of the file for all of it.
	}
}

// contentOf returns the name of what a query asks for, and a function that writes it.
func (d *Dashboard) contentOf(r *client.Run, query url.Values) (name string, write func(context.Context, io.Writer) error) {
	switch {
	case query.Has("picture"):
		return "picture", func(ctx context.Context, w io.Writer) error {
			data, err := d.builder.LoggedPicture(ctx, r, query.Get("picture"))
			if err != nil {
				return err
			}
			_, err = w.Write(data)
			return err
		}
	case query.Has("process"):
		attempt, _ := strconv.Atoi(query.Get("attempt")) // The page writes it.
		log := report.LogQuery{Attempt: &attempt, Process: query.Get("process")}
		name := fmt.Sprintf("%s-%d-%s.log", r.ID(), attempt, strings.ReplaceAll(log.Process, "/", "."))
		return name, func(ctx context.Context, w io.Writer) error { return d.builder.WriteLog(ctx, r, log, w) }
	}
	return path.Base(query.Get("path")), func(ctx context.Context, w io.Writer) error { return r.Cat(ctx, query.Get("path"), w) }
}

// describeFile sets the headers that say how a browser is to treat a file with this name and start.
func describeFile(header http.Header, name string, start []byte, query url.Values) {
	mediaType := mediaTypeOf(name, start)
	disposition := "inline"
	if query.Has("save") || mediaType == "application/octet-stream" {
		disposition = "attachment"
	}
	header.Set("Content-Type", mediaType)
	header.Set("Content-Disposition", mime.FormatMediaType(disposition, map[string]string{"filename": name}))
	header.Set("Referrer-Policy", "no-referrer")
	// A browser's own viewers of these do not work in a sandbox, and run nothing in the page's origin.
	if mediaType != "application/pdf" && !isPlayable(mediaType) {
		header.Set("Content-Security-Policy", sandboxPolicy)
	}
	if query.Has("version") || query.Has("picture") {
		header.Set("Cache-Control", "private, max-age=3600")
	}
}

// mediaTypeOf goes by a file's content, except for pictures and pages, which must be named as such.
func mediaTypeOf(name string, start []byte) string {
	if imageType := report.ImageType(name); imageType != "" {
		return imageType
	}
	if ending := strings.ToLower(path.Ext(name)); ending == ".html" || ending == ".htm" {
		return "text/html; charset=utf-8"
	}
	sniffed := http.DetectContentType(start)
	switch {
	case strings.HasPrefix(sniffed, "text/plain"), strings.HasPrefix(sniffed, "image/"), sniffed == "application/pdf", isPlayable(sniffed):
		return sniffed
	case strings.HasPrefix(sniffed, "text/"):
		return "text/plain; charset=utf-8"
	}
	return "application/octet-stream"
}

func isPlayable(mediaType string) bool {
	return strings.HasPrefix(mediaType, "video/") || strings.HasPrefix(mediaType, "audio/")
}

func serveProblem(w http.ResponseWriter, err error) {
	p := problem.First(err)
	http.Error(w, p.Message+"\n"+p.Fix, http.StatusNotFound)
}
