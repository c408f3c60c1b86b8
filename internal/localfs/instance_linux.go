package localfs

import (
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// An instance is one of inotify. Linux allows a user 128 by default, so a process with
// many inputs has them share. Each user has a descriptor of its own.
type instance struct {
	mu     sync.Mutex
	users  []*events
	buffer []byte
}

// pool has as many instances as a process opens. It counts their users under a lock of its own,
// because that of an instance may be held by a call to a file server that hangs.
var pool struct {
	sync.Mutex
	instances [48]instance
	users     map[*instance]int
}

// leastUsedInstance returns the instance that a new user is to join.
func leastUsedInstance() *instance {
	pool.Lock()
	defer pool.Unlock()
	least := &pool.instances[0]
	for i := range pool.instances {
		if other := &pool.instances[i]; pool.users[other] < pool.users[least] {
			least = other
		}
	}
	if pool.users == nil {
		pool.users = map[*instance]int{}
	}
	pool.users[least]++
	return least
}

func (in *instance) release() {
	pool.Lock()
	defer pool.Unlock()
	pool.users[in]--
}

// join adds a user, and returns its descriptor.
func (in *instance) join(e *events) (fd int, err error) {
	if len(in.users) > 0 {
		fd, err = unix.FcntlInt(uintptr(in.users[0].fd), unix.F_DUPFD_CLOEXEC, 0)
	} else {
		fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		in.buffer = make([]byte, 64<<10)
	}
	if err != nil {
		in.release()
		return 0, os.NewSyscallError("inotify_init", err)
	}
	in.users = append(in.users, e)
	return fd, nil
}

// leave removes a user, and the watches that only it needs. The user then closes its descriptor.
func (in *instance) leave(e *events) {
	in.release()
	in.users = slices.DeleteFunc(in.users, func(user *events) bool { return user == e })
	if len(in.users) == 0 {
		in.buffer = nil
		return
	}
	for watch := range e.folders {
		if !slices.ContainsFunc(in.users, func(user *events) bool { return user.folders[watch] != nil }) {
			_, _ = unix.InotifyRmWatch(e.fd, uint32(watch)) // its folder may have gone
		}
	}
}
