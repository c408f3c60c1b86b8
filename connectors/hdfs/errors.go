package hdfs

import (
	"errors"
	"io/fs"
	"path"
	"strings"
	"syscall"

	client "github.com/colinmarc/hdfs/v2"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/remote"
)

// Classify treats an error that is no NameNode's refusal as a fault of the network or of a DataNode.
func (c *conn) Classify(err error) error {
	if _, classified := errors.AsType[*remote.Failure](err); classified {
		return err
	}
	kind := kindOf(err)
	if errors.Is(kind, fs.ErrPermission) {
		if file := c.fileOnTheWay(err); file != "" {
			return remote.Fail(fs.ErrNotExist, "%s is not a directory", file)
		}
		return remote.Fail(kind, "%s (as the HDFS user %s)", describe(err), c.client.User())
	}
	return remote.Fail(kind, "%s", describe(err))
}

// fileOnTheWay returns the ancestor of a denied path that is a file, or "". A NameNode
// answers a path below a file with a denial.
func (c *conn) fileOnTheWay(denial error) string {
	for {
		denied, ok := errors.AsType[*fs.PathError](denial)
		if !ok || !errors.Is(denial, fs.ErrPermission) || denied.Path == "/" {
			return ""
		}
		var above fs.FileInfo
		above, denial = c.client.Stat(path.Dir(denied.Path))
		if denial == nil && !above.IsDir() {
			return path.Dir(denied.Path)
		}
	}
}

// kindOf returns nil for a permanent error of no special kind.
func kindOf(err error) error {
	for _, kind := range []error{filestore.ErrChanged, syscall.ENOTEMPTY, fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, fs.ErrInvalid} {
		if errors.Is(err, kind) {
			return kind
		}
	}
	refusal, refused := errors.AsType[refusal](err)
	if !refused {
		if strings.HasSuffix(err.Error(), "invalid checksum") { // every replica is damaged
			return filestore.ErrInaccessible
		}
		return filestore.ErrUnavailable
	}
	switch exception := refusal.Exception(); exception[strings.LastIndexByte(exception, '.')+1:] {
	case "FileNotFoundException":
		return fs.ErrNotExist
	case "FileAlreadyExistsException":
		return fs.ErrExist
	case "AccessControlException":
		return fs.ErrPermission
	case "SafeModeException", "RetriableException", "StandbyException", "ObserverRetryOnActiveException",
		"NotReplicatedYetException", "LeaseExpiredException", "SecretManager$InvalidToken", "NoNamenodesAvailableException":
		return filestore.ErrUnavailable
	}
	if strings.Contains(refusal.Message(), "minReplication") { // no DataNode can take a block
		return filestore.ErrUnavailable
	}
	return nil
}

// A refusal is a NameNode's exception.
type refusal interface {
	error
	client.Error
}

// describe gives an exception's own words, without its stack trace.
func describe(err error) string {
	if refusal, refused := errors.AsType[refusal](err); refused && refusal.Message() != "" {
		words, _, _ := strings.Cut(refusal.Message(), "\n")
		return words
	}
	return err.Error()
}
