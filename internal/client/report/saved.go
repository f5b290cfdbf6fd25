package report

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/target"
)

// Saved is a page with all that it needs to work offline.
type Saved struct {
	Page Page `json:"page"`
	// Curves and Usage are keyed by a line's runs, joined by commas, and then by name.
	Curves map[string]map[string]Curve `json:"curves"`
	Usage  map[string]map[string]Curve `json:"usage"`
	// Files is set on the page of one run.
	Files Files `json:"files"`
}

// These keep a report small enough to mail, however much its runs have logged.
const (
	pointsOnAPage = 24_000
	// minPoints and maxPoints bound the points of one curve.
	minPoints = 100
	maxPoints = 4000

	savedFiles        = 500
	savedPictures     = 200
	savedPictureBytes = 8 << 20

	savedLogLines = 2000
	savedLogBytes = 300 << 10
)

// DefaultPath returns the usual place for a report of some runs, and makes its folder.
func DefaultPath(runs []*client.Run) (string, error) {
	if err := client.MakeCollectDir(); err != nil {
		return "", err
	}
	name := runs[0].ID()
	if len(runs) > 1 {
		name += fmt.Sprintf("-and-%d-more", len(runs)-1)
	}
	return filepath.Join(files.CollectDir, name+".html"), nil
}

// Save returns the page of some runs, of which the first is what the others are compared with.
func Save(ctx context.Context, runs []*client.Run) (Saved, error) {
	b := NewBuilder()
	b.keepsAll = true
	page, err := b.Page(ctx, runs)
	if err != nil {
		return Saved{}, err
	}
	saved := Saved{Page: page, Curves: map[string]map[string]Curve{}, Usage: map[string]map[string]Curve{}}
	if err := b.saveCurves(ctx, &saved); err != nil {
		return Saved{}, err
	}
	if len(runs) > 1 || page.Runs[0].Sweep != nil {
		return saved, nil
	}

	saved.Files, err = b.Files(ctx, runs[0], savedFiles)
	if err != nil {
		return Saved{}, err
	}
	s, err := b.readerOf(runs[0]).source(ctx)
	if err != nil {
		return Saved{}, err
	}
	saved.Files.Albums = s.savePictures(ctx, saved.Files.Albums)
	saved.Page.Runs[0].Logs, err = s.saveLogs(ctx, runs[0], page.Runs[0].Logs)
	return saved, err
}

func (b *Builder) saveCurves(ctx context.Context, saved *Saved) error {
	page := saved.Page
	lines := slices.Concat(page.Lines, page.Means)
	share := pointsOnAPage / max(1, len(lines)*(len(page.Metrics)+len(page.Usage)))
	points := min(max(share, minPoints), maxPoints)

	for _, line := range lines {
		var runs []*client.Run
		for _, id := range line.Runs {
			runs = append(runs, b.Known(id))
		}
		key := strings.Join(line.Runs, ",")
		var err error
		saved.Curves[key], err = b.curves(ctx, runs, metrics.Query{Limit: points})
		if err != nil {
			return err
		}
		if len(runs) == 1 {
			saved.Usage[key], err = b.saveUsage(ctx, runs[0], points)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Builder) saveUsage(ctx context.Context, r *client.Run, points int) (map[string]Curve, error) {
	s, err := b.readerOf(r).source(ctx)
	if err != nil {
		return nil, unlessUnstarted(err)
	}
	plots, err := s.results.Usage(ctx, min(points, usagePoints))
	curves := map[string]Curve{}
	for _, plot := range plots {
		curves[plot.Name] = Curve{Steps: plot.Steps, Values: plot.Values, Times: plot.Times}
	}
	return curves, err
}

// savePictures returns the albums with as many pictures as there is room for. Each album gets its
// last picture first, then its first, and then ever more of those between.
func (s *source) savePictures(ctx context.Context, albums []Album) []Album {
	orders := make([][]int, len(albums))
	for i, album := range albums {
		orders[i] = spreadOut(len(album.Pictures))
	}
	room := int64(savedPictureBytes)
	tried := 0
	for turn := range savedPictures {
		for i, album := range albums {
			if turn >= len(orders[i]) || tried == savedPictures {
				continue
			}
			tried++
			room -= s.savePicture(ctx, &album.Pictures[orders[i][turn]], room)
		}
	}

	for i, album := range albums {
		albums[i].Pictures = slices.DeleteFunc(album.Pictures, func(p Picture) bool { return p.Data == "" })
	}
	return slices.DeleteFunc(albums, func(album Album) bool { return len(album.Pictures) == 0 })
}

// savePicture gives a picture its data if that fits the room, and returns how much it has taken.
func (s *source) savePicture(ctx context.Context, p *Picture, room int64) int64 {
	var data []byte
	var mediaType string
	var err error
	switch {
	case p.file == nil:
		data, err = s.results.Picture(ctx, p.id)
		mediaType = http.DetectContentType(data)
	case p.file.Size <= room:
		data, err = mirror.From(ctx, s.Target.Store()).Read(*p.file)
		mediaType = ImageType(p.Label)
	}
	// A running job may have removed it.
	if err != nil || !strings.HasPrefix(mediaType, "image/") || int64(len(data)) > room {
		return 0
	}
	p.Data = "data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString(data)
	return int64(len(data))
}

// spreadOut returns the numbers below n in such an order that any start of it has the last, and covers the rest evenly.
func spreadOut(n int) []int {
	order := []int{n - 1}
	if n > 1 {
		order = append(order, 0)
	}
	for gaps := [][2]int{{0, n - 1}}; len(gaps) > 0; gaps = gaps[1:] {
		low, high := gaps[0][0], gaps[0][1]
		if middle := (low + high) / 2; middle > low {
			order = append(order, middle)
			gaps = append(gaps, [2]int{low, middle}, [2]int{middle, high})
		}
	}
	return order
}

// saveLogs returns the logs that have some of the run's last lines, with those as their text.
func (s *source) saveLogs(ctx context.Context, r *client.Run, logs []Log) ([]Log, error) {
	ends := map[string][]byte{}
	keep := func(chunk target.Chunk) error {
		// More is kept than is shown, since progress bars shrink to their last frame.
		end := slices.Concat(ends[chunk.Source()], chunk.Data)
		ends[chunk.Source()] = end[max(0, len(end)-4*savedLogBytes):]
		return nil
	}
	tail := max(3, savedLogLines/max(1, len(s.Plan.Processes())))
	if _, err := r.Watch(ctx, client.Watcher{Logs: &target.LogQuery{Tail: &tail}, Chunk: keep}); err != nil {
		return nil, err
	}

	var saved []Log
	for _, log := range logs {
		if end := ends[fmt.Sprint(log.Attempt, "/", log.Process)]; end != nil {
			shown := s.showLines(end)
			log.Text = strings.ToValidUTF8(shown[max(0, len(shown)-savedLogBytes/len(ends)):], "")
			saved = append(saved, log)
		}
	}
	return saved, nil
}
