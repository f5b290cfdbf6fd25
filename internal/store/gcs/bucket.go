package gcs

import (
	"context"
	"iter"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
)

// A Bucket reads and writes objects by their own names. It need not exist.
type Bucket struct {
	Name    string
	project *google.Project
}

// Project returns the project that the bucket is called through.
func (b Bucket) Project() *google.Project { return b.project }

// url returns the bucket's own gs:// address.
func (b Bucket) url() string { return Scheme + b.Name }

// address returns an object's gs:// address.
func (b Bucket) address(name string) string { return b.url() + "/" + name }

func (b Bucket) explain(err error, verb, name string) error {
	return b.project.Explain(err, verb+" "+b.address(name))
}

// pages yields those of a listing. An error is the last thing that it yields.
func (b Bucket) pages(ctx context.Context, query api.ObjectQuery) iter.Seq2[*api.ObjectPage, error] {
	return func(yield func(*api.ObjectPage, error) bool) {
		next := query
		for {
			page, err := b.project.API.ListObjects(ctx, b.Name, next)
			if !yield(page, err) || err != nil || page.NextPageToken == "" {
				return
			}
			next.PageToken = page.NextPageToken
		}
	}
}

// objects yields, in order, those whose names start with prefix and are not before prefix+from.
func (b Bucket) objects(ctx context.Context, prefix, from string) iter.Seq2[api.Object, error] {
	query := api.ObjectQuery{Prefix: prefix}
	if from != "" {
		query.StartOffset = prefix + from
	}
	return func(yield func(api.Object, error) bool) {
		for page, err := range b.pages(ctx, query) {
			if err != nil {
				yield(api.Object{}, b.explain(err, "list", prefix))
				return
			}
			for _, object := range page.Items {
				if !yield(object, nil) {
					return
				}
			}
		}
	}
}

// remove deletes an object, if it is there.
func (b Bucket) remove(ctx context.Context, name string) error {
	err := b.project.API.DeleteObject(ctx, b.Name, name)
	if google.IsMissing(err) {
		return nil
	}
	return b.explain(err, "delete", name)
}
