package metrics

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
)

// A node copies pictures out of event files into one journal, and lists them in a second.
// So they can be seen at once on every target, and one at a time.
const (
	listEnding = ".list"
	// mostPictureBytes bounds the room that the copies take, for each node and attempt.
	mostPictureBytes = 1 << 30
)

// A foundPicture is one that a parser has come upon.
type foundPicture struct {
	step, time int64
	data       []byte
}

// A pictureLine is a line of the list of pictures.
type pictureLine struct {
	Folder string `json:"folder,omitempty"`
	Name   string `json:"name"`
	Step   int64  `json:"step"`
	Time   int64  `json:"time"`
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`

	// key is the journal that has the picture.
	key string
}

func (r *Recorder) addPicture(b *Batch) error {
	if r.pictures.size+int64(len(b.picture.data)) > mostPictureBytes {
		return r.Add(&Batch{Skipped: b.File + ": a picture beyond the first gigabyte of them, which only that file has"})
	}
	written, err := r.pictures.write(b.picture.data)
	if err != nil {
		return err
	}
	return r.pictureList.writeLine(pictureLine{
		Folder: b.Folder,
		Name:   b.Name,
		Step:   b.picture.step,
		Time:   b.picture.time,
		Offset: written.Offset,
		Size:   written.Size,
	})
}

// A Picture is one that a job has logged for TensorBoard.
type Picture struct {
	Name string `json:"name"`
	Step int64  `json:"step"`
	// Time is in milliseconds since 1970.
	Time int64 `json:"time"`
	// ID tells it from the run's other pictures. The picture with an ID never changes.
	ID string `json:"id"`
}

// An Album follows a run's pictures. Its zero value is ready.
// Update must not run beside any other call. The others may run together.
type Album struct {
	offsets map[string]int64
	// attempts holds the IDs of each attempt's pictures, in the order of their logging.
	attempts [][]string
	byID     map[string]pictureLine
	// stored has the length of each journal of pictures, which may lag behind its list.
	stored map[string]int64
}

// Update reads what is new beside the folders of journals, one for each attempt, and reports whether anything was.
func (a *Album) Update(ctx context.Context, s store.Store, folders []string) (news bool, err error) {
	if a.offsets == nil {
		*a = Album{offsets: map[string]int64{}, byID: map[string]pictureLine{}, stored: map[string]int64{}}
	}
	for i, folder := range folders {
		if i == len(a.attempts) {
			a.attempts = append(a.attempts, nil)
		}
		listed, err := journal.List(ctx, s, folder+picturesEnding)
		if err != nil {
			return news, err
		}
		for _, j := range listed {
			node, isList := strings.CutSuffix(j.Name, listEnding)
			key := folder + picturesEnding + "/" + node
			if !isList {
				news = news || j.Size > a.stored[key]
				a.stored[key] = j.Size
			} else if j.Size > a.offsets[key] {
				news = true
				if err := a.readList(ctx, s, key, i, node); err != nil {
					return news, err
				}
			}
		}
	}
	return news, nil
}

func (a *Album) readList(ctx context.Context, s store.Store, key string, attempt int, node string) error {
	offset := a.offsets[key]
	err := readLines(ctx, s, key+listEnding, &offset, func(data []byte) {
		line := pictureLine{key: key}
		if json.Unmarshal(data, &line) != nil {
			return
		}
		id := fmt.Sprintf("%d-%s-%d", attempt+1, node, line.Offset)
		a.byID[id] = line
		a.attempts[attempt] = append(a.attempts[attempt], id)
	})
	a.offsets[key] = offset
	return err
}

// Pictures lists the pictures by name and step. They are named as series are, and at each step the latest stands.
func (a *Album) Pictures() []Picture {
	type slot struct {
		name string
		step int64
	}
	latest := map[slot]Picture{}
	for _, ids := range a.attempts {
		places := map[string][]place{}
		for _, id := range ids {
			line := a.byID[id]
			if p := (place{folder: line.Folder}); !slices.Contains(places[line.Name], p) {
				places[line.Name] = append(places[line.Name], p)
			}
		}
		for _, id := range ids {
			line := a.byID[id]
			if line.Offset+line.Size <= a.stored[line.key] {
				name := place{folder: line.Folder}.among(places[line.Name]) + line.Name
				latest[slot{name, line.Step}] = Picture{Name: name, Step: line.Step, Time: line.Time, ID: id}
			}
		}
	}
	return slices.SortedFunc(maps.Values(latest), func(a, b Picture) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Step, b.Step))
	})
}

// Read returns a picture's bytes, which are whatever the job gave. An unknown ID is fs.ErrNotExist.
func (a *Album) Read(ctx context.Context, s store.Store, id string) ([]byte, error) {
	line, isKnown := a.byID[id]
	if !isKnown || line.Offset+line.Size > a.stored[line.key] {
		return nil, fmt.Errorf("the picture %q: %w", id, fs.ErrNotExist)
	}
	return journal.Read(ctx, s, line.key, line.Offset, line.Size)
}
