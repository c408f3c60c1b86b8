package main

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/streamer/streamer/internal/spec"
)

const (
	helpWidth  = 100
	flagColumn = 28
)

// newFlagsTopic returns what "streamer help flags" prints.
func newFlagsTopic() *cobra.Command {
	topic := &cobra.Command{Use: "flags", Short: "Describes every flag of replay, run and check"}
	topic.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		printGroups(cmd.OutOrStdout(), func(spec.Option) bool { return true }, false)
	})
	return topic
}

// printHelp is the help of a command that has the spec's wanted flags.
func printHelp(cmd *cobra.Command, wanted func(spec.Option) bool) {
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "%s\n\nUsage: %s\n\n%s\n\n", cmd.Short, cmd.UseLine(), cmd.Example)
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "help" && !spec.Declares(flag) {
			arg, help := pflag.UnquoteUsage(flag)
			printFlag(out, flag.Shorthand, flag.Name, arg, help)
		}
	})
	printGroups(out, wanted, true)
	fmt.Fprintln(out, "\nstreamer help flags describes every flag.")
}

// printGroups, if brief, only names the rare flags.
func printGroups(out io.Writer, wanted func(spec.Option) bool, brief bool) {
	for _, group := range spec.Groups() {
		var text strings.Builder
		var rare []string
		for _, o := range group.Options {
			switch {
			case !wanted(o):
			case brief && o.Rare():
				rare = append(rare, "--"+o.Flag())
			case o.Choices() != nil:
				printFlag(&text, "", o.Flag(), "VALUE", strings.Join(o.Choices(), " | ")+"; "+o.Help())
			case o.Env() != "":
				printFlag(&text, "", o.Flag(), o.Arg(), o.Help()+" ($"+o.Env()+")")
			default:
				printFlag(&text, o.Shorthand(), o.Flag(), o.Arg(), o.Help())
			}
		}
		if rare != nil {
			printWrapped(&text, " ", rare)
		}
		if text.Len() > 0 {
			fmt.Fprintf(out, "\n%s:\n%s", group.Title, &text)
		}
	}
}

func printFlag(out io.Writer, shorthand, name, arg, help string) {
	if name = "--" + name; shorthand != "" {
		name = "-" + shorthand + ", " + name
	}
	printWrapped(out, fmt.Sprintf("  %-*s", flagColumn, name+" "+arg), strings.Fields(help))
}

func printWrapped(out io.Writer, line string, words []string) {
	indent := strings.Repeat(" ", utf8.RuneCountInString(line))
	for _, word := range words {
		if utf8.RuneCountInString(line+word) >= helpWidth {
			fmt.Fprintln(out, line)
			line = indent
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
