package client

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
)

// recordName is the file in which a collect notes what it has written.
// That tells its own files from those that the user has edited or added.
const recordName = ".sortie-collected"

// fetched is a file that a collect has written.
type fetched struct {
	Name text.Raw `json:"name"`
	// There is how the target listed it, and Here how it was on this disk afterwards.
	There stamp `json:"there"`
	Here  stamp `json:"here"`
	// Live is set if the job was still running.
	Live bool `json:"live,omitempty"`
}

// A stamp changes when a file does.
type stamp struct {
	Size     int64    `json:"size,omitempty"`
	Modified int64    `json:"modified_ns,omitempty"`
	Hash     string   `json:"hash,omitempty"`
	Link     text.Raw `json:"link,omitempty"`
	IsDir    bool     `json:"dir,omitempty"`
}

func stampOf(e mirror.Entry) stamp {
	if !e.IsFile() {
		return stamp{Link: e.Link, IsDir: e.IsDir}
	}
	return stamp{Size: e.Size, Modified: e.Modified.UnixNano(), Hash: e.Hash}
}

// isCopyOf reports whether a file here seems to be one that the target lists. Windows keeps times to 100 ns.
func (s stamp) isCopyOf(there stamp) bool {
	hasSameTime := time.Duration(s.Modified-there.Modified).Abs() < 100*time.Nanosecond
	return hasSameTime && s.Size == there.Size && s.Link == there.Link && s.IsDir == there.IsDir
}

type record struct {
	Files []fetched `json:"files"`
}

// FormatVersion implements store.Versioned.
func (record) FormatVersion() int { return 2 }

// readRecord reads what earlier collects have written. A record that cannot be read counts as none,
// so that every file that differs from the run's counts as the user's.
func (d *collectDir) readRecord() {
	d.fetched = map[string]fetched{}
	data, err := d.ReadFile(recordName)
	if err != nil {
		return
	}
	var r record
	if err := store.Decode(recordName, data, &r); err != nil {
		return
	}
	for _, f := range r.Files {
		d.fetched[string(f.Name)] = f
	}
}

func (d *collectDir) writeRecord() error {
	var r record
	for _, name := range slices.Sorted(maps.Keys(d.fetched)) {
		r.Files = append(r.Files, d.fetched[name])
	}
	data, err := store.Encode(r)
	if err != nil {
		return err
	}
	return safefile.Write(filepath.Join(d.Name(), recordName), bytes.NewReader(data), 0o600)
}

// stampAt returns the stamp of what is here under a name, and whether anything is.
func stampAt(at *safefile.Cursor, name string) (stamp, bool) {
	folder, base, err := at.Find(name)
	if err != nil {
		return stamp{}, false
	}
	info, err := folder.Lstat(base)
	if err != nil {
		return stamp{}, false
	}
	e := mirror.EntryOf(text.Raw(name), info)
	if info.Mode().Type() == fs.ModeSymlink {
		link, _ := folder.Readlink(base)
		e.Link = text.Raw(filepath.ToSlash(link))
	}
	return stampOf(e), true
}

// A comparison is how the files in a folder stand to those that are wanted there.
type comparison struct {
	// needed has the entries that have to be fetched.
	needed mirror.Listing
	// edited has the names under which the user has something else.
	edited []string
	// keepsOutNewVersion is set if one of those is in the way of a version that has never been here.
	keepsOutNewVersion bool
}

// compare finds what has to be fetched, and brings the record up to date for what has not.
func (d *collectDir) compare(wanted mirror.Listing) comparison {
	var found comparison
	at := &safefile.Cursor{Root: d.Root}
	defer at.Close()
	for _, e := range wanted.Entries {
		here, isHere := stampAt(at, e.Name())
		was, isRecorded := d.fetched[e.Name()]
		isUntouched := isRecorded && here == was.Here
		switch {
		case !isHere, isUntouched && d.isOutdated(e):
			found.needed.Entries = append(found.needed.Entries, e)
		case isUntouched:
			was.Live = d.isLive
			d.fetched[e.Name()] = was
		case here.isCopyOf(stampOf(e)):
			d.markFetched(e, here) // A collect was cut off before it could write its record.
		default:
			found.edited = append(found.edited, e.Name())
			if d.isOutdated(e) {
				found.keepsOutNewVersion = true
			}
		}
	}
	return found
}

func (d *collectDir) markFetched(e mirror.Entry, here stamp) {
	d.fetched[e.Name()] = fetched{Name: text.Raw(e.Name()), There: stampOf(e), Here: here, Live: d.isLive}
}

// isOutdated reports whether the run's version of a file may differ from any that was fetched.
func (d *collectDir) isOutdated(e mirror.Entry) bool {
	was, isRecorded := d.fetched[e.Name()]
	// A write through a memory map may change neither the size nor the time,
	// so only a hash vouches for what was fetched while the job ran.
	hasEndedSince := was.Live && !d.isLive
	return !isRecorded || was.There != stampOf(e) || hasEndedSince && e.Hash == ""
}

// recordPulled records the entries that a pull has written, given its error, and returns the rest.
func (d *collectDir) recordPulled(pulled mirror.Listing, pullErr error) (rest mirror.Listing) {
	failed := map[string]bool{}
	if e, ok := errors.AsType[*mirror.PullError](pullErr); ok {
		for _, name := range e.Names {
			failed[name] = true
		}
	}
	at := &safefile.Cursor{Root: d.Root}
	defer at.Close()
	for _, e := range pulled.Entries {
		if failed[e.Name()] {
			rest.Entries = append(rest.Entries, e)
		} else if here, isHere := stampAt(at, e.Name()); isHere {
			d.markFetched(e, here)
		}
	}
	return rest
}

// dropAllBut removes what was fetched while the job ran and the job has since deleted, unless the user has edited it.
// What was fetched after the job's end stays whatever the target has now, since only a purge can have deleted that.
func (d *collectDir) dropAllBut(listed mirror.Listing) {
	isDir := map[string]bool{}
	for _, e := range listed.Entries {
		isDir[e.Name()] = e.IsDir
	}
	// A folder comes after what is in it, and stays if anything does.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(d.fetched))) {
		was := d.fetched[name]
		isListedAsDir, isListed := isDir[name]
		isStillThere := isListed && isListedAsDir == was.Here.IsDir
		if was.Live && !isStillThere {
			d.drop(name)
		}
	}
}

// drop removes a file that was fetched. If the user has edited or deleted it, only the record of it goes.
func (d *collectDir) drop(name string) {
	at := &safefile.Cursor{Root: d.Root}
	here, isHere := stampAt(at, name)
	at.Close()
	if isHere && here == d.fetched[name].Here {
		if err := d.Remove(filepath.FromSlash(name)); err != nil {
			return
		}
	}
	delete(d.fetched, name)
}
