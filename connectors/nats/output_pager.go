package nats

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
)

// A pager turns one worker's chunks into pages.
type pager struct {
	subject template
	pack    int
	maxSize *atomic.Int64

	buffer []byte // the batch's pages
	start  int    // of the current one
	page   page
	// The subject and the file of the page's previous message.
	lastSubject, lastFile []byte

	source  *flow.File
	file    []byte // its path, escaped
	next    []byte // the subject of the chunk in hand
	open    message
	packing []byte
}

func (p *pager) step(_ context.Context, in *flow.Batch[flow.Chunk], out *flow.Batch[page]) error {
	p.buffer, p.start = p.buffer[:0], 0
	maxSize := int(p.maxSize.Load()) - headerRoom
	for i := range in.Items {
		chunk := &in.Items[i]
		if chunk.Records == 0 {
			continue
		}
		p.next = p.subject.appendSubject(p.next[:0], chunk.Keys)
		redo := chunk.Origin.File != nil && chunk.Origin.File.Redone
		if p.open.packed > 0 && (p.open.packed >= uint64(p.pack) || redo != p.open.redone ||
			!bytes.Equal(p.next, p.open.subject) || len(p.open.file)+len(p.open.data)+len(chunk.Data) >= maxSize) {
			p.add(out)
		}
		if p.open.packed == 0 {
			p.begin(chunk.Origin, redo)
			if err := p.check(chunk, maxSize); err != nil {
				out.Rejects = append(out.Rejects, flow.Reject{Origin: chunk.Origin, Cause: err, Record: bytes.Clone(chunk.Data)})
				continue
			}
		}
		if p.pack > 1 {
			p.packing = append(append(p.packing, chunk.Data...), '\n')
			p.open.data = p.packing
			p.open.packed++
		} else {
			p.open.data = chunk.Data
			p.add(out)
		}
	}
	if p.open.packed > 0 {
		p.add(out)
	}
	p.endPage(out)
	return nil
}

func (p *pager) begin(origin flow.Origin, redo bool) {
	if origin.File != p.source {
		if p.source, p.file = origin.File, p.file[:0]; p.source != nil {
			special := ""
			if path := p.source.Path; strings.TrimSpace(path) != path {
				special = " " // headers lose their outer spaces
			}
			p.file = appendEscaped(p.file, p.source.Path, special)
		}
	}
	p.open = message{
		subject: append(p.open.subject[:0], p.next...), file: p.file,
		line: uint64(origin.Line), offset: uint64(origin.Offset), redone: redo,
	}
	p.packing = p.packing[:0]
}

func (p *pager) check(chunk *flow.Chunk, maxSize int) error {
	if len(p.next) > maxSubject {
		return fmt.Errorf("the record's subject has %d bytes, and NATS takes %d: fill it from a shorter field", len(p.next), maxSubject)
	}
	if room := maxSize - len(p.file) - 1; len(chunk.Data) > room {
		return fmt.Errorf("the record has %d bytes, and a NATS message has room for %d: raise the server's max_payload or the stream's limit, or --select less",
			len(chunk.Data), max(room, 0))
	}
	return nil
}

// add moves the open message to the page.
func (p *pager) add(out *flow.Batch[page]) {
	m, flags := &p.open, len(p.buffer)
	p.buffer = append(p.buffer, 0)
	if !bytes.Equal(m.subject, p.lastSubject) {
		p.buffer[flags] |= newSubject
		p.buffer, p.lastSubject = varint.AppendSized(p.buffer, m.subject), append(p.lastSubject[:0], m.subject...)
	}
	if !bytes.Equal(m.file, p.lastFile) {
		p.buffer[flags] |= newFile
		p.buffer, p.lastFile = varint.AppendSized(p.buffer, m.file), append(p.lastFile[:0], m.file...)
	}
	if m.redone {
		p.buffer[flags] |= redone
	}
	for _, number := range [...]uint64{m.line, m.offset, m.packed} {
		p.buffer = binary.AppendUvarint(p.buffer, number)
	}
	p.buffer = varint.AppendSized(p.buffer, m.data)
	p.page.messages++
	p.page.records += int64(max(m.packed, 1))
	p.page.bytes += int64(len(m.data))
	m.packed = 0
	if len(p.buffer)-p.start >= pageSize {
		p.endPage(out)
	}
}

func (p *pager) endPage(out *flow.Batch[page]) {
	if p.page.messages > 0 {
		p.page.data = p.buffer[p.start:]
		out.Items = append(out.Items, p.page)
	}
	p.page, p.start, p.lastSubject, p.lastFile = page{}, len(p.buffer), p.lastSubject[:0], p.lastFile[:0]
}
