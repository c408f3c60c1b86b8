package main

import (
	"context"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// writerKinds lists the soak's writers. One whose name ends in .csv writes CSV.
var writerKinds = []struct {
	name string
	run  func(*writer)
	// programs are those that the writer needs to have installed.
	programs []string
}{
	{name: "renamed.log", run: logrotate{}.run},
	{name: "copied.log", run: logrotate{copytruncate: 1}.run},
	{name: "compressed.log", run: logrotate{compress: 1}.run},
	{name: "dated.log", run: logrotate{copytruncate: 0.5, compress: 0.5, dateext: true}.run},
	{name: "mixed.log", run: logrotate{copytruncate: 0.5, compress: 0.5}.run},
	{name: "table.csv", run: logrotate{copytruncate: 0.5, compress: 0.5}.run},
	{name: "dropped", run: dropFiles},
	{name: "reopened.log", run: reopenForEachWrite},
	{name: "linked.log", run: kubelet{}.run},
	{name: "linked-gzip.log", run: kubelet{compress: true}.run},
	{name: "ranges", run: ranges{}.run},
	{name: "preallocated", run: ranges{preallocate: true}.run},
	{name: "buffered", run: writeThroughGrep, programs: []string{"grep"}},
	{name: "buffered.csv", run: writeThroughGrep, programs: []string{"grep"}},
	{name: "cp", run: copyNewFiles, programs: []string{"cp"}},
	{name: "cp-over.csv", run: copyOverFile, programs: []string{"cp"}},
	{name: "rsync", run: rsyncNewFiles, programs: []string{"rsync"}},
	{name: "rsync-inplace", run: rsyncInPlace, programs: []string{"rsync"}},
	{name: "curl", run: download, programs: []string{"curl"}},
	{name: "sftp", run: upload, programs: []string{"sftp", sftpServer(), "sh", "cat"}},
}

// startWriters starts the chosen writers whose programs are installed. They run until ctx ends.
func (s *soak) startWriters(ctx context.Context, running *sync.WaitGroup) (writers []*writer) {
	chosen, err := regexp.Compile(s.writers)
	expect.NoError(s.t, err)
	expect.NoError(s.t, os.Mkdir(filepath.Join(s.dir, "in"), 0o777))
	for i, kind := range writerKinds {
		if !chosen.MatchString(kind.name) {
			continue
		}
		if missing := slices.IndexFunc(kind.programs, isMissing); missing >= 0 {
			s.t.Logf("the writer %s is left out: %s is not installed", kind.name, kind.programs[missing])
			continue
		}
		w := &writer{soak: s, history: history{name: kind.name}, ctx: ctx, random: rand.New(rand.NewPCG(s.seed, uint64(1+i)))}
		writers = append(writers, w)
		running.Go(func() { kind.run(w) })
	}
	if len(writers) == 0 {
		s.t.Fatalf("no writer that can run matches %q", s.writers)
	}
	return writers
}

func isMissing(program string) bool {
	_, err := exec.LookPath(program)
	return err != nil
}
