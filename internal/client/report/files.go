package report

import (
	"context"
	"encoding/base64"
	"fmt"
	"path"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/mirror"
)

// A File is one that a run has produced. Image holds it as a data: address, if it is a picture.
type File struct {
	Path  string `json:"path"`
	Size  int64  `json:"size"`
	Image string `json:"image,omitempty"`
}

// imageTypes gives the media subtype for the ending of a picture's name.
var imageTypes = map[string]string{
	".png":  "png",
	".jpg":  "jpeg",
	".jpeg": "jpeg",
	".gif":  "gif",
	".webp": "webp",
	".svg":  "svg+xml",
}

// A report lists at most this many files, and shows this many pictures of this many bytes in all.
const (
	listedFiles = 500
	shownImages = 24
	imageBytes  = 8 << 20
)

func (b *Builder) listFiles(ctx context.Context) error {
	produced, err := b.stored.Target.Files(ctx, b.run.ID())
	if err != nil {
		return err
	}

	var listed []File
	unlisted := 0
	images := map[string]string{}
	room := int64(imageBytes)
	source := mirror.From(ctx, b.stored.Target.Store())
	for _, entry := range produced.Where(mirror.Entry.IsFile).Entries {
		file := File{Path: text.Printable(string(entry.Path)), Size: entry.Size}
		imageType := imageTypes[strings.ToLower(path.Ext(file.Path))]
		if imageType != "" && len(images) < shownImages && entry.Size <= room {
			version := fmt.Sprint(file.Path, entry.Size, entry.Modified)
			file.Image = b.images[version]
			if file.Image == "" {
				data, _ := source.Read(entry) // A running job may have removed it.
				file.Image = "data:image/" + imageType + ";base64," + base64.StdEncoding.EncodeToString(data)
			}
			images[version] = file.Image
			room -= entry.Size
		}

		if len(listed) < listedFiles || file.Image != "" {
			listed = append(listed, file)
		} else {
			unlisted++
		}
	}

	b.latest.Files = listed
	b.latest.MoreFiles = unlisted
	b.images = images
	return nil
}
