package logs

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/query/record"
)

const (
	albStart = `https 2024-05-07T10:00:03.123456Z app/lb/01 192.0.2.1:5000 `
	s3Start  = `owner bucket [06/Feb/2019:00:00:38 +0000] 192.0.2.3 - 3E57 REST.GET.OBJECT a/b.txt `
)

// Each case is a format, a line, and some of its fields, of which "a=" is null. "bad" is for a line that is refused.
var cases = [][3]string{
	{"cri", "2024-05-07T10:00:00.000000001Z stdout F a b ", "time=2024-05-07T10:00:00.000000001Z|stream=stdout|line=a b |_partial=false"},
	{"cri", "2024-05-07T10:00:00+02:00 stderr P:x half", "line=half|_partial=true"},
	{"cri", "2024-05-07T10:00:00Z stdout F", "line=|_partial=false"},
	{"cri", "2024-05-07T10:00:00Z INFO F up", "bad"},
	{"docker", `{"log":"a \"b\"\r\n","stream":"stderr","attrs":{},"time":"2024-05-07T10:00:00Z"}`, `stream=stderr|line=a "b"|_partial=false`},
	{"docker", `{"log":"half"}`, "line=half|_partial=true|time="},
	{"docker", `{"log":1}`, "bad"},
	{"syslog", "Dec 31 23:59:58 web1 cron[12]: tick: 1", "time=2024-12-31T23:59:58Z|host=web1|app=cron|pid=12|message=tick: 1|severity="},
	{"syslog", "<34>Jan  1 00:00:03 su: failed", "time=2025-01-01T00:00:03Z|host=|app=su|facility=auth|severity=crit|message=failed"},
	{"syslog", "Jan 01 00:00:03.250 h last message repeated 2 times", "time=2025-01-01T00:00:03.25Z|app=|message=last message repeated 2 times"},
	{"syslog", "May  7 2019 10:00:00 fw %ASA-6-302013: Built", "time=2019-05-07T10:00:00Z|host=fw|app=%ASA-6-302013"},
	{"syslog", "2024-05-07T10:00:00Z web1 kernel: [ 0.1] up", "host=web1|app=kernel|pid=|message=[ 0.1] up"},
	{"syslog", "<165>1 2003-10-11T22:14:15.003Z h app 8 ID47 - \ufeffhi", "facility=local4|severity=notice|pid=8|msgid=ID47|data=|message=hi"},
	{"syslog", `52 <14>1 - - - - - [a@1 x="\"\]" x="2" y=""][b]`, `time=|data={"a@1":{"x":["\"]","2"],"y":""},"b":{}}|message=`},
	{"syslog", `<14>1 - - - - - [a x="1`, "bad"},
	{"syslog", "Feb 30 10:00:00 h a: b", "bad"},
	{"alb", albStart + `10.0.0.1:80 0.001 0.020 0.000 200 201 100 2000 "GET https://e.com:443/a?x=1,2 HTTP/1.1" "A "b" c" ECDHE-RSA TLSv1.2 arn "Root=1"`,
		`client_ip=192.0.2.1|target_port=80|elb_status_code=200|sent_bytes=2000|request_url=https://e.com:443/a?x=1,2|user_agent=A "b" c|trace_id=Root=1|domain_name=`},
	{"alb", albStart + `- -1 -1 -1 400 - 0 272 "- http://e.com:80- -" "-" - - - "-" "-" "-" - 2024-05-07T10:00:03Z "-" "-" "-" "a:1 b:2" "-" "-" "-" TID_1 "new" "x y"`,
		"target_ip=|request_verb=|request_url=http://e.com:80-|request_proto=|target_port_list=a:1 b:2|conn_trace_id=TID_1"},
	{"alb", albStart + `- -1 -1 -1 400 - 0 272 "GET http://e`, "bad"},
	{"s3-access", s3Start + `"GET /a/b.txt HTTP/1.1" 200 - 113 113 7 6 "-" "x "y" z" - host= SigV4 ECDHE AuthHeader b.s3 TLSv1.2 - Yes new "newer"`,
		`time=06/Feb/2019:00:00:38 +0000|requester=|key=a/b.txt|http_status=200|bytes_sent=113|referer=|user_agent=x "y" z|tls_version=TLSv1.2|acl_required=Yes`},
	{"s3-access", s3Start + `- 204 - - 5 - - - - -`, "request_uri=|http_status=204|object_size=5|user_agent=|host_id="},
	{"s3-access", s3Start, "bad"},
}

func TestLines(t *testing.T) {
	clock := Clock{Modified: time.Date(2025, time.January, 1, 0, 5, 0, 0, time.UTC)}
	for _, c := range cases {
		format, _ := Named(c[0])
		cells, err := format.Parse(nil, new(record.Arena), c[1], clock)
		if err != nil || c[2] == "bad" {
			if err == nil || c[2] != "bad" {
				t.Errorf("%s: got %v, %v", c[1], cells, err)
			}
			continue
		}
		got := map[string]string{}
		for i, name := range format.Fields {
			got[name] = cells[i].String()
		}
		for field := range strings.SplitSeq(c[2], "|") {
			name, want, _ := strings.Cut(field, "=")
			if value, known := got[name]; value != want || !known {
				t.Errorf("%s: %s is %q, want %q", c[1], name, value, want)
			}
		}
	}
}

// FuzzLines gives each line to every parser, and each of its cells to the parser of amounts.
func FuzzLines(f *testing.F) {
	for _, c := range cases {
		f.Add(c[1])
	}
	f.Add("($1,400.00)")
	f.Fuzz(func(t *testing.T, line string) {
		if number, ok := (record.Locale{}).TryNumber(record.NewCell(line, 0)); ok && number.IsNumber() && !json.Valid(number.AppendJSON(nil)) {
			t.Errorf("the number %s is not valid", number)
		}
		for _, name := range []string{"cri", "docker", "syslog", "alb", "s3-access"} {
			format, _ := Named(name)
			cells, err := format.Parse(make([]record.Value, 1), new(record.Arena), line, Clock{})
			if err == nil && len(cells) != 1+len(format.Fields) || err != nil && len(cells) != 1 {
				t.Errorf("%s gives %d cells and %v", name, len(cells), err)
			}
			for _, cell := range cells {
				if cell.Kind() == record.JSON && !json.Valid([]byte(cell.Text())) {
					t.Errorf("%s gives the JSON %s", name, cell.Text())
				}
			}
		}
	})
}
