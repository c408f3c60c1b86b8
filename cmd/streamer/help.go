package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/streamer/streamer/internal/app/spec"
)

const (
	helpWidth = 80
	// The widths of the column of names, for commands, for their flags, and for all flags.
	commandColumn, flagColumn, rareFlagColumn = 11, 23, 27
)

// newFlagsTopic returns what "streamer help flags" prints.
func newFlagsTopic() *cobra.Command {
	topic := &cobra.Command{Use: "flags"}
	topic.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		fmt.Fprintln(cmd.OutOrStdout(), "The flags of replay, run and check")
		printGroups(cmd.OutOrStdout(), rareFlagColumn, everyOption)
	})
	return topic
}

// printHelp prints a command's help. It leaves out the rare flags, to fit two screens.
func printHelp(cmd *cobra.Command, _ []string) {
	out, flags := cmd.OutOrStdout(), cmd.Flags()
	fmt.Fprintf(out, "%s\n\nUsage: %s\n\n", strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short)), cmd.UseLine())
	if cmd.HasExample() {
		fmt.Fprintf(out, "%s\n\n", cmd.Example)
	}
	for _, command := range cmd.Commands() {
		if command.IsAvailableCommand() {
			printEntry(out, commandColumn, command.Name(), command.Short)
		}
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "help" && flag.Name != "version" && !spec.Declares(flag) {
			arg, help := pflag.UnquoteUsage(flag)
			printEntry(out, flagColumn, flagName(flag.Shorthand, flag.Name, arg), help)
		}
	})
	printGroups(out, flagColumn, func(o spec.Option) bool { return !o.Rare() && spec.Declares(flags.Lookup(o.Flag())) })
	if cmd.HasSubCommands() {
		fmt.Fprintf(out, "\nFor more: %s COMMAND --help\n", cmd.CommandPath())
	} else if flags.Lookup("config") != nil {
		fmt.Fprintln(out, "\nFor every flag, and those of NATS and remote stores: streamer help flags")
	}
}

func printGroups(out io.Writer, column int, wanted func(spec.Option) bool) {
	for _, group := range spec.Groups() {
		var text strings.Builder
		for _, o := range group.Options {
			if !wanted(o) {
				continue
			}
			help := o.Help()
			if choices := o.Choices(); choices != nil {
				help += ": " + strings.Join(choices, ", ")
			}
			if o.Env() != "" {
				help += " ($" + o.Env() + ")"
			}
			printEntry(&text, column, flagName(o.Shorthand(), o.Flag(), o.Arg()), help)
		}
		if text.Len() > 0 {
			fmt.Fprintf(out, "\n%s:\n%s", group.Title, &text)
		}
	}
}

func flagName(shorthand, name, arg string) string {
	if shorthand != "" {
		return "-" + shorthand + ", --" + name + " " + arg
	}
	return "--" + name + " " + arg
}

// printEntry wraps a text to the right of its name.
func printEntry(out io.Writer, column int, name, text string) {
	line := fmt.Sprintf("  %-*s", column, name)
	for word := range strings.FieldsSeq(text) {
		if utf8.RuneCountInString(line+word) >= helpWidth {
			fmt.Fprintln(out, line)
			line = strings.Repeat(" ", 2+column)
		}
		line += " " + word
	}
	fmt.Fprintln(out, line)
}

// completeChoices offers the values of the flags that have a fixed set of them.
func completeChoices(cmd *cobra.Command) {
	for _, group := range spec.Groups() {
		for _, o := range group.Options {
			if choices := o.Choices(); choices != nil && cmd.Flags().Lookup(o.Flag()) != nil {
				// This fails only for a flag that is in two groups, the second time.
				_ = cmd.RegisterFlagCompletionFunc(o.Flag(), cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
			}
		}
	}
}
