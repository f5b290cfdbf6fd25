package client

import (
	"context"
	"encoding/base64"
	"fmt"
	"path"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/mirror"
)

var imageTypes = map[string]string{".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp", ".svg": "svg+xml"}

const listedFiles, shownImages, imageBytes = 500, 24, 8 << 20

func (d *Dossier) listFiles(ctx context.Context) error {
	files, err := d.target.Files(ctx, d.plan.ID)
	if err != nil {
		return err
	}
	d.last.Files, d.last.MoreFiles = nil, 0
	images, room := map[string]string{}, int64(imageBytes)
	source := mirror.From(ctx, d.target.Store())
	for _, e := range files.Where(mirror.Entry.IsFile).Entries {
		f := File{Path: text.Printable(string(e.Path)), Size: e.Size}
		if kind := imageTypes[strings.ToLower(path.Ext(f.Path))]; kind != "" && len(images) < shownImages && e.Size <= room {
			stamp := fmt.Sprint(f.Path, e.Size, e.Modified)
			f.Image = d.images[stamp]
			if f.Image == "" {
				data, _ := source.Read(e) // A running job may have removed it.
				f.Image = "data:image/" + kind + ";base64," + base64.StdEncoding.EncodeToString(data)
			}
			images[stamp], room = f.Image, room-e.Size
		}
		if len(d.last.Files) < listedFiles || f.Image != "" {
			d.last.Files = append(d.last.Files, f)
		} else {
			d.last.MoreFiles++
		}
	}
	d.images = images
	return nil
}
