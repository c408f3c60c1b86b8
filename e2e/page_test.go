package e2e

import (
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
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
func render(t *testing.T, chromium, url string) string {
	t.Helper()
	profile := t.TempDir()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + profile, "--enable-logging=stderr", "--virtual-time-budget=2500", "--dump-dom", url,
	}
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
	text := html.UnescapeString(regexp.MustCompile(`(<[^>]*>|\s)+`).ReplaceAllString(document, " "))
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
