package client

import (
	"github.com/sortie/sortie/internal/env/image"
	"github.com/sortie/sortie/internal/plan"
)

// UseImage gives a checked job's first role an image, as if the check had found it.
func (c *Checked) UseImage(img plan.Image, source *image.Source) {
	c.Plan.Roles[0].Image = &img
	c.images[img] = source
}
