//go:build !linux

package localfs

import (
	"errors"
	"io/fs"
	"os"

	"github.com/streamer/streamer/connectors/filestore"
)

func open(path string) (*os.File, filestore.Info, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, filestore.Info{}, err
	}
	found, err := file.Stat()
	if err != nil {
		return nil, filestore.Info{}, errors.Join(err, file.Close())
	}
	return file, describe(path, found), nil
}

func askForLease(*os.File, uint32) filestore.Writer { return filestore.WriterUnknown }
func isLocalDisk(*os.File, uint32) bool             { return false }

func stat(path string) (filestore.Info, error) {
	found, err := os.Lstat(path)
	linked := err == nil && found.Mode()&fs.ModeSymlink != 0
	if linked {
		found, err = os.Stat(path)
	}
	if err != nil {
		return filestore.Info{}, err
	}
	info := describe(path, found)
	if linked {
		info.Linked, info.Target = true, linkTarget(path)
	}
	return info, nil
}

func statIn(_ *os.File, path string) (filestore.Info, error) { return stat(path) }

func describe(path string, found fs.FileInfo) filestore.Info {
	info := filestore.Info{Path: path, Size: found.Size(), Modified: found.ModTime()}
	if found.IsDir() {
		info.Kind = filestore.Folder
	} else if !found.Mode().IsRegular() {
		info.Kind = filestore.Stream
	}
	addIdentity(&info, found)
	return info
}
