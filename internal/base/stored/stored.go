// Package stored has what the formats of a state share: their checksum, and the refusal of a newer version.
package stored

import (
	"fmt"
	"hash/crc32"
)

// Checksum is the CRC-32C of some bytes.
func Checksum(data []byte) uint32 { return ExtendChecksum(0, data) }

// ExtendChecksum returns the Checksum of the bytes that sum covers, followed by data.
func ExtendChecksum(sum uint32, data []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), data)
}

// CheckVersion refuses a format that a later release has written.
func CheckVersion[N int | uint64](found, newest N) error {
	if found > newest {
		return fmt.Errorf("it has format %d and this streamer reads up to %d: upgrade streamer", found, newest)
	}
	return nil
}
