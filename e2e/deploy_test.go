package e2e

import (
	"encoding/json"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

// installed returns a program's path, or skips the test.
func installed(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("%s is not on PATH", program)
	}
	return path
}

func TestComposeFilePinsImagesAndKeepsToLoopback(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.write("docker-compose.yml", repoFile(t, "docker-compose.yml"))
	compose := w.startProgram(installed(t, "docker-compose"), "config", "--format", "json")
	compose.exits(0)
	var config struct {
		Services map[string]struct {
			Image string
			Ports []struct {
				HostIP    string `json:"host_ip"`
				Published string
			}
		}
	}
	expect.NoError(t, json.Unmarshal([]byte(compose.stdout.String()), &config))
	if len(config.Services["streamer"].Ports) == 0 {
		t.Fatalf("there is no worker with a port in %s", &compose.stdout)
	}
	for name, service := range config.Services {
		if name != "streamer" && !regexp.MustCompile(`:\d+\.\d+`).MatchString(service.Image) {
			t.Errorf("the image %q of %s is not pinned", service.Image, name)
		}
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" || name == "streamer" && port.Published != "" {
				t.Errorf("%s has the port %v: want loopback, and no fixed number for a worker", name, port)
			}
		}
	}
}

func TestComposePipelineOnNativeServers(t *testing.T) {
	t.Parallel()
	installed(t, "curl")
	var file struct {
		Services struct{ Streamer struct{ Command []string } }
	}
	expect.NoError(t, yaml.Unmarshal([]byte(repoFile(t, "docker-compose.yml")), &file))
	storage, broker := s3test.SeaweedFS(t), natstest.Start(t)
	r := &reader{workdir: s3Workdir(t, storage), nats: broker}
	r.copyIn("deploy")
	seed := func(samples ...string) {
		for _, sample := range samples {
			r.write("samples/"+strings.TrimPrefix(sample, "inbox/"), repoFile(t, "testdata/"+sample))
		}
		r.startProgram(installed(t, "sh"), "deploy/seed.sh", "samples").exits(0)
	}

	seed("inbox/orders-1.csv", "inbox/orders-2.csv")
	var pages []string
	for range 2 {
		args := slices.Clone(file.Services.Streamer.Command)
		for i := range args {
			args[i] = r.redirect(args[i])
			if address, ok := strings.CutPrefix(args[i], "--http="); ok {
				pages = append(pages, "http://"+address+"/status.json")
			}
		}
		r.enter(args)
	}
	natstest.Await(t, broker.URL, "orders.complete", 6)
	seed("more-orders.csv")
	want := r.run("replay", "samples", "--where", `status == "COMPLETE"`, "--select", "id, customer, item, total = price * qty",
		"--sort", "id", "--output-format", "jsonl").stdout.lines()
	natstest.Await(t, broker.URL, "orders.complete", len(want))
	r.daemons[0].await("the new file on a worker's page", func() bool {
		return slices.ContainsFunc(pages, func(url string) bool {
			status, _ := fetch(t, url, "")
			return strings.Contains(status, "s3://shop/inbox/more-orders.csv")
		})
	})
	r.stopDaemons()
	equalLines(t, "the messages", slices.Sorted(slices.Values(natstest.Bodies(t, broker.URL, "orders.complete"))), want)
	// A total that is read back from CSV is text.
	objects := r.run("replay", "s3://shop/complete/", "--types", "total:number", "--sort", "id", "--output-format", "jsonl")
	equalLines(t, "the objects", objects.stdout.lines(), want)
}

func TestSystemdUnit(t *testing.T) {
	t.Parallel()
	r, unit := newReader(t), repoFile(t, "deploy/streamer@.service")
	command := regexp.MustCompile(`(?m)^ExecStart=(\S+) (.*)`).FindStringSubmatch(unit)
	r.write("etc/streamer/orders.yaml", "input: {paths: [../../inbox/]}\n")
	r.enter(strings.Fields(strings.NewReplacer(" /", " ./", "%i", "orders").Replace(command[2])))
	r.stopDaemons()
	r.run("status", "--state", "var/lib/streamer/orders")

	r.write("streamer@orders.service", strings.Replace(unit, command[1], binary, 1))
	verify := r.startProgram(installed(t, "systemd-analyze"), "verify", r.path("streamer@orders.service"))
	verify.exits(0)
	if strings.Contains(verify.stderr.String(), "streamer@") {
		t.Error(&verify.stderr)
	}
}

func TestAlertsNameMetricsThatExist(t *testing.T) {
	t.Parallel()
	var file struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	expect.NoError(t, yaml.Unmarshal([]byte(repoFile(t, "deploy/alerts.yaml")), &file))
	w, address := newWorkdir(t), natstest.FreeAddress(t)
	metrics := w.start("run", "inbox/", "-o", "out/", "--http", address).serves("http://"+address+"/metrics", "streamer_state_stored_bytes")
	for _, rule := range file.Groups[0].Rules {
		names := regexp.MustCompile(`streamer_\w+`).FindAllString(rule.Expr, -1)
		if names == nil && !strings.HasPrefix(rule.Expr, "up{") {
			t.Errorf("%s names no metric", rule.Alert)
		}
		for _, name := range names {
			if !strings.Contains(metrics, "\n"+name+"{") {
				t.Errorf("%s names %s, which is not served", rule.Alert, name)
			}
		}
	}
}

func TestAlertRulesWithPromtool(t *testing.T) {
	t.Parallel()
	promtool, r, address := installed(t, "promtool"), newWorkdir(t), natstest.FreeAddress(t)
	for _, name := range []string{"alerts.yaml", "alerts_test.yaml"} {
		r.write(name, repoFile(t, "deploy/"+name))
	}
	r.startProgram(promtool, "check", "rules", "--lint-fatal", "alerts.yaml").exits(0)
	r.startProgram(promtool, "test", "rules", "alerts_test.yaml").exits(0)

	lint := exec.CommandContext(t.Context(), promtool, "check", "metrics")
	lint.Stdin = strings.NewReader(r.start("run", "inbox/", "-o", "out/", "--http", address).serves("http://"+address+"/metrics", "streamer_stage_"))
	if complaints, err := lint.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, complaints)
	}
}
