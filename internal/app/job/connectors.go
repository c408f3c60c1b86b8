package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/nats/natsclient"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/remote"
)

// connectors has a row for everything that the command can read and write. A new
// store of files needs a row here, whose open function returns remoteStore(…).
var connectors = []connector{
	{schemes: []string{"file"}, form: "file://PATH", open: openLocal},
	{schemes: []string{"s3", "s3a", "s3n"}, form: "s3://BUCKET/PREFIX", open: openS3},
	{schemes: []string{"hdfs"}, form: "hdfs://HOST:PORT/PATH", open: openHDFS},
	{schemes: []string{"gs"}, form: "gs://BUCKET/PREFIX", open: openGCS},
	{schemes: []string{"az", "abfss", "abfs", "wasbs", "wasb"}, form: "az://CONTAINER/PREFIX", open: openAzure},
	{schemes: []string{"sftp"}, form: "sftp://USER@HOST/PATH", open: openSFTP},
	{schemes: spec.NATSSchemes, form: "nats://HOST:PORT/SUBJECT", open: openNATS, credentials: true},
	{schemes: []string{"iceberg"}, form: "iceberg://NAMESPACE/TABLE", open: openIceberg, credentials: true}, // after all stores of files
}

// A connector is one kind of place that records come from and go to.
type connector struct {
	// schemes are those of its URLs. A path without a scheme is a file:// URL.
	schemes []string
	// form shows a URL in messages.
	form string
	// credentials says that its URLs may hold secrets, which are never shown.
	credentials bool
	// open sets the connector up from a program's options, without using the network.
	open func(*Program) (driver, error)
}

// A driver is a connector that is set up for one program.
type driver struct {
	// store is set for a remote store of files, which the file source then reads.
	store filestore.Store
	// locate checks the form of a path or URL, and describes it.
	locate func(url string) (location, error)
	// sink checks an output's options, and returns what writes to it.
	sink func(location, spec.Output) (sink, error)
	// check, unless nil, tries the settings that no input or output uses by itself.
	check func(context.Context) error
}

// A sink writes to one destination.
type sink struct {
	records writer[record.Block]
	rejects writer[flow.Reject]
	// check reaches the destination without changing it, and describes it.
	check func(context.Context) (string, error)
	// identity is the same for all workers of a cluster that share the destination.
	identity string
}

// A writer ends a stream in a destination, and returns the stage that writes.
// publish is nil outside a cluster's replay.
type writer[T any] func(items flow.Stream[T], encoder flow.Encoder[T], publish *filesink.DeferredPublish) *flow.Stage

// connectorOf returns the index in connectors of the one for a path or URL, or -1.
func connectorOf(url string) int {
	return slices.IndexFunc(connectors, func(c connector) bool { return slices.Contains(c.schemes, spec.Scheme(url)) })
}

func (p *Program) openDrivers() error {
	for _, c := range connectors {
		d, err := c.open(p)
		if err != nil {
			return err
		}
		p.drivers = append(p.drivers, d)
		if d.store != nil {
			p.stores = append(p.stores, d.store)
		}
	}
	return nil
}

// locate describes one path or URL. verb says what is to be done with it, for the error.
func (p *Program) locate(verb, url string) (location, error) {
	i := connectorOf(url)
	if i < 0 {
		return location{}, fmt.Errorf("cannot %s %s: name a path, -, or a URL such as %s", verb, Shown(url), urlForms())
	}
	at, err := p.drivers[i].locate(url)
	at.name, at.driver = cmp.Or(at.name, Shown(url)), &p.drivers[i]
	return at, err
}

// locateFiles is locate for a comma list of what must be files or folders.
func (p *Program) locateFiles(verb, list string) error {
	for _, url := range spec.Items(list) {
		url = strings.TrimSpace(url)
		if spec.Scheme(url) == "file" {
			continue // any local path will do, and a shell's glob may give thousands
		}
		at, err := p.locate(verb, url)
		if err != nil {
			return err
		}
		if at.shape == flow.Messages {
			return fmt.Errorf("cannot %s %s: it holds no files", verb, at.name)
		}
	}
	return nil
}

func urlForms() string {
	var forms []string
	for _, c := range connectors {
		forms = append(forms, c.form)
	}
	return strings.Join(forms, ", ")
}

// Shown returns a path or URL without its credentials.
func Shown(url string) string {
	if i := connectorOf(url); i < 0 || connectors[i].credentials {
		return natsclient.Redact(url)
	}
	if parts := remote.Split(url); parts.Redacted() != parts {
		return parts.Redacted().String()
	}
	return url
}
