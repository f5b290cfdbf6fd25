package api

import "context"

// A Repository holds images in Artifact Registry.
type Repository struct {
	Format string `json:"format,omitempty"`
}

// A DockerImage is one of them.
type DockerImage struct {
	ImageSizeBytes int64  `json:"imageSizeBytes,omitempty,string"`
	UpdateTime     string `json:"updateTime,omitempty"`
	URI            string `json:"uri,omitempty"`
}

func registryURL(name string) string {
	return "https://artifactregistry.googleapis.com/v1/" + escapeName(name)
}

// ProbeRepository fails if a repository cannot be found.
func (c Client) ProbeRepository(ctx context.Context, name string) error {
	return c.do(ctx, get(registryURL(name)))
}

// CreateRepository starts to make a repository.
func (c Client) CreateRepository(ctx context.Context, location, id string, repository *Repository) error {
	return c.do(ctx, post(registryURL(location+"/repositories"), repository).with("repositoryId", id))
}

// ListDockerImages returns the images in a repository.
func (c Client) ListDockerImages(ctx context.Context, repository string) ([]DockerImage, error) {
	return list[DockerImage](ctx, c, get(registryURL(repository+"/dockerImages")), "dockerImages")
}

// DeleteImageVersion starts to delete an image, with its tags.
func (c Client) DeleteImageVersion(ctx context.Context, name string) error {
	return c.do(ctx, remove(registryURL(name)).with("force", "true"))
}
