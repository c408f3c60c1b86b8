// Package s3 reads and writes objects in Amazon S3 and compatible stores,
// exactly once.
//
// Read, Watch and From turn keys, prefixes and globs into a stream, as package fs
// does with files. Write and To upload parts while processing goes on, and make
// them visible by conditional write when a checkpoint commits.
//
// The package implements the contracts of package filestore. It makes each request once
// and classifies its error. The shared file source and sink do all the rest.
package s3

// A guide to the files:
//
//	client, input, output                    the public API
//	store, list, download, get, move         the contract for reading
//	object, multipart                        the contract for writing
//	notify, sqs                              bucket notifications
//	session, credentials, request            the AWS SDK, as configured and called
//	errors, denials                          which failures are worth another try
