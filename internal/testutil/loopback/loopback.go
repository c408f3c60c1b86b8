// Package loopback gives tests the ports for their servers.
package loopback

import (
	"math/rand/v2"
	"net"
	"strconv"
)

// A T is the part of a test that this package needs.
type T interface {
	Fatal(...any)
	Cleanup(func())
}

// Port returns an unused TCP port of 127.0.0.1, which stays free until the test ends, also
// while its server is down. It lies below the ports that the system gives to clients. To
// keep other tests from it, in any process, the UDP port of the same number is held.
func Port(t T) string {
	var err error
	for range 1000 {
		port := strconv.Itoa(10_000 + rand.IntN(22_000))
		err = reserve(t, "127.0.0.1:"+port)
		if err == nil {
			return port
		}
	}
	t.Fatal("found no free port:", err)
	return ""
}

func reserve(t T, address string) error {
	lock, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	t.Cleanup(func() { _ = lock.Close() })
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}
