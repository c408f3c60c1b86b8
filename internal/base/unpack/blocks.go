package unpack

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/snappy"
	"github.com/pierrec/lz4/v4"
)

// This file has the framings that Java programs put around blocks of Snappy and LZ4.

// A block expands by no more than these factors, whatever size it claims.
const maxSnappyRatio, maxLZ4Ratio = 32, 255

// javaSnappyMagic starts a stream of snappy-java, which Firehose and Kafka use. Two
// versions of four bytes each follow it.
const javaSnappyMagic = "\x82SNAPPY\x00"

var errBlockSize = errors.New("a block has the wrong size")

// blocks reads a file that is decompressed one block at a time.
type blocks struct {
	source  *bufio.Reader
	maxHeld int64
	// next sets decoded to the next block.
	next func(*blocks) error

	stored          bytes.Buffer
	decoded, unread []byte
}

func (b *blocks) Read(data []byte) (int, error) {
	for len(b.unread) == 0 {
		b.decoded = b.decoded[:0]
		if err := b.next(b); err != nil {
			return 0, err
		}
		b.unread = b.decoded
	}
	n := copy(data, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

func (b *blocks) readSize() (int64, error) {
	var size [4]byte
	_, err := io.ReadFull(b.source, size[:])
	return int64(binary.BigEndian.Uint32(size[:])), err
}

// readBlock reads a size, and that many bytes into stored. It returns io.EOF only if
// there is nothing at all.
func (b *blocks) readBlock() error {
	size, err := b.readSize()
	if err != nil {
		return err
	}
	b.stored.Reset()
	if _, err := io.CopyN(&b.stored, b.source, min(size, b.maxHeld)); err != nil || size <= b.maxHeld {
		return noEOF(err)
	}
	return errWindow
}

func (b *blocks) makeRoom(size int64) error {
	if size > b.maxHeld {
		return errWindow
	}
	b.decoded = slices.Grow(b.decoded[:0], int(size))[:size]
	return nil
}

func (b *blocks) decodeSnappy(most int64) error {
	size, err := snappy.DecodedLen(b.stored.Bytes())
	if err != nil || int64(size) > min(most, maxSnappyRatio*int64(b.stored.Len())) {
		return errBlockSize
	}
	if err := b.makeRoom(int64(size)); err != nil {
		return err
	}
	b.decoded, err = snappy.DecodeStrict(b.decoded, b.stored.Bytes())
	return err
}

func (b *blocks) decodeLZ4(most int64) error {
	if err := b.makeRoom(min(most, maxLZ4Ratio*int64(b.stored.Len()))); err != nil {
		return err
	}
	size, err := lz4.UncompressBlock(b.stored.Bytes(), b.decoded)
	b.decoded = b.decoded[:size]
	return err
}

// openHadoop reads Hadoop's framing: the size of some decompressed bytes, then the
// blocks that hold them, each after its own size; and so on.
func openHadoop(source *bufio.Reader, maxHeld int64, decode func(b *blocks, most int64) error) io.Reader {
	var left int64
	return &blocks{source: source, maxHeld: maxHeld, next: func(b *blocks) (err error) {
		if left == 0 {
			left, err = b.readSize()
			return err
		}
		if err := b.readBlock(); err != nil {
			return noEOF(err)
		}
		err = decode(b, left)
		left -= int64(len(b.decoded))
		return err
	}}
}

func openHadoopSnappy(source *bufio.Reader, maxHeld int64) (io.Reader, error) {
	return openHadoop(source, maxHeld, (*blocks).decodeSnappy), nil
}

func openHadoopLZ4(source *bufio.Reader, maxHeld int64) (io.Reader, error) {
	return openHadoop(source, maxHeld, (*blocks).decodeLZ4), nil
}

func openJavaSnappy(source *bufio.Reader, maxHeld int64) (io.Reader, error) {
	return &blocks{source: source, maxHeld: maxHeld, next: func(b *blocks) error {
		// Streams may follow each other. No block is as large as the magic would make it.
		if next, _ := source.Peek(4); string(next) == javaSnappyMagic[:4] {
			_, err := source.Discard(len(javaSnappyMagic) + 8)
			return noEOF(err)
		}
		if err := b.readBlock(); err != nil {
			return err
		}
		return b.decodeSnappy(maxSnappyRatio * maxHeld)
	}}, nil
}

// openRawSnappy reads a file that is one block, with no framing.
func openRawSnappy(source *bufio.Reader, maxHeld int64) (io.Reader, error) {
	return &blocks{source: source, maxHeld: maxHeld, next: func(b *blocks) error {
		b.stored.Reset()
		switch size, err := io.CopyN(&b.stored, source, maxHeld+1); {
		case err == nil:
			return errWindow
		case size == 0 || !errors.Is(err, io.EOF):
			return err
		}
		return b.decodeSnappy(maxSnappyRatio * maxHeld)
	}}, nil
}

// isSnappyBlock reports whether a short file is one block, which may look like text.
func isSnappyBlock(content string) bool {
	b := blocks{maxHeld: maxSnappyRatio * HeadSize}
	b.stored.WriteString(content)
	return b.decodeSnappy(b.maxHeld) == nil
}
