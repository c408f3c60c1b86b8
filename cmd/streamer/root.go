package main

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/job"
	"github.com/streamer/streamer/internal/record"
	"github.com/streamer/streamer/internal/spec"
	"github.com/streamer/streamer/internal/terminal"
)

// version is set by a release's build.
var version string

func newRoot(console *terminal.Console) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "streamer",
		Short: "Process files, S3 objects and NATS messages as streams, exactly once",
		Example: `  streamer replay orders.csv --where 'price > 100' --select 'id, price'
  streamer run inbox/ -o out/ -o nats://127.0.0.1:4222/orders --serve-nats 4222
  streamer run -c pipeline.yaml`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			var names []string
			for _, command := range cmd.Commands() {
				names = append(names, command.Name())
			}
			return job.Refuse(fmt.Errorf("unknown command %q: did you mean %q? See streamer --help", args[0], record.Nearest(args[0], names)))
		},
		RunE:          func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		Version:       describeBuild(),
		SilenceErrors: true, SilenceUsage: true,
	}
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(
		newReplay(console), newRun(console), newCheck(console), newStatus(console), newRedo(console), newSub(console), newFlagsTopic(),
		&cobra.Command{Use: "schema", Short: "Print the JSON Schema of a pipeline's YAML file", Args: argCount(0), RunE: printSchema},
		&cobra.Command{Use: "version", Short: "Print the version", Args: argCount(0), RunE: printVersion},
	)
	return root
}

func argCount(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == n {
			return nil
		}
		return job.Refuse(fmt.Errorf("wrong number of arguments: use %s", cmd.UseLine()))
	}
}

func explainFlagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		name := unknown.GetSpecifiedName()
		return job.Refuse(fmt.Errorf("unknown flag --%s: did you mean --%s? See %s --help", name, record.Nearest(name, names), cmd.CommandPath()))
	}
	return job.Refuse(fmt.Errorf("%w: see %s --help", err, cmd.CommandPath()))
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

// An invocation is a command with its flags read.
type invocation struct {
	*cobra.Command
	args    []string
	spec    *spec.Spec
	console *terminal.Console
	log     *zap.Logger
}

// withSpec gives a command the spec's flags that it wants, and has it run with the spec.
func withSpec(cmd *cobra.Command, console *terminal.Console, wanted func(spec.Option) bool, run func(invocation) error) *cobra.Command {
	var flags spec.Flags
	flags.Register(cmd.Flags(), wanted)
	completeChoices(cmd)
	cmd.SetHelpFunc(func(*cobra.Command, []string) { printHelp(cmd, wanted) })
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := flags.Spec(args)
		if err != nil {
			return job.Refuse(err)
		}
		call := invocation{Command: cmd, args: args, spec: s, console: console}
		call.log = console.Logger(s.LogLevel, call.logsJSON())
		return run(call)
	}
	return cmd
}

func (c invocation) logsJSON() bool {
	return c.spec.LogFormat == "json" || c.spec.LogFormat == "" && !c.console.IsTerminal()
}

func everyOption(spec.Option) bool { return true }
