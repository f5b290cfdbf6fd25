package fakes3

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// An upload is an object that is being written in parts.
type upload struct {
	writer string
	// parts are by their numbers.
	parts map[string][]byte
}

func (s *Server) startUpload(w http.ResponseWriter, r *http.Request) {
	s.started++
	id := strconv.Itoa(s.started)
	s.uploads[id] = &upload{writer: r.Header.Get(writerHeader), parts: map[string][]byte{}}
	fmt.Fprintf(w, "<InitiateMultipartUploadResult><UploadId>%s</UploadId></InitiateMultipartUploadResult>", id)
}

func (s *Server) continueUpload(w http.ResponseWriter, r *http.Request, name string, body []byte) {
	id := r.URL.Query().Get("uploadId")
	u := s.uploads[id]
	switch {
	case u == nil:
		refuse(w, http.StatusNotFound, "NoSuchUpload")
	case r.Method == http.MethodPut:
		u.parts[r.URL.Query().Get("partNumber")] = s.receive(w, r, body)
	case r.Method == http.MethodDelete:
		delete(s.uploads, id)
	default:
		data, ok := u.join(body)
		if !ok {
			refuse(w, http.StatusBadRequest, "InvalidPart")
			return
		}
		s.objects[name] = object{data: data, writer: u.writer, modified: time.Now()}
		delete(s.uploads, id)
		fmt.Fprint(w, "<CompleteMultipartUploadResult/>")
	}
}

// join returns the parts that a list names, and whether the upload has them all.
func (u *upload) join(list []byte) ([]byte, bool) {
	var wanted struct {
		Part []struct{ PartNumber, ETag string }
	}
	if xml.Unmarshal(list, &wanted) != nil {
		return nil, false
	}
	var data []byte
	for _, part := range wanted.Part {
		if part.ETag != etagOf(u.parts[part.PartNumber]) {
			return nil, false
		}
		data = append(data, u.parts[part.PartNumber]...)
	}
	return data, true
}
