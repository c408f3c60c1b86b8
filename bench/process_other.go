//go:build !linux

package main

import (
	"errors"
	"os"
	"time"
)

func quiesce()                           {}
func peakKiB(*os.ProcessState) int64     { return 0 }
func cpuTime(int) (time.Duration, error) { return 0, errors.ErrUnsupported }
func memoryOf(int) (memory, error)       { return memory{}, errors.ErrUnsupported }
