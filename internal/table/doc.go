// Package table writes a stream into a Delta Lake or Iceberg table, exactly once.
//
// A table is the file sink with another commit. Its parts are Parquet files that no
// reader sees until one conditional write adds them, together with the number of
// parts that this state has committed. Recovery looks at that number. A Backend
// supplies that write and the table's versions; all else is the same for both formats.
package table
