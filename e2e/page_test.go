package e2e

import (
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

// fetch returns an empty body while the server is not there. host, unless empty, is the Host header.
func fetch(t *testing.T, url, host string) (body string, header http.Header) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	expect.NoError(t, err)
	request.Host = host
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", nil
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body)
	return string(content), response.Header
}

// serves waits for a text at a URL, and returns all that is there.
func (p *process) serves(url, text string) (body string) {
	p.t.Helper()
	p.await(text+" at "+url, func() bool {
		body, _ = fetch(p.t, url, "")
		return strings.Contains(body, text)
	})
	return body
}

// render returns a page's document after Chromium has run its script, which must log nothing.
func render(t *testing.T, chromium, url string, flags ...string) string {
	t.Helper()
	profile := t.TempDir()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + profile, "--enable-logging=stderr", "--virtual-time-budget=2500", "--dump-dom", url,
	}
	args = append(args, flags...)
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()
	var log strings.Builder
	browser := exec.CommandContext(ctx, chromium, args...)
	browser.Env, browser.Stderr = environment(profile), &log
	document, err := browser.Output()
	if err != nil || strings.Contains(log.String(), ":CONSOLE") {
		t.Fatalf("Chromium: %v\n%s", err, &log)
	}
	return string(document)
}

func textOf(document string) string {
	return html.UnescapeString(regexp.MustCompile(`(<[^>]*>|\s)+`).ReplaceAllString(document, " "))
}

func TestStatusPageInChromium(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("a file's name cannot hold markup here")
	}
	chromium := installed(t, "chromium")
	const name, value = `<img src=x onerror=alert(1)><script>alert(2)&amp;.csv`, "<marquee>dear"
	w, address, server := newWorkdir(t), natstest.FreeAddress(t), natstest.Start(t)
	w.write("inbox/"+name, "id,price\n1,250\n2,5\n3,"+value+"\n")
	daemon := w.start("run", "inbox/", "--where", "price > 100", "-o", server.URL+"/orders", "--http", address)
	url := "http://" + address + "/"
	daemon.serves(url+"status.json", `"status":"done"`)

	server.Kill()
	w.write("inbox/more.csv", "id,price\n4,300\n")
	daemon.serves(url+"status.json", `100","records":2`)
	daemon.serves(url+"status.json", `"condition":"blocked"`)
	document := render(t, chromium, url)
	text := textOf(document)
	for _, want := range []string{
		"Blocked: cannot reach " + server.URL + "/orders", "Records read 4 ", "price > 100 2 records",
		"inbox/" + name + " done 3 records · 1 rejected", value, "inbox/" + name + ":4",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("the page lacks %q:\n%s", want, text)
		}
	}
	if strings.Count(document, "<img") != 1 || strings.Count(document, "<script") != 1 || strings.Contains(document, "<marquee") {
		t.Errorf("text has become markup:\n%s", document)
	}
	if !regexp.MustCompile(`class="line" d="M[-\d.,Le]+"`).MatchString(document) {
		t.Errorf("there is no chart:\n%s", document)
	}
}

func TestStatusPageIsSmallAndDiscreet(t *testing.T) {
	t.Parallel()
	const files = 200
	w, address, server := newWorkdir(t), natstest.FreeAddress(t), natstest.Start(t)
	for i := range files {
		w.write(fmt.Sprintf("inbox/%03d.csv", i), fmt.Sprintf("id,price\n1,2\n2,bad%d\n", i))
	}
	output := strings.Replace(server.URL, "//", "//user:secret-password@", 1) + "/orders"
	daemon := w.start("run", "inbox/", "--where", `len("secret-salt" + id) > 2 * price`, "-o", output, "--http", address)
	url := "http://" + address + "/"
	status := daemon.serves(url+"status.json", `"recent":[{"path":"inbox/199.csv"`)
	if strings.Count(status, `"path"`) != 8 || strings.Count(status, `"text"`) != 1 || !strings.Contains(status, "bad199") {
		t.Errorf("want the last 8 files and one cause in %s", status)
	}
	if strings.Contains(status, "secret-") {
		t.Errorf("there is a secret in %s", status)
	}
	if _, header := fetch(t, url, "localhost"); !strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'none';") {
		t.Errorf("the page's header is %v", header)
	}
	if body, _ := fetch(t, url+"status.json", "other.example"); !strings.Contains(body, "answers only to localhost") {
		t.Errorf("another site's name is answered with %s", body)
	}
	daemon.stop()
}

// measure is added to the page's script. It notes the width of the page and of its narrowest
// step, and how many elements have more than they can show.
const measure = `
setInterval(() => {
  const cutOff = [...document.querySelectorAll("body *")].filter((e) => e.clientWidth > 0 && e.scrollWidth > e.clientWidth + 1 || e.matches("code") && e.scrollHeight > e.clientHeight + 1);
  const narrowest = Math.min(...[...document.querySelectorAll(".node code")].map((e) => e.clientWidth));
  document.body.dataset.measured = [document.documentElement.scrollWidth, narrowest, cutOff.length].join(" ");
}, 100);
document.documentElement.style.width = "390px";`

func TestStatusPageOfAJoinOnAPhone(t *testing.T) {
	t.Parallel()
	chromium, w, address := installed(t, "chromium"), newWorkdir(t), natstest.FreeAddress(t)
	long := strings.Repeat("a_long_name_", 8)
	w.write("north/"+long+".csv", "id,price,ts\n1,2,1700000000\n")
	w.write("south/b.csv", "ID,price,ts\n2,x,1700000000\n")
	w.write("paid/c.csv", "order\n1\n")
	w.write("orders.yaml", `
inputs:
  north: {paths: [north/]}
  south: {paths: [south/], steps: [{select: "id = ID, price, ts"}]}
  payments: {paths: [paid/]}
steps:
  - require: price > 0
  - {join: payments, as: p, on: order = id}
  - set: `+long+` = price * 2
  - drop: p
  - distinct: id
  - {agg: n = count(), group-by: id, window: 1m, time: ts}
  - where: n > 0
  - set: twice = 2 * n
  - select: id, twice
  - limit: 5000
outputs: [{to: `+long+`/}, {to: second/}, {to: third/}]
`)
	daemon := w.start("run", "-c", "orders.yaml", "--http", address)
	daemon.serves("http://"+address+"/status.json", `"in":3,"rejected":1,`)
	daemon.logs(`"caught up","files":3,"records":3`)
	measuring := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, header := fetch(t, "http://"+address+r.RequestURI, "")
		if r.URL.Path == "/page.js" {
			body += measure
		}
		out.Header().Set("Content-Type", header.Get("Content-Type"))
		_, _ = io.WriteString(out, body)
	}))
	defer measuring.Close()

	document := render(t, chromium, measuring.URL, "--window-size=390,800")
	var width, narrowest, cutOff int
	_, measured, _ := strings.Cut(document, `data-measured="`)
	_, err := fmt.Sscanf(measured, "%d %d %d", &width, &narrowest, &cutOff)
	// Chromium's window may be no narrower than 500, but the script makes the page so.
	if err != nil || width > 500 || narrowest < 250 || cutOff > 0 {
		t.Errorf("the page is %d wide, a step %d, and %d elements are cut off (%v)", width, narrowest, cutOff, err)
	}
	inOrder := regexp.MustCompile(`input north .* input south .* select .* require .* input payments .* join .* ` +
		`n = count\(\) --group-by id --window 1m --time ts .* limit \S+ 5000 .* output .* second/ .* third/ .* rejects `)
	if text := textOf(document); !inOrder.MatchString(text) || strings.Count(document, `class="branch"`) != 3 {
		t.Errorf("want three branches, and every stage with its settings:\n%s", text)
	}
}
