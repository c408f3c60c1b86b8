//go:build !linux && !darwin

package filestore

import "io/fs"

// addIdentity adds nothing: files are known by path and content alone.
func addIdentity(*Info, fs.FileInfo) {}
