package embedded

import (
	"encoding/json"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// A dirSyncer syncs the directories of a stream on request. NATS syncs a message's file
// before it acknowledges, but not the directories that name the file, so a power cut
// could lose a new stream or a new block of messages. A streamer client therefore asks
// for this sync before it deletes its own copy of the messages.
type dirSyncer struct {
	disk disk.FS
	root string
	// synced holds what each directory looked like when it was last synced.
	synced map[string]fs.FileInfo
}

// timeResolution is the coarsest step in which a file system records modification times.
const timeResolution = 2 * time.Second

// serveSyncs answers the requests of natsclient.Stream.Sync until the connection is closed.
func serveSyncs(running *server.Server, options Options, fsys disk.FS) (*nats.Conn, error) {
	conn, err := nats.Connect("", nats.InProcessServer(running), nats.Name("streamer directory sync"), nats.Timeout(time.Minute),
		nats.Token(options.Token), nats.UserInfo(options.User, options.Password), nats.MaxReconnects(-1))
	if err != nil {
		return nil, err
	}
	syncer := &dirSyncer{fsys, options.Dir, map[string]fs.FileInfo{}}
	if _, err := conn.Subscribe(natsclient.SyncSubjectPrefix+"*", syncer.answer); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// answer replies with nothing on success, and otherwise with an error as JetStream would.
func (s *dirSyncer) answer(request *nats.Msg) {
	var reply []byte
	if err := s.syncStream(strings.TrimPrefix(request.Subject, natsclient.SyncSubjectPrefix)); err != nil {
		failure := &jetstream.APIError{Code: http.StatusInternalServerError, Description: err.Error()}
		reply, _ = json.Marshal(struct{ Error *jetstream.APIError }{failure}) // numbers and strings cannot fail
	}
	_ = request.Respond(reply) // a client that gets no reply asks again
}

// syncStream syncs each directory on the path to a stream's message files.
func (s *dirSyncer) syncStream(stream string) error {
	dir := s.root
	for _, name := range []string{".", server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams", stream, "msgs"} {
		dir = filepath.Join(dir, name)
		if err := s.syncIfChanged(dir); err != nil {
			return disk.Ignore(err, fs.ErrNotExist) // a stream in memory has no directory
		}
	}
	return nil
}

func (s *dirSyncer) syncIfChanged(dir string) error {
	now := time.Now()
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if last := s.synced[dir]; last != nil && os.SameFile(last, info) && last.ModTime().Equal(info.ModTime()) {
		return nil
	}
	if err := s.disk.SyncDir(dir); err != nil {
		return err
	}
	// A directory that has only just changed could change again and keep its time.
	if now.Sub(info.ModTime()) > timeResolution {
		s.synced[dir] = info
	}
	return nil
}
