package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/terminal"
)

func newSub(console *terminal.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use: "sub nats://HOST:PORT/SUBJECT", Short: "Print a subject's stored and new messages, one a line", Args: argCount(1),
		Example: "  streamer sub 'nats://127.0.0.1:4222/orders.>' --count 10",
	}
	count := cmd.Flags().Int("count", 0, "stop after `N` messages")
	return withSpec(cmd, console, connectionOption, func(c invocation) error {
		input := nats.Input{URL: c.args[0], Connection: job.Connection(c.spec), Watch: true}
		if *count < 1 && cmd.Flags().Changed("count") {
			return job.Refuse(errors.New("--count must be at least 1"))
		}
		if err := input.Validate(); err != nil {
			return job.Refuse(err)
		}
		if err := nats.Print(c.Context(), c.OutOrStdout(), input, *count, c.log); c.Context().Err() == nil {
			return err
		}
		return nil
	})
}
