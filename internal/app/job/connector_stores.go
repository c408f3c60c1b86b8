package job

import (
	"github.com/streamer/streamer/connectors/azure"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/gcs"
	"github.com/streamer/streamer/connectors/hdfs"
	"github.com/streamer/streamer/connectors/sftp"
)

func openHDFS(p *Program) (driver, error) {
	return p.storeDriver("HDFS", hdfs.NewStore(hdfs.Config{})), nil
}

func openSFTP(p *Program) (driver, error) {
	s := p.spec.SFTP
	return p.storeDriver("SFTP", sftp.NewStore(sftp.Config{Key: s.Key, KnownHosts: s.KnownHosts, NoFsync: s.NoFsync})), nil
}

func openGCS(p *Program) (driver, error) {
	return p.storeDriver("Cloud Storage", gcs.NewStore(gcs.Config{})), nil
}

func openAzure(p *Program) (driver, error) {
	return p.storeDriver("Azure", azure.NewStore(azure.Config{})), nil
}

// A validatingStore can check the form of a URL without using the network.
type validatingStore interface{ Validate(url string) error }

// storeDriver is remoteStore for a store that checks its own URLs, and has several spellings of one.
func (p *Program) storeDriver(title string, store filestore.WritableStore) driver {
	d := p.remoteStore(title, store, store.(validatingStore).Validate, nil)
	locate := d.locate
	d.locate = func(url string) (location, error) {
		at, err := locate(url)
		at.key, _ = store.Resolve(url)
		return at, err
	}
	return d
}
