package hdfs

import (
	"errors"
	"fmt"
	"io/fs"

	client "github.com/colinmarc/hdfs/v2"
	kerberos "github.com/jcmturner/gokrb5/v8/client"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/remote"
)

// A conn implements tree.Conn.
type conn struct {
	client   *client.Client
	nameNode nameNode
	kerberos *kerberos.Client // nil without Kerberos
	// salt keeps the inode numbers of two clusters apart.
	salt uint64

	replication int
	blockSize   int64
	umask       fs.FileMode
}

// A nameNode is the client's own connection. It makes the two calls of Hadoop's
// ClientNamenodeProtocol that the client does not offer.
type nameNode interface {
	Execute(method string, request, response proto.Message) error
}

func (c *conn) Close() error {
	c.logOut()
	return c.client.Close()
}

func (c *conn) logOut() {
	if c.kerberos != nil {
		c.kerberos.Destroy()
	}
}

func (c *conn) Stat(name string) (filestore.Info, error) {
	file, err := c.client.Stat(name)
	if err != nil {
		return filestore.Info{}, err
	}
	return c.infoOf(file), nil
}

func (c *conn) ReadDir(name string) ([]filestore.Info, error) {
	files, err := c.client.ReadDir(name)
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Err.Error() == "the file is not a directory" {
		return nil, remote.Fail(nil, "%s is not a directory", name)
	}
	infos := make([]filestore.Info, len(files))
	for i, file := range files {
		infos[i] = c.infoOf(file)
		infos[i].Path = file.Name()
	}
	return infos, err
}

func statusOf(file fs.FileInfo) *client.FileStatus { return file.Sys().(*client.FileStatus) }

// infoOf gives the size that the NameNode knows. For an open file that is what was last synced.
func (c *conn) infoOf(file fs.FileInfo) filestore.Info {
	info := filestore.Info{
		Size: file.Size(), Modified: file.ModTime(), Changed: file.ModTime().UnixNano(),
		ID: statusOf(file).GetFileId() ^ c.salt, Unique: true,
	}
	if file.IsDir() {
		info.Kind = filestore.Folder
	}
	return info
}

// RealPath has nothing to do, since HDFS has no links.
func (*conn) RealPath(name string) (string, error) { return name, nil }

// Writer asks whether a client holds the file's lease.
func (c *conn) Writer(name string) (filestore.Writer, error) {
	var closed wrapperspb.BoolValue
	err := c.nameNode.Execute("isFileClosed", wrapperspb.String(name), &closed)
	if closed.GetValue() {
		return filestore.WriterClosed, err
	}
	return filestore.WriterOpen, err
}

// Rename leaves a target in place. The client's own would replace it.
func (c *conn) Rename(from, to string) error {
	const srcField, dstField, overwriteField = 1, 2, 3
	fields := protowire.AppendString(protowire.AppendTag(nil, srcField, protowire.BytesType), from)
	fields = protowire.AppendString(protowire.AppendTag(fields, dstField, protowire.BytesType), to)
	fields = protowire.AppendVarint(protowire.AppendTag(fields, overwriteField, protowire.VarintType), protowire.EncodeBool(false))
	var request emptypb.Empty
	request.ProtoReflect().SetUnknown(fields)
	if err := c.nameNode.Execute("rename2", &request, new(emptypb.Empty)); err != nil {
		return fmt.Errorf("rename %s: %w", from, err)
	}
	return nil
}

func (*conn) CheckWritable() error          { return nil }
func (c *conn) Mkdir(name string) error     { return c.client.Mkdir(name, 0o777&^c.umask) }
func (c *conn) MkdirAll(name string) error  { return c.client.MkdirAll(name, 0o777&^c.umask) }
func (c *conn) Delete(name string) error    { return c.client.Remove(name) }
func (c *conn) DeleteAll(name string) error { return c.client.RemoveAll(name) }

// SyncFolder has nothing to do, since a NameNode syncs its log before it answers.
func (*conn) SyncFolder(string) error { return nil }
