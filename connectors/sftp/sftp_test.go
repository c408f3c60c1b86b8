package sftp_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/connectors/sftp"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/storetest"
)

// TestMain keeps the tests from this machine's own keys.
func TestMain(m *testing.M) {
	if err := errors.Join(os.Setenv("SSH_AUTH_SOCK", ""), os.Setenv("SFTP_PASSWORD", "")); err != nil {
		panic(err)
	}
	m.Run()
}

func TestContract(t *testing.T) { storetest.OpenSSH(t).Conforms(t) }

func reads(t *testing.T, store filestore.Store, url string, want ...string) {
	t.Helper()
	got, err := storetest.Read(t, store, url)
	expect.NoError(t, err)
	expect.Equal(t, got, want)
}

func TestOnlyAKnownHostKeyIsAccepted(t *testing.T) {
	s := storetest.OpenSSH(t)
	s.Put(s.URL+"/a.txt", "line\n")
	known, err := os.ReadFile(s.Config.KnownHosts)
	expect.NoError(t, err)
	otherKey, err := os.ReadFile(s.Config.Key + ".pub")
	expect.NoError(t, err)
	host, _, _ := strings.Cut(string(known), " ")
	for content, want := range map[string]string{
		"":                              "not a known host",
		"elsewhere " + string(otherKey): "not a known host",
		host + " " + string(otherKey):   "posing as the server",
		string(known) + "@revoked " + string(known): "revoked",
	} {
		config := sftp.Config{Key: s.Config.Key, KnownHosts: filepath.Join(t.TempDir(), "hosts")}
		if content != "" {
			expect.NoError(t, os.WriteFile(config.KnownHosts, []byte(content), 0o600))
		}
		_, err := storetest.Read(t, sftp.NewStore(config), s.URL)
		expect.Error(t, err, want)
	}
	expect.NoError(t, exec.Command("ssh-keygen", "-H", "-f", s.Config.KnownHosts).Run()) // as Debian keeps them
	reads(t, sftp.NewStore(s.Config), s.URL, "line")
}

func TestKeys(t *testing.T) {
	s, home := storetest.OpenSSH(t), t.TempDir()
	s.Put(s.URL+"/a.txt", "line\n")
	t.Setenv("HOME", home)
	expect.NoError(t, os.Mkdir(home+"/.ssh", 0o700))
	expect.NoError(t, os.Symlink(s.Config.KnownHosts, home+"/.ssh/known_hosts"))
	_, err := storetest.Read(t, sftp.NewStore(sftp.Config{}), s.URL)
	expect.Error(t, err, "refused the credentials")

	t.Run("in the home folder", func(t *testing.T) {
		expect.NoError(t, os.Symlink(s.Config.Key, home+"/.ssh/id_ed25519"))
		defer os.Remove(home + "/.ssh/id_ed25519")
		reads(t, sftp.NewStore(sftp.Config{}), "sftp://"+s.Address+"/~/", "line")
	})
	t.Run("of an agent", func(t *testing.T) {
		t.Setenv("SSH_AUTH_SOCK", home+"/agent")
		agent := exec.CommandContext(t.Context(), "ssh-agent", "-D", "-a", home+"/agent")
		expect.NoError(t, agent.Start())
		t.Cleanup(func() { _ = agent.Wait() })
		for exec.Command("ssh-add", s.Config.Key).Run() != nil {
			time.Sleep(10 * time.Millisecond)
		}
		reads(t, sftp.NewStore(sftp.Config{}), s.URL, "line")
	})
	t.Run("with a passphrase", func(t *testing.T) {
		expect.NoError(t, exec.Command("ssh-keygen", "-p", "-a", "1", "-N", "open sesame", "-f", s.Config.Key).Run())
		_, err := storetest.Read(t, sftp.NewStore(s.Config), s.URL)
		expect.Error(t, err, "passphrase")
		t.Setenv("SFTP_PASSWORD", "open sesame")
		reads(t, sftp.NewStore(s.Config), s.URL, "line")
	})
}

func TestOutputNeedsFsyncUnlessThatIsWaived(t *testing.T) {
	s := storetest.OpenSSH(t, "-P", "fsync,posix-rename")
	expect.Error(t, storetest.Write(t, s.Store, s.URL+"/out/", "line"), "cannot sync files")
	entries, err := os.ReadDir(s.Dir)
	expect.NoError(t, err)
	expect.Equal(t, len(entries), 0)

	s.Config.NoFsync = true
	expect.NoError(t, storetest.Write(t, sftp.NewStore(s.Config), s.URL+"/out/", "line"))
	reads(t, s.Store, s.URL+"/out", "line")
}

func TestStalledUploadIsNeitherCutNorRemoved(t *testing.T) {
	s := storetest.OpenSSH(t)
	upload, err := os.Create(s.Dir + "/a.txt")
	expect.NoError(t, err)
	defer upload.Close()
	_, err = upload.WriteString("one\ntw")
	expect.NoError(t, err)
	const soon = 10 * time.Millisecond
	lines := storetest.Watch(t, fs.Input{
		Paths: []string{s.URL}, Stores: []filestore.Store{s.Store}, Poll: soon, Settle: soon, After: fs.After{Delete: true, Delay: -1},
	})
	for _, step := range [][2]string{{"one", "o\n"}, {"two", "three\n"}, {"three", ""}} {
		expect.Equal(t, <-lines, step[0])
		time.Sleep(30 * soon)
		_, err = upload.WriteString(step[1])
		expect.NoError(t, err)
	}
	expect.Equal(t, s.Files(s.URL), map[string]string{"a.txt": "one\ntwo\nthree\n"})
}

func TestLinksAreFollowedAndNothingIsReadTwice(t *testing.T) {
	s := storetest.OpenSSH(t)
	for _, name := range []string{"in/day/a.txt", "in/b.dat", "outside/c.txt", "outside/folder/d.txt"} {
		s.Put(s.URL+"/"+name, name+"\n")
	}
	for link, target := range map[string]string{
		"in/latest": "day", "in/latest.txt": "day/a.txt", "in/b.txt": "b.dat", "in/c.txt": "../outside/c.txt", "in/folder": "../outside/folder",
		"in/day/up": "..", "outside/folder/back": "../../in", "in/broken.txt": "nowhere", "in/self": "self",
	} {
		expect.NoError(t, os.Symlink(target, s.Dir+"/"+link))
	}
	expect.NoError(t, exec.Command("mkfifo", s.Dir+"/in/pipe.txt").Run())
	reads(t, s.Store, s.URL+"/in/**/*.txt", "in/b.dat", "outside/c.txt", "in/day/a.txt", "outside/folder/d.txt")
}

func TestReadGoesOnAfterTheServerRestarts(t *testing.T) {
	s := storetest.OpenSSH(t)
	s.Put(s.URL+"/a", "0123")
	info, err := s.Store.Stat(t.Context(), s.URL+"/a")
	expect.NoError(t, err)
	content, err := s.Store.Open(context.Background(), info)
	expect.NoError(t, err)
	defer content.Close()
	got := make([]byte, 4)
	_, err = content.ReadAt(got[:2], 0)
	expect.NoError(t, err)
	s.Stop()
	_, err = content.ReadAt(got[2:], 2)
	expect.Equal(t, errors.Is(err, filestore.ErrUnavailable), true)
	s.Start()
	_, err = content.ReadAt(got[2:], 2)
	expect.NoError(t, err)
	expect.Equal(t, string(got), "0123")
}

func TestFileThatHasGrownCanBeRenamedButNotMoved(t *testing.T) {
	s := storetest.OpenSSH(t)
	s.Put(s.URL+"/a", "one")
	info, err := s.Store.Stat(t.Context(), s.URL+"/a")
	expect.NoError(t, err)
	expect.NoError(t, os.WriteFile(s.Dir+"/a", []byte("one more"), 0o666))
	expect.Equal(t, errors.Is(s.Store.Move(t.Context(), info, s.URL+"/b"), filestore.ErrChanged), true)
	expect.NoError(t, s.Store.Traits().Mutable.Rename(info, s.URL+"/b"))
	expect.Equal(t, s.Files(s.URL), map[string]string{"b": "one more"})
}
