package job

import (
	"cmp"
	"errors"
	"os"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/table/iceberg"
	"github.com/streamer/streamer/internal/table/tablesource"
)

// openIceberg must come after the stores of files, in which tables lie. Its own store lets
// the file source read tables of both formats.
func openIceberg(p *Program) (driver, error) {
	i := p.spec.Iceberg
	i.Catalog, i.Warehouse = cmp.Or(i.Catalog, os.Getenv("ICEBERG_CATALOG")), cmp.Or(i.Warehouse, os.Getenv("ICEBERG_WAREHOUSE"))
	if i.Token+i.Credential+i.SigV4 == "" { // an option takes the place of both variables
		i.Token, i.Credential = os.Getenv("ICEBERG_TOKEN"), os.Getenv("ICEBERG_CREDENTIAL")
	}
	config := iceberg.Config{
		URL: i.Catalog, Warehouse: i.Warehouse, Token: i.Token, Credential: i.Credential, OAuthURL: i.OAuthURL, Scope: i.Scope, SigV4: i.SigV4,
		S3: p.s3Access(),
	}
	for _, store := range p.stores {
		if writable, ok := store.(filestore.WritableStore); ok {
			config.Stores = append(config.Stores, writable)
		}
	}
	catalog := iceberg.NewCatalog(config)
	tables := &tablesource.Store{Catalog: catalog.Find}
	if p.spec.Input.Format == spec.Delta {
		for _, list := range p.spec.Input.Paths {
			tables.DeltaPaths = append(append(tables.DeltaPaths, list), spec.Items(list)...)
		}
	}
	locate := func(url string) (location, error) {
		name, err := iceberg.ParseName(url)
		if err == nil {
			err = config.Validate()
		}
		return location{path: name.String(), key: name.String(), shape: flow.Parts}, err
	}
	newSink := func(at location, o spec.Output) (sink, error) {
		switch {
		case o.OmitEmpty:
			return sink{}, errors.New("rejects cannot go to a table: name a folder, a file or a subject")
		case o.Format == spec.Delta:
			return sink{}, errors.New("an iceberg:// table is no Delta table: leave out --output-format")
		}
		name, open := catalog.Find(at.path)
		return p.tableSink(at, o, name, open)
	}
	return driver{store: tables, locate: locate, sink: newSink}, nil
}

// fileFormat returns the format of an input's files, given that of the input.
func fileFormat(name string) string {
	if name == spec.Delta {
		return format.Parquet
	}
	return name
}
