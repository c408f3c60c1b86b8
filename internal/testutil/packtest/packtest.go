// Package packtest makes compressed files and archives for tests. It writes to memory,
// which cannot fail.
package packtest

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"slices"
)

// Gzip returns content as a gzip file.
func Gzip[T string | []byte](content T) T {
	var file bytes.Buffer
	w, _ := gzip.NewWriterLevel(&file, gzip.BestSpeed)
	_, _ = w.Write([]byte(content))
	_ = w.Close()
	return T(file.Bytes())
}

// Zip returns an archive of deflated members, given their names and contents in turn.
func Zip(members ...string) string { return zipBy(zip.Deflate, members) }

// StoredZip is Zip without compression, so that a test can find and damage a member's bytes.
func StoredZip(members ...string) string { return zipBy(zip.Store, members) }

func zipBy(method uint16, members []string) string {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for member := range slices.Chunk(members, 2) {
		w, _ := archive.CreateHeader(&zip.FileHeader{Name: member[0], Method: method})
		_, _ = io.WriteString(w, member[1])
	}
	_ = archive.Close()
	return file.String()
}

// Tar returns an archive, given its members' names and contents in turn.
func Tar(members ...string) string {
	var file bytes.Buffer
	archive := tar.NewWriter(&file)
	for member := range slices.Chunk(members, 2) {
		_ = archive.WriteHeader(&tar.Header{Name: member[0], Size: int64(len(member[1]))})
		_, _ = io.WriteString(archive, member[1])
	}
	_ = archive.Close()
	return file.String()
}
