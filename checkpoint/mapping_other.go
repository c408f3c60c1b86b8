//go:build !linux

package checkpoint

import "go.etcd.io/bbolt"

func releasePages(*bbolt.Tx) {}
