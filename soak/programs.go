package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"time"
)

// versionsPerFile is how many versions an overwritten file gets before its writer takes a new name.
const versionsPerFile = 5

// writeThroughGrep writes files as `producer | grep ^ > file` does. Like most programs, grep
// writes to a file in whole blocks, so during a pause the file ends anywhere in a record.
func writeThroughGrep(w *writer) {
	for w.isRunning() {
		path := w.nextPath()
		w.begin(path)
		content := w.records(w.between(200, 1000))
		if w.isCSV() {
			content = append([]byte(csvHeader), content...)
		}
		file := w.openToAppend(path)
		grep := exec.Command("grep", "^")
		grep.Stdout = file
		w.executeWithPauses(grep, content)
		w.check(file.Close())
		w.finish(path)
	}
}

// copyNewFiles delivers files with cp.
func copyNewFiles(w *writer) {
	for w.isRunning() {
		path, content := w.beginDelivery(w.nextPath(), w.someRecords)
		w.copyTo(path, content)
		w.finish(path)
		w.sleepUpTo(time.Second)
	}
}

// copyOverFile copies versions of a CSV export over one another with cp. Only their middles
// tell them apart: they have the same long header, and rows of one width that all end alike.
func copyOverFile(w *writer) {
	header := "line," + strings.Repeat("note", 500) + "\n"
	w.overwrite(func(path string) {
		content := []byte(header)
		for range w.between(20, 30) {
			line := w.nextRecord()
			content = fmt.Appendf(content, "%s,%s\n", line, strings.Repeat("-", 500-len(line)))
		}
		w.copyTo(path, content)
	})
}

// copyTo runs cp. Half the time it adds -p, which sets the file's mode and time at the end.
func (w *writer) copyTo(path string, content []byte) {
	args := []string{w.stage(content), path}
	if w.chance(0.5) {
		args = append([]string{"-p"}, args...)
	}
	w.execute(exec.Command("cp", args...), func() {})
}

// rsyncNewFiles delivers files with rsync, which writes to a hidden name and renames it.
func rsyncNewFiles(w *writer) {
	for w.isRunning() {
		path, content := w.beginDelivery(w.nextPath(), w.someRecords)
		w.rsyncTo(path, content)
		w.finish(path)
	}
}

// rsyncInPlace writes versions of a file over one another with rsync --inplace. During a pause
// the file has the start of the new version and the end of the old one.
func rsyncInPlace(w *writer) {
	// A version has to be larger than rsync's write buffer of 256 KiB to be written in parts.
	w.overwrite(func(path string) { w.rsyncTo(path, w.records(w.between(6000, 9000)), "--inplace") })
}

// rsyncTo records a transfer in a batch file, and then feeds that to the rsync that writes,
// with pauses as from a slow network.
func (w *writer) rsyncTo(path string, content []byte, flags ...string) {
	rsync := func(args ...string) *exec.Cmd {
		return exec.Command("rsync", append(append([]string{"--archive", "--ignore-times"}, flags...), args...)...)
	}
	source := w.stage(content)
	w.execute(rsync("--only-write-batch="+source+".batch", source, path), func() {})
	batch, err := os.ReadFile(source + ".batch")
	if err != nil {
		w.check(err)
		return
	}
	w.executeWithPauses(rsync("--read-batch=-", path), batch)
}

// overwrite writes version after version to one path. It lets each be output before it writes
// the next, because no reader can promise bytes that were replaced before it could read them.
func (w *writer) overwrite(writeVersion func(path string)) {
	for w.isRunning() {
		path := w.nextPath()
		for version := 0; version < versionsPerFile && w.isRunning(); version++ {
			w.begin(path)
			writeVersion(path)
			w.awaitOutput()
			w.sleepUpTo(w.pause)
		}
		w.finish(path)
	}
}

// download fetches files with curl, from a server on loopback that pauses mid-line.
func download(w *writer) {
	for w.isRunning() {
		path, content := w.beginDelivery(w.nextPath(), func() []byte { return w.records(w.between(200, 1000)) })
		// -q and --noproxy keep the user's own settings out.
		args := []string{"-q", "--noproxy", "*", "--fail", "--silent", "--show-error", "--output", path}
		if w.chance(0.5) {
			args = append(args, "--no-buffer")
		}
		// The handler borrows the writer, which does nothing else until the server is closed.
		server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
			_, err := w.pausing(flushingResponse{response}, len(content)).Write(content)
			w.check(err)
		}))
		w.execute(exec.Command("curl", append(args, server.URL)...), func() {})
		server.Close()
		w.finish(path)
	}
}

// A flushingResponse sends each write at once.
type flushingResponse struct{ http.ResponseWriter }

func (r flushingResponse) Write(data []byte) (int, error) {
	n, err := r.ResponseWriter.Write(data)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(r.ResponseWriter).Flush()
}

// upload delivers files with sftp. With -D it runs a local script in place of ssh, so no sshd
// is needed. The script sends sftp's requests to the soak, which passes them on to OpenSSH's
// server with pauses. The server's replies go straight back.
func upload(w *writer) {
	script := w.path("staging/sftp-relay")
	w.check(os.WriteFile(script, fmt.Appendf(nil, "'%s' <&3 4>&- &\nexec cat >&4\n", sftpServer()), 0o666))
	for w.isRunning() {
		path, content := w.beginDelivery(w.nextPath(), func() []byte { return w.records(w.between(200, 1000)) })
		serverInput, toServer, err := os.Pipe()
		w.check(err)
		fromClient, clientOutput, err := os.Pipe()
		w.check(err)
		// Requests of 3,000 bytes make several writes of even a small file.
		sftp := exec.Command("sftp", "-B", "3000", "-b", "-", "-D", "sh "+script)
		sftp.Stdin = strings.NewReader(fmt.Sprintf("put %q %q\n", w.stage(content), path))
		sftp.ExtraFiles = []*os.File{serverInput, clientOutput}
		w.execute(sftp, func() {
			w.check(serverInput.Close())
			w.check(clientOutput.Close())
			_, err := io.Copy(w.pausing(toServer, len(content)), fromClient)
			w.check(err)
			w.check(toServer.Close())
			w.check(fromClient.Close())
		})
		w.finish(path)
	}
}

// sftpServer returns the path of OpenSSH's sftp-server, which is seldom on the PATH.
func sftpServer() string {
	for _, dir := range []string{"/usr/lib/openssh", "/usr/libexec/openssh", "/usr/lib/ssh", "/usr/libexec"} {
		if !isMissing(dir + "/sftp-server") {
			return dir + "/sftp-server"
		}
	}
	return "sftp-server"
}

// stage writes a file outside the input, for a program to copy from. Its time is a day ago,
// so that a copy which keeps the time looks as if it had long been quiet.
func (w *writer) stage(content []byte) string {
	path, yesterday := w.path("staging/%s", w.name), time.Now().Add(-24*time.Hour)
	w.check(os.WriteFile(path, content, 0o666))
	w.check(os.Chtimes(path, yesterday, yesterday))
	return path
}

// execute runs a program to its end, and calls meanwhile once it has started.
func (w *writer) execute(program *exec.Cmd, meanwhile func()) {
	var stderr bytes.Buffer
	program.Stderr = &stderr
	w.note("runs %s", program)
	err := program.Start()
	if err == nil {
		// A program that hangs must fail the soak, and not hold it up for ever.
		defer time.AfterFunc(timeout+2*w.pause, func() { _ = program.Process.Kill() }).Stop()
		meanwhile()
		err = program.Wait()
	}
	if err != nil {
		w.check(fmt.Errorf("%s: %w\n%s", program, err, &stderr))
	}
}

// executeWithPauses runs a program, and writes its standard input with pauses.
func (w *writer) executeWithPauses(program *exec.Cmd, input []byte) {
	stdin, err := program.StdinPipe()
	if err != nil {
		w.check(err)
		return
	}
	w.execute(program, func() {
		_, err := w.pausing(stdin, len(input)).Write(input)
		w.check(err)
		w.check(stdin.Close())
	})
}
