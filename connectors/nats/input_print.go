package nats

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"strconv"
	"unicode"
	"unicode/utf8"

	"go.uber.org/zap"
	"golang.org/x/term"

	"github.com/streamer/streamer/internal/nats/natsclient"
)

// Print writes an input's messages to w, one a line, until the input or ctx ends
// or, if count is positive, it has written that many. log may be nil.
//
// A packed message is written as its records. In any other a line break becomes
// \n or \r, and on a terminal other control characters are escaped likewise.
func Print(ctx context.Context, w io.Writer, input Input, count int, log *zap.Logger) error {
	address, err := input.parse()
	if err != nil {
		return err
	}
	file, _ := w.(*os.File)
	terminal := file != nil && term.IsTerminal(int(file.Fd()))
	out := bufio.NewWriter(w)
	r := &reader{Input: input, dialer: natsclient.Dialer{Connection: natsclient.Connection(input.Connection), Address: address, Log: log, Wait: input.Watch}}
	r.onPause = func(bool) error { return out.Flush() }
	r.onMessage = func(message *natsclient.Message, _ uint64) error {
		packed := message.Header.Get(HeaderRecords) != ""
		line := appendLine(out.AvailableBuffer(), bytes.TrimSuffix(message.Data, []byte("\n")), func(r rune) bool {
			return r == '\n' && !packed || r == '\r' || terminal && unicode.IsControl(r) && r != '\t' && r != '\n'
		})
		if _, err := out.Write(line); err != nil {
			return err
		}
		count--
		if count == 0 {
			return errStopReading
		}
		return nil
	}
	if err := r.run(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	return out.Flush()
}

// appendLine appends text and a line end, with Go escapes for the characters that escape picks.
func appendLine(line, text []byte, escape func(rune) bool) []byte {
	for {
		i := bytes.IndexFunc(text, escape)
		if i < 0 {
			return append(append(line, text...), '\n')
		}
		r, size := utf8.DecodeRune(text[i:])
		quoted := strconv.QuoteRune(r)
		line, text = append(append(line, text[:i]...), quoted[1:len(quoted)-1]...), text[i+size:]
	}
}
