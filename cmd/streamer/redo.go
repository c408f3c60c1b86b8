package main

import (
	"context"
	"errors"
	"fmt"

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
		Use: "redo", Short: "Have a pipeline read its rejects, or some of its files, again", Args: argCount(0),
		Example: "  streamer redo --rejects\n  streamer redo --failed\n  streamer redo --files 'orders-2024-05-*.csv'\n  streamer redo --since 2024-05-07 --until 2024-05-08",
	}
	var since, until spec.Time
	glob := cmd.Flags().String("files", "", "the files whose path or name matches `GLOB`")
	failed := cmd.Flags().Bool("failed", false, "the files that failed")
	cmd.Flags().TextVar(&since, "since", since, "the files committed from this `TIME` on")
	cmd.Flags().TextVar(&until, "until", until, "the files committed before this `TIME`")
	rejects := cmd.Flags().Bool("rejects", false, "no files, but only the records that were rejected")
	return withSpecs(cmd, console, stateOption, func(pipelines []invocation) error {
		selection := filesource.Selection{Glob: *glob, Since: since.Time, Until: until.Time, Failed: *failed}
		switch none := selection == (filesource.Selection{}); {
		case none && !*rejects:
			return job.Refuse(errors.New("choose --rejects, or files with --files, --since, --until or --failed; --files '*' chooses all"))
		case !none && *rejects:
			return job.Refuse(errors.New("--rejects takes all rejected records, and cannot go with a choice of files"))
		}
		selection.Glob = spec.AbsoluteGlob(*glob) // the running process may have another working directory
		var errs []error
		for _, c := range pipelines {
			var done, prefix string
			var err error
			if len(pipelines) > 1 {
				prefix = c.spec.Name + ": "
			}
			if *rejects {
				done, err = c.redoRejects()
			} else {
				done, err = c.redoFiles(selection)
			}
			if err != nil {
				errs = append(errs, fmt.Errorf("%s%w", prefix, err))
			} else {
				console.Say(prefix + done)
			}
		}
		return errors.Join(errs...)
	})
}

// redoFiles has some files read again, and says so.
func (c invocation) redoFiles(selection filesource.Selection) (string, error) {
	redo := c.state().Redo
	if c.spec.Cluster != "" {
		redo = func(ctx context.Context, selection filesource.Selection) (int, bool, error) {
			return cluster.Redo(ctx, c.spec, selection)
		}
	}
	count, running, err := redo(c.Context(), selection)
	switch chosen := english.Plural(count, "file", ""); {
	case count == 0:
		return "no file matches: streamer status --files lists them", err
	case running:
		return "the running pipeline reads " + chosen + " again", err
	default:
		return "the next run reads " + chosen + " again", err
	}
}

// redoRejects has the rejected records sent through again, and says what has come of that.
func (c invocation) redoRejects() (string, error) {
	if c.spec.Cluster != "" {
		return "", job.Refuse(errors.New("--rejects cannot go with --cluster: have their files read again with --files"))
	}
	result, err := c.state().RedoRejects(c.Context())
	switch {
	case result == nil:
		return "the next run sends the rejected records through again", err
	case result.Sent+result.Left == 0:
		return "there are no rejected records; for files that failed as a whole, use --failed", err
	}
	done := fmt.Sprintf("the running pipeline has sent %s through again, and rejected %d", english.Plural(int(result.Sent), "record", ""), result.Rejected)
	if result.Left > 0 {
		done += fmt.Sprintf("; %d more cannot be sent by themselves, and the rejects say why", result.Left)
	}
	return done, err
}
