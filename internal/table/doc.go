// Package table writes a stream into a Delta Lake or Iceberg table, exactly once.
//
// A table is the file sink with another commit. Its parts are Parquet files that no
// reader sees until one conditional write adds them, together with the number of
// parts that this state has committed. Recovery looks at that number. A Backend
// supplies that write and the table's versions; all else is the same for both formats.
//
// A record passes through these files:
//
//	fit.go      it gets the types of the table's columns, and its partition
//	changes.go  in a table with a key, it is numbered
//	store.go    its part becomes a Parquet file, with field ids and statistics (footer.go)
//	commit.go   the file is added, or merged with the table's by key (merge.go, keys.go, rewrite.go)
//	upkeep.go   small files are merged, and old ones removed
package table
