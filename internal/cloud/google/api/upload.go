package api

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// ChunkSize is the most that one request uploads, and so the most that a broken one repeats.
// It is also about the memory that an upload takes. Google requires a multiple of 256 KiB.
const ChunkSize = 8 << 20

// ContentType is that of every object that is uploaded.
const ContentType = "application/octet-stream"

func uploadURL(bucket string) string {
	return storageHost + "/upload/storage/v1/" + joinParts("b", bucket, "o")
}

// UploadURL returns the address to which a POST writes an object.
func UploadURL(bucket, name string) string {
	return uploadURL(bucket) + "?uploadType=media&name=" + url.QueryEscape(name)
}

// PutObject writes an object. If that has a checksum, Google refuses content that does not match it.
func (c Client) PutObject(ctx context.Context, bucket string, object *Object, content *io.SectionReader) error {
	return c.upload(ctx, post(uploadURL(bucket), object), content)
}

// CreateObject is PutObject, but fails with status 412 if the name is taken.
func (c Client) CreateObject(ctx context.Context, bucket string, object *Object, content *io.SectionReader) error {
	return c.upload(ctx, post(uploadURL(bucket), object).with("ifGenerationMatch", "0"), content)
}

func (c Client) upload(ctx context.Context, insert call, content *io.SectionReader) error {
	insert = insert.with("fields", "name")
	if content.Size() < ChunkSize {
		return c.uploadAtOnce(ctx, insert, content)
	}

	session, err := c.startSession(ctx, insert)
	if err != nil {
		return err
	}
	return c.uploadChunks(ctx, session, content)
}

// uploadAtOnce sends the object's description and its content as the two parts of one request.
func (c Client) uploadAtOnce(ctx context.Context, insert call, content *io.SectionReader) error {
	description, err := json.Marshal(insert.body)
	if err != nil {
		return err
	}
	boundary := rand.Text()
	head := fmt.Sprintf("--%s\r\nContent-Type: application/json\r\n\r\n%s\r\n--%s\r\nContent-Type: %s\r\n\r\n",
		boundary, description, boundary, ContentType)
	tail := "\r\n--" + boundary + "--\r\n"

	end := len(head) + int(content.Size())
	body := make([]byte, end+len(tail))
	copy(body, head)
	copy(body[end:], tail)
	if err := readAt(content, body[len(head):end], 0); err != nil {
		return err
	}

	request, err := insert.with("uploadType", "multipart").requestWith(ctx, "multipart/related; boundary="+boundary, body)
	if err != nil {
		return err
	}
	_, err = c.sendForHeader(request)
	return err
}

// readAt fills a buffer, or fails.
func readAt(content *io.SectionReader, buffer []byte, off int64) error {
	_, err := io.ReadFull(io.NewSectionReader(content, off, int64(len(buffer))), buffer)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// startSession begins a resumable upload, and returns the address that takes its chunks.
// Whoever knows that address can write the object, so it must not be shown.
func (c Client) startSession(ctx context.Context, insert call) (string, error) {
	request, err := insert.with("uploadType", "resumable").request(ctx)
	if err != nil {
		return "", err
	}
	request.Header.Set("X-Upload-Content-Type", ContentType)
	header, err := c.sendForHeader(request)
	if err != nil {
		return "", err
	}
	return header.Get("Location"), nil
}

func (c Client) uploadChunks(ctx context.Context, session string, content *io.SectionReader) error {
	size := content.Size()
	buffer := make([]byte, ChunkSize)
	off := int64(0)
	for {
		chunk := buffer[:min(ChunkSize, size-off)]
		if err := readAt(content, chunk, off); err != nil {
			return err
		}
		header, err := c.sendChunk(ctx, session, chunk, off, size)
		if err != nil {
			return err
		}
		if header.Get("X-Http-Status-Code-Override") != "308" { // The object is complete.
			return nil
		}

		// Google may keep less than it was sent, and then says how much.
		kept := off + int64(len(chunk))
		var last int64
		if _, err := fmt.Sscanf(header.Get("Range"), "bytes=0-%d", &last); err == nil {
			kept = last + 1
		}
		if kept <= off || kept >= size {
			return fmt.Errorf("an upload has stalled at byte %d of %d", kept, size)
		}
		off = kept
	}
}

func (c Client) sendChunk(ctx context.Context, session string, chunk []byte, off, size int64) (http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, session, bytes.NewReader(chunk))
	if err != nil {
		return nil, withoutQuery(err)
	}
	request.Header.Set("Content-Type", ContentType)
	request.Header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", off, off+int64(len(chunk))-1, size))
	// Google would ask for the next chunk with status 308, which to HTTP is a redirect. This moves it to a header.
	request.Header.Set("X-GUploader-No-308", "yes")

	header, err := c.sendForHeader(request)
	return header, withoutQuery(err)
}

// withoutQuery takes a session's id out of the address that an error names.
func withoutQuery(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		failed.URL, _, _ = strings.Cut(failed.URL, "?")
	}
	return err
}
