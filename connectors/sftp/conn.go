package sftp

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	client "github.com/pkg/sftp"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/remote"
)

// window is how much the client reads or writes of a file without waiting for an answer.
const window = 2 << 20

// A conn implements tree.Conn.
type conn struct {
	client  *client.Client
	user    string
	noFsync bool
}

func (c *conn) Close() error { return c.client.Close() }

// onServer turns a name that starts with /~ into a relative one.
func onServer(name string) string {
	if rest, ok := strings.CutPrefix(name+"/", "/~/"); ok {
		return path.Clean(rest)
	}
	return name
}

// about adds to an error what was being done, which the client seldom does.
func about(op, name string, err error) error {
	if _, named := errors.AsType[*fs.PathError](err); err == nil || named {
		return err
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

// Classify treats an error that is not the server's answer as a fault of the connection.
func (c *conn) Classify(err error) error {
	_, classified := errors.AsType[*remote.Failure](err)
	status, answered := errors.AsType[*client.StatusError](err)
	switch {
	case classified, errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrExist), errors.Is(err, filestore.ErrChanged):
		return err
	case errors.Is(err, fs.ErrPermission):
		return remote.Fail(fs.ErrPermission, "%v (as the user %s)", err, c.user)
	case answered && status.FxCode() == client.ErrSSHFxFailure:
		return remote.Fail(nil, "%v: the server gives no cause; its disk may be full", err)
	case answered:
		return remote.Fail(nil, "%v", err)
	}
	return remote.Fail(filestore.ErrUnavailable, "%v", err)
}

// infoOf has only whole seconds, and no inode: SFTP tells no more.
func infoOf(file fs.FileInfo) filestore.Info {
	info := filestore.Info{Size: file.Size(), Modified: file.ModTime(), Changed: file.ModTime().UnixNano()}
	if file.IsDir() {
		info.Kind = filestore.Folder
	}
	return info
}

func isSpecial(file fs.FileInfo) bool { return !file.IsDir() && !file.Mode().IsRegular() }

func (c *conn) Stat(name string) (filestore.Info, error) {
	file, err := c.client.Stat(onServer(name))
	if err != nil {
		return filestore.Info{}, about("stat", name, err)
	}
	if isSpecial(file) {
		return filestore.Info{}, remote.Fail(nil, "%s is a pipe or a device, which cannot be read by SFTP", name)
	}
	return infoOf(file), nil
}

func (c *conn) ReadDir(name string) (infos []filestore.Info, _ error) {
	files, err := c.client.ReadDir(onServer(name))
	if err != nil {
		return nil, about("list", name, err)
	}
	for _, file := range files {
		base, linked := file.Name(), file.Mode()&fs.ModeSymlink != 0
		if linked {
			file, err = c.client.Stat(onServer(path.Join(name, base)))
		}
		switch {
		case errors.Is(err, fs.ErrPermission):
			infos = append(infos, filestore.Info{Path: base, Err: c.Classify(err)})
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, about("stat", path.Join(name, base), err)
		case !isSpecial(file):
			info := infoOf(file)
			info.Path, info.Linked = base, linked
			infos = append(infos, info)
		}
		err = nil
	}
	return infos, nil
}

func (c *conn) RealPath(name string) (string, error) { return c.client.RealPath(onServer(name)) }

// Open assumes that a file which is longer than it was has been appended to.
func (c *conn) Open(name string, info filestore.Info) (filestore.Content, error) {
	file, err := c.client.Open(onServer(name))
	if err != nil {
		return nil, about("open", name, err)
	}
	now, err := file.Stat()
	if err == nil && (now.Size() < info.Size || now.Size() == info.Size && !now.ModTime().Equal(info.Modified)) {
		err = filestore.ErrChanged
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// Writer cannot tell: SFTP shows nothing of other sessions.
func (*conn) Writer(string) (filestore.Writer, error) { return filestore.WriterUnknown, nil }

func (c *conn) offers(extension string) bool {
	_, ok := c.client.HasExtension(extension + "@openssh.com")
	return ok
}

func (c *conn) CheckWritable() error {
	if c.offers("fsync") || c.noFsync {
		return nil
	}
	return remote.Fail(nil, "%s", option.Text("the server cannot sync files (it lacks fsync@openssh.com), so it could lose committed records in a power cut: "+
		"name another output, or accept that with --sftp-no-fsync"))
}

func (c *conn) Create(name string) (io.WriteCloser, error) {
	file, err := c.client.OpenFile(onServer(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, about("create", name, err)
	}
	return writer{Writer: bufio.NewWriterSize(file, window), file: file, syncs: c.offers("fsync")}, nil
}

// A writer gathers small writes, since each waits for its answer.
type writer struct {
	*bufio.Writer
	file  *client.File
	syncs bool
}

func (w writer) Close() error {
	err := w.Flush()
	if err == nil && w.syncs {
		err = w.file.Sync()
	}
	return about("write", w.file.Name(), cmp.Or(err, w.file.Close()))
}

func (c *conn) Mkdir(name string) error { return about("mkdir", name, c.client.Mkdir(onServer(name))) }

func (c *conn) MkdirAll(name string) error {
	if info, err := c.Stat(name); err == nil && info.Kind != filestore.Folder {
		return remote.Fail(nil, "%s is not a directory", name)
	} else if !errors.Is(err, fs.ErrNotExist) || name == "/" {
		return err
	}
	if err := c.MkdirAll(path.Dir(name)); err != nil {
		return err
	}
	if err := c.Mkdir(name); err != nil {
		if _, statErr := c.Stat(name); statErr != nil { // otherwise another has just made it
			return err
		}
	}
	return c.SyncFolder(path.Dir(name))
}

// Rename prefers the extension, which would replace a target. OpenSSH makes the plain
// rename in two steps, and a crash between them would leave both names.
func (c *conn) Rename(from, to string) error {
	_, err := c.client.Lstat(onServer(to))
	switch {
	case err == nil:
		_, err = c.client.Lstat(onServer(from))
		if err == nil {
			err = fs.ErrExist
		}
	case !errors.Is(err, fs.ErrNotExist):
	case c.offers("posix-rename"):
		err = c.client.PosixRename(onServer(from), onServer(to))
	default:
		err = c.client.Rename(onServer(from), onServer(to))
	}
	return about("rename", from, err)
}

func (c *conn) Delete(name string) error {
	return about("remove", name, c.client.Remove(onServer(name)))
}

func (c *conn) DeleteAll(name string) error {
	return about("remove", name, disk.Ignore(c.client.RemoveAll(onServer(name)), fs.ErrNotExist))
}

// SyncFolder opens the folder as a file, which OpenSSH allows except on Windows.
func (c *conn) SyncFolder(name string) error {
	if !c.offers("fsync") {
		return nil
	}
	folder, err := c.client.Open(onServer(name))
	if err == nil {
		err = cmp.Or(folder.Sync(), folder.Close())
	}
	if _, refused := errors.AsType[*client.StatusError](err); refused || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return about("sync", name, err)
}
