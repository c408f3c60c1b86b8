package filestoretest

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/streamer/streamer/connectors/filestore"
)

// minChunk is the least that streamer sends as a chunk, unless it is the last.
const minChunk = 8 << 20

func (w writing) put(name, content string, options filestore.PutOptions) error {
	return w.Objects.Put(w.ctx, w.path(name), filestore.BodyOf([]byte(content)), options)
}

// describes checks an object's metadata, and returns its tag.
func (w writing) describes(name string, metadata map[string]string) (tag string) {
	w.Helper()
	object, err := w.Objects.Head(w.ctx, w.path(name))
	w.succeeds("Head", err)
	if !maps.Equal(object.Metadata, metadata) || object.Tag == "" || object.Tag != w.stat(name).Tag {
		w.Fatalf("Head gives %+v; want the metadata %v and the tag %q of Stat", object, metadata, w.stat(name).Tag)
	}
	return object.Tag
}

func (w writing) putIfAbsent() {
	_, err := w.Objects.Head(w.ctx, w.path("d/a"))
	w.fails("Head of a missing object", err, fs.ErrNotExist)
	metadata := map[string]string{"streamer-token": "first", "streamer-begun": "7"}
	w.succeeds("Put", w.put("d/a", "first", filestore.PutOptions{Metadata: metadata}))
	w.fails("Put where an object is", w.put("d/a", "second", filestore.PutOptions{}), filestore.ErrChanged)
	w.holds("d/a", "first")
	w.describes("d/a", metadata)
	w.succeeds("Put of an empty object", w.put(".empty", "", filestore.PutOptions{}))
	w.equal("the files", w.names(), []string{".empty", "d/a"})
}

func (w writing) putReplacing() {
	w.succeeds("Put of any tag where no object is", w.put("a", "one", filestore.PutOptions{Replaces: filestore.AnyTag}))
	stale := w.describes("a", nil)
	metadata := map[string]string{"streamer-token": "two"}
	w.succeeds("Put of the current tag", w.put("a", "two", filestore.PutOptions{Replaces: stale, Metadata: metadata}))
	w.fails("Put of an old tag", w.put("a", "three", filestore.PutOptions{Replaces: stale}), filestore.ErrChanged)
	w.holds("a", "two")
	w.describes("a", metadata)
	w.succeeds("Put of any tag", w.put("a", "four", filestore.PutOptions{Replaces: filestore.AnyTag}))
	w.holds("a", "four")
	w.describes("a", nil) // the old metadata must be gone
}

func (w writing) racingPuts() {
	errs := make([]error, 8)
	var racers sync.WaitGroup
	for i := range errs {
		racers.Go(func() { errs[i] = w.put("a", fmt.Sprint(i), filestore.PutOptions{}) })
	}
	racers.Wait()
	winner := slices.Index(errs, nil)
	if winner < 0 || slices.Contains(errs[winner+1:], nil) {
		w.Fatalf("exactly one Put must succeed, but they gave %v", errs)
	}
	w.holds("a", fmt.Sprint(winner))
}

func (w writing) deleteObject() {
	for _, name := range []string{"a", "b", "c"} {
		w.succeeds("Put", w.put(name, name, filestore.PutOptions{}))
	}
	w.succeeds("Delete", w.Objects.Delete(w.ctx, w.path("a"), ""))
	w.succeeds("Delete of a missing object", w.Objects.Delete(w.ctx, w.path("a"), ""))
	w.succeeds("Delete of the current tag", w.Objects.Delete(w.ctx, w.path("b"), w.describes("b", nil)))
	w.equal("the files", w.names(), []string{"c"})
}

// send begins an upload and sends its chunks, the last one first.
func (w writing) send(name string, metadata map[string]string, chunks ...string) (upload filestore.Upload, receipts []string) {
	w.Helper()
	id, err := w.Uploads.BeginUpload(w.ctx, w.path(name), metadata)
	w.succeeds("BeginUpload", err)
	upload, receipts = filestore.Upload{Path: w.path(name), ID: id}, make([]string, len(chunks))
	for i, chunk := range slices.Backward(chunks) {
		receipts[i], err = w.Uploads.UploadChunk(w.ctx, upload, i, filestore.BodyOf([]byte(chunk)))
		w.succeeds("UploadChunk", err)
	}
	return upload, receipts
}

func (w writing) upload() {
	metadata, first := map[string]string{"streamer-token": "first"}, strings.Repeat("x", minChunk)
	upload, receipts := w.send("a", metadata, first, "end")
	w.equal("the files before the upload is completed", w.names(), nil)
	w.succeeds("CompleteUpload", w.Uploads.CompleteUpload(w.ctx, upload, receipts, filestore.PutOptions{Metadata: metadata}))
	w.holds("a", first+"end")
	w.describes("a", metadata)

	upload, receipts = w.send("a", nil, "second")
	w.fails("CompleteUpload where an object is", w.Uploads.CompleteUpload(w.ctx, upload, receipts, filestore.PutOptions{}), filestore.ErrChanged)
	w.succeeds("AbortUpload", w.Uploads.AbortUpload(w.ctx, upload))
	w.describes("a", metadata)
}

func (w writing) abortedUpload() {
	upload, receipts := w.send("d/a", nil, "chunk")
	// A store that frees unfinished uploads by itself lists none.
	listed := func(prefix string) bool {
		uploads, err := w.Uploads.ListUploads(w.ctx, prefix)
		w.succeeds("ListUploads", err)
		samePath := func(other filestore.Upload) bool { return other.Path == upload.Path }
		return slices.ContainsFunc(uploads, samePath)
	}
	byPath := listed(upload.Path)
	if byFolder := listed(w.folder + "/"); byFolder != byPath {
		w.Errorf("ListUploads finds the upload by its path: %v, but by its folder: %v", byPath, byFolder)
	}
	for range 2 {
		w.succeeds("AbortUpload", w.Uploads.AbortUpload(w.ctx, upload))
	}
	if listed(upload.Path) {
		w.Error("an aborted upload is still listed")
	}
	if byPath {
		w.fails("CompleteUpload of an aborted upload", w.Uploads.CompleteUpload(w.ctx, upload, receipts, filestore.PutOptions{}), filestore.ErrUploadLost)
	}
	w.equal("the files", w.names(), nil)
}
