package unpack

import (
	"compress/zlib"
	"errors"
	"io"
	"strings"
	"unicode/utf8"
)

// HeadSize is how many of a file's first bytes it takes to find any signature.
const HeadSize = 512

// A Type is a kind of file that can be read although it is not text.
type Type string

// The types other than compressions.
const (
	Zip     Type = "zip"
	Tar     Type = "tar"
	Parquet Type = "parquet"
)

// IsArchive reports whether files of the type have members.
func (t Type) IsArchive() bool { return t == Zip || t == Tar }

// A Signature is the magic bytes that identify a kind of binary file.
type Signature struct {
	offset int
	magic  string
	// What says what the file is, and Advice what to do if it cannot be read.
	What, Advice string
	// Weak is set if text might also have these bytes. Such a signature only
	// names data that has been found to be binary by its content.
	Weak bool

	// A signature with neither of these is that of a file that is refused.
	typ         Type
	compression *compression
}

// LeaveOut is the advice for a file that holds no records.
const LeaveOut = "leave it out with --exclude, or read it whole with --format files"

const (
	decompress  = "decompress it first"
	unpack      = "unpack it first"
	convertData = "convert it to Parquet, CSV or JSON Lines"
)

var signatures = []Signature{
	{magic: "\x1f\x8b", What: "gzip data", Advice: decompress, compression: &gzipData},
	{magic: "\x28\xb5\x2f\xfd", What: "zstd data", Advice: decompress, compression: &zstdData},
	{magic: "\x50\x2a\x4d\x18", What: "zstd data", Advice: decompress, compression: &zstdData}, // pzstd starts with a skippable frame
	{offset: 4, magic: "1AY&SY", What: "bzip2 data", Advice: decompress, compression: &bzip2Data},
	{offset: 4, magic: "\x17\x72\x45\x38\x50\x90", What: "bzip2 data", Advice: decompress, compression: &bzip2Data}, // of an empty file
	{magic: "\xfd7zXZ", What: "xz data", Advice: decompress, compression: &xzData},
	{magic: "\x04\x22\x4d\x18", What: "LZ4 data", Advice: decompress, compression: &lz4Frames},
	{magic: "\x02\x21\x4c\x18", What: "LZ4 data", Advice: decompress, compression: &lz4Frames},
	{magic: "\xff\x06\x00\x00sNaPpY", What: "Snappy data", Advice: decompress, compression: &snappyFrames},
	{magic: javaSnappyMagic, What: "Snappy data", Advice: decompress, compression: &javaSnappy},
	{magic: "\x78\x01", What: "zlib data", Advice: decompress, Weak: true, compression: &zlibData},
	{magic: "\x78\x5e", What: "zlib data", Advice: decompress, Weak: true, compression: &zlibData},
	{magic: "\x78\x9c", What: "zlib data", Advice: decompress, Weak: true, compression: &zlibData},
	{magic: "\x78\xda", What: "zlib data", Advice: decompress, Weak: true, compression: &zlibData},
	{magic: "LZ4Block", What: "LZ4 data from lz4-java", Advice: decompress, Weak: true},
	{magic: "\x89LZO\x00", What: "LZO data", Advice: decompress},
	{magic: "LZIP\x01", What: "lzip data", Advice: decompress},
	{magic: "\x5d\x00\x00", What: "LZMA data", Advice: decompress, Weak: true},
	{magic: "\x1f\x9d", What: "data from compress (.Z)", Advice: decompress},

	{magic: "PK\x03\x04", What: "a zip archive or a spreadsheet", Advice: "unpack it, or save it as CSV", typ: Zip},
	{magic: "PK\x05\x06", What: "a zip archive", Advice: unpack, typ: Zip},
	{offset: 257, magic: "ustar\x00", What: "a tar archive", Advice: unpack, typ: Tar},
	{offset: 257, magic: "ustar  \x00", What: "a tar archive", Advice: unpack, typ: Tar},
	{magic: "7z\xbc\xaf\x27\x1c", What: "a 7z archive", Advice: unpack},
	{magic: "Rar!\x1a\x07", What: "a RAR archive", Advice: unpack},
	{magic: "!<arch>\n", What: "an ar archive", Advice: unpack},
	{magic: "070701", What: "a cpio archive", Advice: unpack, Weak: true},

	{magic: "PAR1\x15", What: "a Parquet file", Advice: "use --format parquet", typ: Parquet},
	{magic: "Obj\x01", What: "an Avro file", Advice: convertData},
	{magic: "ARROW1\x00", What: "an Arrow file", Advice: convertData},
	{magic: "ORC", What: "an ORC file", Advice: convertData, Weak: true},
	{magic: "SQLite format 3\x00", What: "a SQLite database", Advice: convertData},
	{magic: "\xd0\xcf\x11\xe0", What: "a spreadsheet or another Office document", Advice: "save it as CSV"},
	{magic: "LPKSHHRH", What: "a systemd journal", Advice: "export it with journalctl"},

	{magic: "%PDF-", What: "a PDF document", Advice: LeaveOut},
	{magic: "\x89PNG\r\n", What: "a PNG image", Advice: LeaveOut},
	{magic: "\xff\xd8\xff", What: "a JPEG image", Advice: LeaveOut},
	{magic: "GIF8", What: "a GIF image", Advice: LeaveOut, Weak: true},
	{magic: "II*\x00", What: "a TIFF image", Advice: LeaveOut},
	{magic: "MM\x00*", What: "a TIFF image", Advice: LeaveOut},
	{magic: "RIFF", What: "an image, sound or video", Advice: LeaveOut, Weak: true},
	{offset: 4, magic: "ftyp", What: "an image, sound or video", Advice: LeaveOut, Weak: true},
	{magic: "\x7fELF", What: "an executable", Advice: LeaveOut},
	{magic: "\xcf\xfa\xed\xfe", What: "an executable", Advice: LeaveOut},
	{magic: "\xca\xfe\xba\xbe", What: "an executable", Advice: LeaveOut},
	{magic: "\x00asm\x01", What: "an executable", Advice: LeaveOut},
	{magic: "MZ", What: "an executable", Advice: LeaveOut, Weak: true},
}

// FindSignature returns the signature that head has, or nil.
func FindSignature(head string) *Signature {
	var weak *Signature
	for i := range signatures {
		s := &signatures[i]
		if len(head) <= s.offset || head[s.offset] != s.magic[0] || !strings.HasPrefix(head[s.offset:], s.magic) {
			continue
		}
		if !s.Weak {
			return s
		}
		weak = s
	}
	return weak
}

// MayBecomeSignature reports whether head is the start of a signature.
func MayBecomeSignature(head string) bool {
	for i := range signatures {
		if s := &signatures[i]; s.offset == 0 && !s.Weak && strings.HasPrefix(s.magic, head) {
			return true
		}
	}
	return false
}

// Recognises reports whether a file that starts with head is compressed or has a Type.
func Recognises(head string) bool {
	typ, packed := identify("", head)
	return typ != "" || packed != nil
}

// identify goes by a file's content, and by its name only for the framings that have no
// signature. Both results are zero for text, and for what is refused.
func identify(name, head string) (Type, *compression) {
	head = head[:min(len(head), HeadSize)]
	if s := FindSignature(head); s != nil && (!s.Weak || s.compression == &zlibData && isZlib(head)) {
		return s.typ, s.compression
	}
	if head == "" || name == "" {
		return "", nil
	}
	// Hadoop starts with a size, whose first byte is 0 in practice.
	switch suffix, hadoop := strings.ToLower(Suffix(name)), head[0] == 0; {
	case suffix == ".tar" && len(head) == HeadSize && !hadoop && head[HeadSize-1] == 0: // the oldest kind has no signature
		return Tar, nil
	case suffix == ".lz4" && hadoop:
		return "", &hadoopLZ4
	case (suffix == ".snappy" || suffix == ".hsnappy") && hadoop:
		return "", &hadoopSnappy
	case suffix == ".snappy" && (!mayBeText(head) || isSnappyBlock(head)):
		return "", &rawSnappy
	case suffix == ".deflate" && hasZlibHeader(head) && isZlib(head):
		return "", &zlibData
	case suffix == ".deflate" && !mayBeText(head):
		return "", &rawDeflate
	}
	return "", nil
}

func hasZlibHeader(head string) bool {
	return len(head) > 2 && head[0]&0x0f == 8 && (int(head[0])<<8|int(head[1]))%31 == 0
}

// isZlib tells zlib from text such as "x^2", since its signature has only two bytes.
func isZlib(head string) bool {
	r, err := zlib.NewReader(strings.NewReader(head))
	if err == nil {
		_, err = io.Copy(io.Discard, r)
	}
	return err == nil || errors.Is(err, io.ErrUnexpectedEOF) && !isUTF8(head)
}

// isUTF8 allows for a last character that is cut off.
func isUTF8(head string) bool {
	return utf8.ValidString(head) || len(head) == HeadSize && len(strings.ToValidUTF8(head, "")) > HeadSize-utf8.UTFMax
}

func mayBeText(head string) bool {
	return isUTF8(head) && !strings.ContainsFunc(head, func(c rune) bool { return c < ' ' && !strings.ContainsRune("\t\r\n", c) })
}

var suffixes = []string{
	".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz", ".lz4", ".snappy", ".hsnappy", ".sz", ".deflate", ".zz", ".zip", ".tar", ".tgz",
}

// Suffix returns the extension of a name if that is a compression's or an archive's, and
// otherwise "".
func Suffix(name string) string {
	extension := name[max(0, strings.LastIndexByte(name, '.')):]
	for _, suffix := range suffixes {
		if len(suffix) == len(extension) && strings.EqualFold(suffix, extension) {
			return extension
		}
	}
	return ""
}
