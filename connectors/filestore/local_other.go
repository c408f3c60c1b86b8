//go:build !linux

package filestore

import (
	"errors"
	"io/fs"
	"os"
)

func open(path string) (*os.File, Info, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, Info{}, err
	}
	found, err := file.Stat()
	if err != nil {
		return nil, Info{}, errors.Join(err, file.Close())
	}
	return file, describe(path, found), nil
}

func hasWriter(*os.File) bool { return false }

func stat(path string) (Info, error) {
	found, err := os.Lstat(path)
	linked := err == nil && found.Mode()&fs.ModeSymlink != 0
	if linked {
		found, err = os.Stat(path)
	}
	if err != nil {
		return Info{}, err
	}
	info := describe(path, found)
	info.Linked = linked
	return info, nil
}

func statIn(_ *os.File, path string) (Info, error) { return stat(path) }

func describe(path string, found fs.FileInfo) Info {
	info := Info{Path: path, Size: found.Size(), Modified: found.ModTime()}
	if found.IsDir() {
		info.Kind = Folder
	} else if !found.Mode().IsRegular() {
		info.Kind = Stream
	}
	addIdentity(&info, found)
	return info
}
