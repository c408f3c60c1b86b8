package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// otherUser returns the attributes that start a process as the user nobody, after trying
// them on binary. Linux clears a process's capabilities when it gives up root.
func otherUser(binary string) (*syscall.SysProcAttr, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("the soak is not root")
	}
	// That user must be able to read what the writers create.
	syscall.Umask(0o022)
	trial := exec.Command(binary, "--help")
	trial.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if err := trial.Run(); err != nil {
		return nil, fmt.Errorf("user %d cannot run it: %w", nobody, err)
	}
	return trial.SysProcAttr, nil
}

// preallocate gives an empty file its final size, as download managers do.
func preallocate(file *os.File, size int64) error {
	err := syscall.Fallocate(int(file.Fd()), 0, 0, size)
	if errors.Is(err, errors.ErrUnsupported) {
		return file.Truncate(size)
	}
	return err
}
