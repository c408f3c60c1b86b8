package localfs

import (
	"bytes"
	"context"
	"encoding/binary"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/streamer/streamer/connectors/filestore"
)

const (
	// Events about a deleted file are left out, or they would pass for those of the next file of its name.
	folderEvents = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE | unix.IN_MOVE | unix.IN_DELETE |
		unix.IN_MOVE_SELF | unix.IN_DELETE_SELF | unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK
	openEvents = unix.IN_OPEN | unix.IN_CLOSE_NOWRITE
)

// events reads inotify directly, because fsnotify does not report closes or pair renames.
type events struct {
	mu sync.Mutex
	// shared is nil until a folder is followed. From then on its lock guards the rest too.
	shared *instance
	queue  *os.File // its own descriptor of the instance; nil again once Notify has ended
	fd     int
	ended  bool
	mask   uint32
	// changed is Notify's callback. Until it is set, missed says that an event has come.
	changed func(path string)
	missed  bool

	folders map[int]*followedFolder // by watch descriptor
	watches map[string]int          // by the folder's path
	history history

	deleted    map[int]string // the paths of deleted files, by the watch that waits for a write
	lostWrites []string
}

// A followedFolder may be known under several paths, through symbolic links.
type followedFolder struct {
	paths []string
	links map[string][]string // the links that lead to each name
	// renamedIn is when the folder was renamed into a followed one, in Unix nanoseconds, or 0.
	renamedIn int64
}

func (e *events) lock() {
	e.mu.Lock()
	if e.shared != nil {
		e.shared.mu.Lock()
	}
}

func (e *events) unlock() {
	if e.shared != nil {
		e.shared.mu.Unlock()
	}
	e.mu.Unlock()
}

// start opens the queue, if that has not been tried yet. It reports whether there is one.
func (e *events) start() (bool, error) {
	if e.queue != nil || e.ended {
		return !e.ended, nil
	}
	e.shared = leastUsedInstance()
	e.shared.mu.Lock() // which the caller's unlock releases
	fd, err := e.shared.join(e)
	if err != nil {
		e.ended = true
		return false, err
	}
	e.queue, e.fd = os.NewFile(uintptr(fd), "inotify"), fd
	e.folders, e.watches, e.deleted = map[int]*followedFolder{}, map[string]int{}, map[int]string{}
	return true, nil
}

// Follow implements filestore.Mutable. A watch ends with its folder, so every listing renews it.
func (l *FS) Follow(folder string) error {
	l.events.lock()
	defer l.events.unlock()
	_, err := l.follow(folder)
	return err
}

// FollowLink implements filestore.Mutable.
func (l *FS) FollowLink(link filestore.Info) error {
	l.events.lock()
	defer l.events.unlock()
	path, name := filestore.Split(link.Target)
	folder, err := l.follow(path)
	if folder != nil && !slices.Contains(folder.links[name], link.Path) {
		folder.links[name] = append(folder.links[name], link.Path)
	}
	return err
}

// follow returns nil if there are no events.
func (l *FS) follow(path string) (*followedFolder, error) {
	e := &l.events
	if l.NoEvents {
		return nil, nil
	}
	if running, err := e.start(); !running {
		return nil, err
	}
	e.mask = folderEvents
	if l.CountOpens {
		e.mask |= openEvents
	}
	watch, err := unix.InotifyAddWatch(e.fd, path+"/", e.mask|unix.IN_MASK_ADD)
	if err != nil {
		return nil, &os.PathError{Op: "watch", Path: path, Err: err}
	}
	folder := e.folders[watch]
	if folder == nil {
		e.drain() // the folder's own arrival may still be in the queue
		folder = &followedFolder{links: map[string][]string{}, renamedIn: e.renamedIn(path)}
		e.folders[watch] = folder
	}
	if e.watches[path] != watch || !slices.Contains(folder.paths, path) {
		if replaced := e.folders[e.watches[path]]; replaced != nil {
			replaced.paths = slices.DeleteFunc(replaced.paths, func(other string) bool { return other == path })
		}
		e.watches[path], folder.paths = watch, append(folder.paths, path)
	}
	return folder, nil
}

// renamedIn returns when a folder, or one above it, was renamed into place, or 0.
func (e *events) renamedIn(path string) int64 {
	parentPath, name := filestore.Split(path)
	watch := e.watches[parentPath]
	if h := e.history.files[entryName{watch, name}]; h != nil && h.Renamed {
		return h.updated.UnixNano()
	}
	if parent := e.folders[watch]; parent != nil {
		return parent.renamedIn
	}
	return 0
}

// Notify implements filestore.Notifier, for the folders that are followed. Call it once.
func (l *FS) Notify(ctx context.Context, changed func(path string)) error {
	e := &l.events
	e.lock()
	running, err := e.start()
	if e.missed {
		changed("")
	}
	e.changed = changed
	queue := e.queue
	e.unlock()
	if !running {
		return err
	}
	defer e.stop()
	defer context.AfterFunc(ctx, func() { _ = queue.SetReadDeadline(time.Now()) })()
	raw, err := queue.SyscallConn()
	if err != nil {
		return err
	}
	// The callback never says that it is done, so Read returns only at its deadline.
	_ = raw.Read(func(uintptr) bool {
		e.lock()
		defer e.unlock()
		e.drain()
		return false
	})
	return nil
}

func (e *events) stop() {
	e.lock()
	defer e.unlock()
	e.shared.leave(e)
	// Closing an instance takes milliseconds, for which a run's last commit need not wait.
	go e.queue.Close()
	e.queue, e.ended = nil, true
}

// takeAfter makes a call, and handles its events before any other call can cause more.
func (e *events) takeAfter(call func()) {
	e.lock()
	defer e.unlock()
	call()
	e.drain()
}

// drain handles every event in the queue, also those of its other users.
func (e *events) drain() {
	for e.queue != nil {
		n, err := uninterrupted(func() (int, error) { return unix.Read(e.fd, e.shared.buffer) })
		if err != nil {
			return
		}
		for rest := e.shared.buffer[:n]; len(rest) > 0; {
			field := func(i int) uint32 { return binary.NativeEndian.Uint32(rest[4*i:]) }
			end := unix.SizeofInotifyEvent + int(field(3))
			name := string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00"))
			for _, user := range e.shared.users {
				user.handle(entryName{int(int32(field(0))), name}, field(1), field(2))
			}
			rest = rest[end:]
		}
	}
}

func (e *events) handle(at entryName, mask, cookie uint32) {
	folder := e.folders[at.watch]
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		e.history = history{}
		e.report("")
	case folder == nil:
		if path, ok := e.deleted[at.watch]; ok && mask&unix.IN_MODIFY != 0 {
			e.lostWrites = append(e.lostWrites, path)
		}
		delete(e.deleted, at.watch)
	case mask&unix.IN_IGNORED != 0:
		for _, path := range folder.paths {
			delete(e.watches, path)
		}
		delete(e.folders, at.watch)
	case at.name == "":
		if mask&(unix.IN_MOVE_SELF|unix.IN_DELETE_SELF) != 0 {
			e.reportAll(folder.paths)
		}
	case mask&openEvents != 0:
		if mask&unix.IN_ISDIR == 0 && e.mask&openEvents != 0 { // another user may have asked for them
			e.history.record(at, "", mask, cookie)
		}
	default:
		path := ""
		for _, folderPath := range folder.paths {
			path = filestore.Join(folderPath, at.name)
			e.report(path)
		}
		e.reportAll(folder.links[at.name])
		if mask == unix.IN_CREATE|unix.IN_ISDIR && at.name[0] != '.' && len(folder.paths) > 0 {
			e.watchNewFolder(folder.paths[len(folder.paths)-1], at.name)
		}
		e.history.record(at, path, mask, cookie)
	}
}

// watchNewFolder starts a new folder's history at once, because a listing may get there
// only after its first files are written. Its events are reported once it is followed.
func (e *events) watchNewFolder(parent, name string) {
	path := filestore.Join(parent, name)
	if watch, err := unix.InotifyAddWatch(e.fd, path, e.mask|unix.IN_MASK_ADD); err == nil && e.folders[watch] == nil {
		e.folders[watch] = &followedFolder{links: map[string][]string{}}
	}
}

func (e *events) report(path string) {
	if e.changed == nil {
		e.missed = true
		return
	}
	e.changed(path)
}

func (e *events) reportAll(paths []string) {
	for _, path := range paths {
		e.report(path)
	}
}

// activity returns what the events so far say about a file. leased is what a lease has just said.
func (e *events) activity(info filestore.Info, leased filestore.Writer) filestore.Activity {
	e.lock()
	defer e.unlock()
	e.drain()
	path, name := filestore.Split(contentPath(info))
	watch := e.watches[path]
	folder := e.folders[watch]
	if folder == nil {
		return filestore.Activity{}
	}
	if leased == filestore.WriterOpen {
		e.history.noteHeld(entryName{watch, name})
	}
	activity := e.history.activity(entryName{watch, name}, info)
	if activity.Sessions == 0 && info.Changed <= folder.renamedIn { // it arrived with its folder
		activity.Renamed, activity.RenamedFrom = true, ""
	}
	return activity
}

// watchDeleted has a write to a file that is about to be deleted show in LostWrites,
// under a path. The system ends the watch when the last holder closes the file.
func (e *events) watchDeleted(file, path string) {
	e.lock()
	defer e.unlock()
	if e.queue == nil {
		return
	}
	if watch, err := unix.InotifyAddWatch(e.fd, file, unix.IN_MODIFY|unix.IN_ONESHOT|unix.IN_DONT_FOLLOW); err == nil {
		e.deleted[watch] = path
	}
}

// LostWrites implements filestore.Mutable.
func (l *FS) LostWrites() (paths []string) {
	l.events.lock()
	defer l.events.unlock()
	l.events.drain()
	paths, l.events.lostWrites = l.events.lostWrites, nil
	return paths
}
