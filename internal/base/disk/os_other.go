//go:build !linux

package disk

import "errors"

func renameNew(string, string) error { return errors.ErrUnsupported }
func exchange(string, string) error  { return errors.ErrUnsupported }

// IsMount reports whether a path is known to be a mount point, which no rename can replace.
func IsMount(string) bool { return false }
