//go:build !linux

package main

import (
	"errors"
	"os"
	"syscall"
)

func otherUser(string) (*syscall.SysProcAttr, error) {
	return nil, errors.New("the soak changes users only on Linux")
}

func preallocate(file *os.File, size int64) error { return file.Truncate(size) }
