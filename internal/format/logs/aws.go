package logs

import (
	"errors"
	"strings"

	"github.com/streamer/streamer/internal/query/record"
)

// AWS adds fields at the end of both logs from time to time. So a line may have fewer than
// are named here, and what follows them is ignored.

var (
	albFields = []string{
		"type", "time", "elb", "client_ip", "client_port", "target_ip", "target_port",
		"request_processing_time", "target_processing_time", "response_processing_time", "elb_status_code", "target_status_code",
		"received_bytes", "sent_bytes", "request_verb", "request_url", "request_proto", "user_agent", "ssl_cipher", "ssl_protocol",
		"target_group_arn", "trace_id", "domain_name", "chosen_cert_arn", "matched_rule_priority", "request_creation_time",
		"actions_executed", "redirect_url", "error_reason", "target_port_list", "target_status_code_list",
		"classification", "classification_reason", "conn_trace_id",
	}
	s3Fields = []string{
		"bucket_owner", "bucket", "time", "remote_ip", "requester", "request_id", "operation", "key", "request_uri",
		"http_status", "error_code", "bytes_sent", "object_size", "total_time", "turn_around_time", "referer", "user_agent",
		"version_id", "host_id", "signature_version", "cipher_suite", "authentication_type", "host_header", "tls_version",
		"access_point_arn", "acl_required",
	}

	errNotALB      = errors.New(`the line is not from an Application Load Balancer's access log: type time elb client:port target:port … "request" "user agent" …`)
	errNotS3Access = errors.New(`the line is not from an S3 access log: owner bucket [time] ip requester id operation key "request" status …`)
)

// words reads the fields of a line, which spaces separate.
type words struct {
	rest string
	// unclosed says that the line has ended inside quotes.
	unclosed bool
}

// next returns a word, or what is in quotes. Clients' own quotes are not always escaped, so a
// quote ends its field only if a space follows it.
func (w *words) next() string { return w.nextBefore(func(string) bool { return true }) }

// nextBefore is next for a field that may hold a quote and a space. It ends at the first
// such pair for which follows is true of the rest of the line.
func (w *words) nextBefore(follows func(rest string) bool) (word string) {
	if !strings.HasPrefix(w.rest, `"`) {
		word, w.rest, _ = strings.Cut(w.rest, " ")
		return word
	}
	text := w.rest[1:]
	for at := 0; ; at++ {
		length := strings.IndexByte(text[at:], '"')
		if length < 0 {
			w.rest, w.unclosed = "", true
			return text
		}
		at += length
		if rest, spaced := strings.CutPrefix(text[at+1:], " "); rest == "" || spaced && follows(rest) {
			w.rest = rest
			return text[:at]
		}
	}
}

// fill appends the line's next words, and then nulls, until there are count cells.
func (w *words) fill(cells []record.Value, count int) []record.Value {
	for len(cells) < count {
		cells = append(cells, cell(w.next()))
	}
	return cells
}

func parseALB(cells []record.Value, _ *record.Arena, line string, _ Clock) ([]record.Value, error) {
	w, first := words{rest: line}, len(cells)
	cells = w.fill(cells, first+3)
	for range 2 {
		address := w.next()
		colon := strings.LastIndexByte(address, ':')
		if colon < 0 {
			cells = append(cells, cell(address), record.Value{})
		} else {
			cells = append(cells, cell(strings.Trim(address[:colon], "[]")), cell(address[colon+1:]))
		}
	}
	cells = w.fill(cells, first+14)
	if !startsWithDate(cells[first+1].Text()) || !strings.HasPrefix(w.rest, `"`) {
		return cells[:first], errNotALB
	}
	// A request that could not be parsed is written as "- http://host:80- -", with or without a last space.
	request := strings.TrimSuffix(strings.TrimSpace(w.nextBefore(startsQuoted)), " -")
	verb, url, protocol := CutRequest(request)
	cells = append(cells, cell(verb), cell(url), cell(protocol), cell(w.nextBefore(startsWithCipher)))
	if cells = w.fill(cells, first+len(albFields)); w.unclosed {
		return cells[:first], errNotALB
	}
	return cells, nil
}

func startsQuoted(rest string) bool { return rest[0] == '"' }

// startsWithCipher reports whether rest starts with a TLS cipher and version, or dashes for them.
func startsWithCipher(rest string) bool {
	cipher, rest, _ := strings.Cut(rest, " ")
	return cipher == "-" || cipher == `"-"` || strings.HasPrefix(rest, "TLS") || strings.HasPrefix(cipher, "TLS") || strings.Contains(cipher, "-SHA")
}

func parseS3Access(cells []record.Value, _ *record.Arena, line string, _ Clock) ([]record.Value, error) {
	w, first := words{rest: line}, len(cells)
	cells = w.fill(cells, first+2)
	moment, rest, closed := strings.Cut(w.rest, "] ")
	if !closed || !strings.HasPrefix(moment, "[") {
		return cells[:first], errNotS3Access
	}
	w.rest = rest
	cells = w.fill(append(cells, cell(moment[1:])), first+8)
	cells = append(cells, cell(w.nextBefore(startsWithStatus)))
	if !startsWithStatus(w.rest) {
		return cells[:first], errNotS3Access
	}
	cells = w.fill(cells, first+15)
	cells = append(cells, cell(w.nextBefore(func(rest string) bool { return rest[0] == '"' || strings.HasPrefix(rest, "- ") })))
	// No later field has quotes, unless a new one does.
	cells = append(cells, cell(w.nextBefore(func(rest string) bool { return !hasQuoteWithin(rest, len(s3Fields)-17) })))
	if cells = w.fill(cells, first+len(s3Fields)); w.unclosed {
		return cells[:first], errNotS3Access
	}
	return cells, nil
}

func startsWithStatus(rest string) bool {
	return strings.HasPrefix(rest, "- ") || len(rest) > 3 && isDigits(rest[:3]) && rest[3] == ' '
}

// hasQuoteWithin reports whether one of the first words of text ends a quoted field that
// began before text.
func hasQuoteWithin(text string, count int) bool {
	for ; count > 0 && text != ""; count-- {
		var word string
		word, text, _ = strings.Cut(text, " ")
		if strings.HasSuffix(word, `"`) && (len(word) == 1 || word[0] != '"' || strings.Count(word, `"`)%2 == 1) {
			return true
		}
	}
	return false
}
