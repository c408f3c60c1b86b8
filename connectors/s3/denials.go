package s3

// tolerateOnceListed is Denials.Tolerate for a bucket that has been listed. Before that, a denial
// is most likely a mistake in the options, and is reported at once.
func (b *bucketState) tolerateOnceListed(err error) error {
	if !b.listed.Load() {
		return err
	}
	return b.denials.Tolerate(err)
}

// tolerateOnceWritten is the same for an output's requests, once one of its writes has succeeded.
func (b *bucketState) tolerateOnceWritten(err error) error {
	if !b.written.Load() {
		return err
	}
	return b.denials.Tolerate(err)
}

// afterWrite notes the result of a write, and returns the error to report.
func (b *bucketState) afterWrite(err error) error {
	if err == nil {
		b.written.Store(true)
	}
	return b.tolerateOnceWritten(err)
}
