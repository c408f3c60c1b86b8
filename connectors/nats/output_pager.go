package nats

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// A pager turns one worker's encoded records into messages, and those into pages.
type pager struct {
	subject    natsclient.Template
	pack       int
	maxMessage *atomic.Int64

	buffer []byte // the batch's pages
	start  int    // where the current page starts in buffer
	page   page
	// The subject and the file of the page's previous message.
	lastSubject, lastFile []byte

	source      *flow.File // of the current message
	path        []byte     // source's path, escaped for a header
	nextSubject []byte     // of the record being added
	current     message    // not yet in the page, since more records may be packed into it
	packedData  []byte     // the memory of current.data, if it is packed
}

func (p *pager) step(_ context.Context, in *flow.Batch[flow.Chunk], out *flow.Batch[page]) error {
	p.buffer, p.start = p.buffer[:0], 0
	maxSize := int(p.maxMessage.Load()) - headerRoom
	for i := range in.Items {
		chunk := &in.Items[i]
		if chunk.Records == 0 {
			continue
		}
		p.nextSubject = p.subject.AppendSubject(p.nextSubject[:0], chunk.Keys)
		redo := chunk.Origin.File != nil && chunk.Origin.File.Redone
		if p.current.packed > 0 && (p.current.packed >= uint64(p.pack) || redo != p.current.redone ||
			!bytes.Equal(p.nextSubject, p.current.subject) || len(p.current.file)+len(p.current.data)+len(chunk.Data) >= maxSize) {
			p.endMessage(out)
		}
		if p.current.packed == 0 {
			p.beginMessage(chunk.Origin, redo)
			if err := p.checkSize(chunk, maxSize); err != nil {
				out.Rejects = append(out.Rejects, flow.Reject{Origin: chunk.Origin, Cause: err, Record: bytes.Clone(chunk.Data)})
				continue
			}
		}
		if p.pack > 1 {
			p.packedData = append(append(p.packedData, chunk.Data...), '\n')
			p.current.data = p.packedData
			p.current.packed++
		} else {
			p.current.data = chunk.Data
			p.endMessage(out)
		}
	}
	if p.current.packed > 0 {
		p.endMessage(out)
	}
	p.endPage(out)
	return nil
}

func (p *pager) beginMessage(origin flow.Origin, redo bool) {
	if origin.File != p.source {
		p.source, p.path = origin.File, p.path[:0]
		if p.source != nil {
			special := ""
			if path := p.source.Path; strings.TrimSpace(path) != path {
				special = " " // NATS would trim the spaces around a header's value
			}
			p.path = natsclient.AppendEscaped(p.path, p.source.Path, special)
		}
	}
	p.current = message{
		subject: append(p.current.subject[:0], p.nextSubject...), file: p.path,
		line: uint64(origin.Line), offset: uint64(origin.Offset), redone: redo,
	}
	p.packedData = p.packedData[:0]
}

// checkSize returns the cause for rejecting a record that does not fit in a message.
func (p *pager) checkSize(chunk *flow.Chunk, maxSize int) error {
	if len(p.nextSubject) > maxSubject {
		return fmt.Errorf("the record's subject has %d bytes, and NATS takes %d: fill it from a shorter field", len(p.nextSubject), maxSubject)
	}
	if room := maxSize - len(p.path) - 1; len(chunk.Data) > room {
		return option.Errorf("the record has %d bytes, and a NATS message has room for %d: raise the server's max_payload or the stream's limit, or --select less",
			len(chunk.Data), max(room, 0))
	}
	return nil
}

// endMessage appends the current message to the page, and ends the page if it is full.
func (p *pager) endMessage(out *flow.Batch[page]) {
	m, flags := &p.current, len(p.buffer)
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
