package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/streamer/streamer/internal/app/cluster"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/app/terminal"
	"github.com/streamer/streamer/internal/filesource"
)

func newRedo(console *terminal.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use: "redo", Short: "Have a pipeline read some of its files again", Args: argCount(0),
		Example: "  streamer redo --failed\n  streamer redo --files 'orders-2024-05-*.csv'\n  streamer redo --since 2024-05-07 --until 2024-05-08",
	}
	var since, until spec.Time
	glob := cmd.Flags().String("files", "", "the files whose path or name matches `GLOB`")
	failed := cmd.Flags().Bool("failed", false, "the files that failed")
	cmd.Flags().TextVar(&since, "since", since, "the files committed from this `TIME` on")
	cmd.Flags().TextVar(&until, "until", until, "the files committed before this `TIME`")
	return withSpec(cmd, console, stateOption, func(c invocation) error {
		selection := filesource.Selection{Glob: *glob, Since: since.Time, Until: until.Time, Failed: *failed}
		if selection == (filesource.Selection{}) {
			return job.Refuse(errors.New("choose files with --files, --since, --until or --failed; --files '*' chooses all"))
		}
		// The running process may have another working directory.
		if _, err := os.Stat(filepath.Dir(*glob)); err == nil && strings.Contains(*glob, "/") {
			selection.Glob, _ = filepath.Abs(*glob)
		}
		redo := c.state().Redo
		if c.spec.Cluster != "" {
			redo = func(ctx context.Context, selection filesource.Selection) (int, bool, error) {
				return cluster.Redo(ctx, c.spec, selection)
			}
		}
		count, running, err := redo(c.Context(), selection)
		switch chosen := english.Plural(count, "file", ""); {
		case err != nil:
		case count == 0:
			console.Say("no file matches: streamer status --files lists them")
		case running:
			console.Say("the running pipeline reads " + chosen + " again")
		default:
			console.Say("the next run reads " + chosen + " again")
		}
		return err
	})
}
