package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/app/terminal"
)

// version is set by a release's build.
var version string

func newRoot(console *terminal.Console) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "streamer COMMAND",
		Short: "Process files, tables and NATS messages as streams, exactly once",
		Example: `  streamer replay orders.csv --where 'price > 100' --select 'id, price'
  streamer run inbox/ -o nats://127.0.0.1:4222/orders --serve-nats 4222
  streamer run -c pipeline.yaml`,
		Version:       describeBuild(),
		SilenceErrors: true, SilenceUsage: true,
	}
	root.SetFlagErrorFunc(explainFlagError)
	root.SetHelpFunc(printHelp)
	root.AddCommand(
		newReplay(console), newRun(console), newCheck(console), newInfer(console), newStatus(console), newRedo(console), newWhy(console),
		newSub(console), newFlagsTopic(),
		&cobra.Command{Use: "schema", Short: "Print the JSON Schema of a pipeline's YAML file", Args: argCount(0), RunE: printSchema},
		&cobra.Command{Use: "version", Short: "Print the version", Args: argCount(0), RunE: printVersion},
	)
	root.InitDefaultCompletionCmd()
	for _, cmd := range append(root.Commands(), root) {
		if cmd.HasSubCommands() {
			cmd.Args, cmd.RunE = onlyCommands, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
	return root
}

func printSchema(cmd *cobra.Command, _ []string) error {
	schema, err := spec.Schema()
	if err == nil {
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", schema)
	}
	return err
}

func printVersion(cmd *cobra.Command, _ []string) error {
	_, err := fmt.Fprintln(cmd.OutOrStdout(), "streamer version", cmd.Root().Version)
	return err
}

func describeBuild() string {
	built := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok {
		built = cmp.Or(info.Main.Version, built)
	}
	return fmt.Sprintf("%s %s %s/%s", cmp.Or(version, built), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
