package localfs

import (
	"errors"
	"io"
	"io/fs"

	"github.com/streamer/streamer/connectors/filestore"
)

// Activity implements filestore.Mutable. A lease has the last word on whether the file
// is open. Events tell the rest, and stand in where no lease is to be had.
func (l *FS) Activity(info filestore.Info, content []byte) (filestore.Activity, error) {
	file, now, err := open(contentPath(info))
	if errors.Is(err, fs.ErrPermission) && content == nil {
		// cp -p and rsync keep a file from other users until it is complete.
		return l.events.activity(info, filestore.WriterUnknown), nil
	}
	if err != nil {
		return filestore.Activity{}, err
	}
	counted := l.counted(file)
	_, err = file.ReadAt(content, 0)
	leased := filestore.WriterUnknown
	if !l.NoEvents {
		leased = askForLease(file, now.Device)
	}
	seesAllWriters := isLocalDisk(file, now.Device)
	_ = counted.Close() // before the events are counted, or this would be one of the file's users
	if errors.Is(err, io.EOF) || now.Changed != info.Changed || !sameContent(now, info) {
		err = filestore.ErrChanged
	}
	if err != nil {
		return filestore.Activity{}, err
	}
	activity := l.events.activity(info, leased)
	switch {
	case leased != filestore.WriterUnknown:
		activity.Writer, activity.Certain = leased, true
	case !seesAllWriters && activity.Writer == filestore.WriterOpen:
		// Shared folders of virtual machines report writes, but never a close.
		activity.Writer = filestore.WriterUnknown
	}
	return activity, nil
}
