package main

import (
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestAPanicKeepsItsStackForTheDebugLog(t *testing.T) {
	core, logs := observer.New(zap.DebugLevel)
	err := invocation{log: zap.New(core)}.guarded(func(invocation) error { panic("oops") })
	if text := err.Error(); !strings.Contains(text, "oops") || !strings.Contains(text, "please report") || strings.Contains(text, ".go:") {
		t.Errorf("the error is %q", text)
	}
	if logs.FilterFieldKey("stack").Len() != 1 {
		t.Errorf("the log has %v", logs.All())
	}
}
