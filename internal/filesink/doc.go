// Package filesink writes a stream as files in any store, exactly once. It routes
// encoded records to open parts, compresses, rolls and names the parts, saves them
// with each checkpoint, and publishes them. A store only supplies the few operations
// of filestore.WriteTraits.
//
// A record passes through these files:
//
//	output.go    To chooses a destination for the store and the kind of run
//	encode.go    records become pieces of bytes, each for one partition folder
//	sink.go      pieces go into open parts, which end by size or time
//	commit.go    a checkpoint saves the open parts and publishes the ended ones
//
// A destination keeps parts out of sight and then shows them. A pipeline with state
// or with an endless source adds parts one by one (rolling.go) to an output that it
// has claimed (claim.go). An atomic pipeline shows its whole output at its end.
// The rest differs by the store's way of showing a file:
//
//	             by rename           by conditional write
//	open parts   rename_drafts.go,   object_drafts.go
//	             disk_drafts.go
//	rolling      rename_rolling.go   object_rolling.go
//	atomic       rename_atomic.go    object_atomic.go, object_single.go
//
// The parts of a Delta Lake or Iceberg table are stored and shown by that table (table.go).
package filesink
