// Package iceberg reads and writes Apache Iceberg tables in a REST catalog, exactly once.
//
// A table is named NAMESPACE/TABLE, or iceberg://NAMESPACE/TABLE.
package iceberg

import (
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/internal/table/iceberg"
)

// Config says how to reach a catalog and the files of its tables. Only URL is required.
type Config struct {
	// URL is that of the catalog, such as https://HOST/api/catalog.
	URL string
	// Warehouse chooses among the warehouses of a catalog that has several.
	Warehouse string

	// Token is sent as a bearer token.
	Token string
	// Credential, which is ID:SECRET, gets tokens by OAuth's client credentials flow.
	Credential string
	// OAuthURL is where it gets them, if not from the catalog. Their Scope is "catalog" by default.
	OAuthURL, Scope string
	// SigV4 names the AWS service for which requests are signed. It is set by itself for
	// the URLs of Glue and S3 Tables.
	SigV4 string

	// S3 is for tables in S3. The catalog's settings fill in its Endpoint and Region, and
	// credentials that the catalog gives out come before any others.
	S3 s3.Config
	// Stores are where tables may lie besides S3 and the local file system.
	Stores []filestore.WritableStore
}

// A Catalog holds credentials and connections, for any number of tables and pipelines at once.
type Catalog struct{ client *iceberg.Catalog }

// NewCatalog returns a catalog's client, without using the network. It needs no closing.
func NewCatalog(config Config) *Catalog { return &Catalog{iceberg.NewCatalog(iceberg.Config(config))} }
