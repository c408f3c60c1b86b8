package iceberg

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/internal/filesink"
)

// assumedLifetime is how long credentials are used if the catalog does not say when they expire.
const assumedLifetime = 15 * time.Minute

// storage reaches the files of one table, which its metadata names by URIs.
type storage struct {
	*filesink.Client
	location string
	manifests
}

// connect returns the storage of a table as the catalog has described it.
func (b *backend) connect(ctx context.Context, loaded *loadedTable) (*storage, error) {
	location := loaded.Metadata.Location
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.storage != nil && b.storage.location == location {
		return b.storage, nil
	}
	store, err := b.findStore(ctx, loaded)
	if err != nil {
		return nil, err
	}
	b.storage = &storage{Client: b.retrier.Connect(store), location: location}
	return b.storage, nil
}

// findStore returns nil for the local file system.
func (b *backend) findStore(ctx context.Context, loaded *loadedTable) (filestore.WritableStore, error) {
	location, config := loaded.Metadata.Location, b.catalog.config
	if s3.IsURL(location) {
		defaults, err := b.catalog.loadSettings(ctx)
		if err != nil {
			return nil, err
		}
		settings := loaded.storageSettings(defaults)
		config.S3.Endpoint = cmp.Or(config.S3.Endpoint, settings["s3.endpoint"])
		config.S3.Region = cmp.Or(config.S3.Region, settings["s3.region"], settings["client.region"])
		if settings["s3.access-key-id"] != "" {
			config.S3.Credentials = aws.CredentialsProviderFunc(b.vendedCredentials)
		}
		return s3.NewClient(config.S3).Store(), nil
	}
	for _, store := range config.Stores {
		if _, ok := store.Resolve(location); ok {
			return store, nil
		}
	}
	if strings.HasPrefix(localPath(location), "/") {
		return nil, nil
	}
	scheme := "such"
	if u, err := url.Parse(location); err == nil && u.Scheme != "" {
		scheme = u.Scheme + "://"
	}
	return nil, errors.New("its files are at a location that streamer cannot reach: it has no store for " + scheme + " URLs")
}

// storageSettings returns the settings for a table's files. The more specific ones win.
func (t *loadedTable) storageSettings(defaults map[string]string) map[string]string {
	settings := maps.Clone(defaults)
	maps.Copy(settings, t.Config)
	longest := -1
	for _, c := range t.Credentials {
		if strings.HasPrefix(t.Metadata.Location+"/", c.Prefix) && len(c.Prefix) > longest {
			longest = len(c.Prefix)
			maps.Copy(settings, c.Config)
		}
	}
	return settings
}

// vendedCredentials asks the catalog for new credentials to the table's files.
func (b *backend) vendedCredentials(ctx context.Context) (aws.Credentials, error) {
	loaded, err := b.loadTable(ctx, onlyHeads)
	if err != nil {
		return aws.Credentials{}, err
	}
	defaults, err := b.catalog.loadSettings(ctx)
	if err != nil {
		return aws.Credentials{}, err
	}
	settings := loaded.storageSettings(defaults)
	expires := time.Now().Add(assumedLifetime)
	if millis, err := strconv.ParseInt(settings["s3.session-token-expires-at-ms"], 10, 64); err == nil {
		expires = time.UnixMilli(millis)
	}
	return aws.Credentials{
		AccessKeyID: settings["s3.access-key-id"], SecretAccessKey: settings["s3.secret-access-key"],
		SessionToken: settings["s3.session-token"], CanExpire: true, Expires: expires,
	}, nil
}

// localPath removes the scheme from file:/a and file:///a. Iceberg escapes nothing in a URI.
func localPath(uri string) string {
	if path, ok := strings.CutPrefix(uri, "file:"); ok {
		return "/" + strings.TrimLeft(path, "/")
	}
	return uri
}

// path returns the canonical path of a URI. One in another store stays as it is, and cannot be opened.
func (s *storage) path(uri string) string {
	if canonical, ok := s.Store.Resolve(localPath(uri)); ok {
		return canonical
	}
	return uri
}

// folder returns the URI below which new data or metadata files go.
func (m *metadata) folder(kind string) string {
	return strings.TrimSuffix(cmp.Or(m.Properties["write."+kind+".path"], filestore.Join(m.Location, kind)), "/")
}

// uri returns the URI of a data file, spelled as the table spells its location.
func (v *version) uri(path string) string {
	folder := v.folder("data")
	if rel, ok := filestore.Below(v.path(folder), path); ok {
		return filestore.Join(folder, rel)
	}
	return path
}

// owns reports whether a file lies in the table's folders. One that was imported from
// elsewhere may have other uses, and is never deleted.
func (v *version) owns(path string) bool {
	for _, folder := range []string{v.Location, v.folder("data"), v.folder("metadata")} {
		if _, ok := filestore.Below(v.path(folder), path); ok {
			return true
		}
	}
	return false
}
