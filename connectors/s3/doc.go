// Package s3 reads and writes objects in Amazon S3 and compatible stores,
// exactly once.
//
// Read, Watch and From turn keys, prefixes and globs into a stream, as package fs
// does with files. Write and To upload parts while processing goes on, and make
// them visible by conditional write when a checkpoint commits.
package s3

// The files are in three groups:
//
//	input*   S3 as a volume of the file source, with notifications and --after
//	output*  drafts spool and upload parts; a single, whole or rolling output shows them
//	others   a session, which makes requests, repeats them and explains their failures
