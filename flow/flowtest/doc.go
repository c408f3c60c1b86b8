// Package flowtest checks that sources, sinks and steps deliver every record
// exactly once.
//
// TestSource and TestSink are the conformance suites. They build pipelines around
// the thing under test, crash them at each step of the commit protocol, run them
// again on the same state and compare. They are built on State and Recorder, with
// which you can test a whole pipeline in the same way.
package flowtest
