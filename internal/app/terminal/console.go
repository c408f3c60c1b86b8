package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"
)

// A Console writes to standard error, above the progress bar if there is one.
type Console struct {
	file            *os.File
	terminal, color bool

	mu  sync.Mutex
	out io.Writer
}

// NewConsole returns the console on a file.
func NewConsole(file *os.File) *Console {
	terminal := term.IsTerminal(int(file.Fd()))
	color := terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return &Console{file: file, out: file, terminal: terminal, color: color}
}

// IsTerminal reports whether a person is likely to be reading.
func (c *Console) IsTerminal() bool { return c.terminal }

func (c *Console) Write(text []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.out.Write(text)
}

// Say writes one line.
func (c *Console) Say(line string) { fmt.Fprintln(c, c.lineStart()+Visible(line)) }

// lineStart returns what overwrites a ^C that the terminal may have echoed.
func (c *Console) lineStart() string {
	if c.terminal {
		return "\r"
	}
	return ""
}

// Fail writes an error, which may have several lines.
func (c *Console) Fail(err error) {
	fmt.Fprintf(c, "%s %s\n", c.lineStart()+c.paint("streamer:", "1;31"), appendVisible(nil, err.Error(), "\n"))
}

func (c *Console) paint(text, color string) string {
	if !c.color {
		return text
	}
	return "\x1b[" + color + "m" + text + "\x1b[0m"
}

// Logger returns a logger that writes JSON, or else text. level may be empty.
func (c *Console) Logger(level string, asJSON bool) *zap.Logger {
	least, _ := zapcore.ParseLevel(level) // the spec allows only known levels
	config := zap.NewProductionEncoderConfig()
	config.TimeKey, config.EncodeTime, config.EncodeDuration = "time", zapcore.RFC3339NanoTimeEncoder, zapcore.StringDurationEncoder
	if asJSON {
		return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(config), zapcore.AddSync(jsonLines{c}), least))
	}
	config.EncodeTime, config.ConsoleSeparator = zapcore.TimeEncoderOfLayout("15:04:05"), " "
	config.EncodeLevel = zapcore.CapitalLevelEncoder
	return zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(config), zapcore.AddSync(textLines{c}), least))
}

// textLines colours and escapes log entries. Each Write is one entry.
type textLines struct{ *Console }

func (t textLines) Write(entry []byte) (int, error) {
	at, rest, _ := strings.Cut(strings.TrimSuffix(string(entry), "\n"), " ")
	level, rest, _ := strings.Cut(rest, " ")
	color := map[string]string{"DEBUG": "2", "INFO": "34", "WARN": "33", "ERROR": "31"}[level]
	_, err := fmt.Fprintln(t.Console, t.paint(at, "2"), t.paint(level, color), Visible(rest))
	return len(entry), err
}

// jsonLines escapes the control characters that JSON lets through. They can only be in strings.
type jsonLines struct{ *Console }

func (j jsonLines) Write(entry []byte) (int, error) {
	var line strings.Builder
	for _, r := range string(entry) {
		if r != '\n' && isControl(r) {
			fmt.Fprintf(&line, `\u%04x`, r)
		} else {
			line.WriteRune(r)
		}
	}
	_, err := io.WriteString(j.Console, line.String())
	return len(entry), err
}
