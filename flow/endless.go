package flow

// Endless reports whether a source may wait for input for ever. The answer is
// final once Run is called.
func (p *Pipeline) Endless() bool { return p.endless }
