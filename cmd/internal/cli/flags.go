package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// choice is a flag that takes one of a few words.
type choice struct {
	words []string
	index int
}

// addChoice adds a flag whose default is the first of words.
func addChoice(cmd *cobra.Command, name, shorthand, usage string, words []string) *choice {
	c := &choice{words: words}
	cmd.Flags().VarP(c, name, shorthand, usage+": "+strings.Join(words, ", "))
	complete(cmd, name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
	return c
}

func (c *choice) String() string { return c.words[c.index] }
func (c *choice) Type() string   { return "string" }

func (c *choice) Set(word string) error {
	i := slices.Index(c.words, strings.ToLower(word))
	if i < 0 {
		return fmt.Errorf("choose one of %s", strings.Join(c.words, ", "))
	}
	c.index = i
	return nil
}

func complete(cmd *cobra.Command, flag string, values cobra.CompletionFunc) {
	// This fails only for a flag that does not exist, which any test would show.
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, values))
}

const clientForms = "an IP address, external, node:NAME, pod:NS/NAME or me"

func addWhatIf(cmd *cobra.Command, commands *[]string) {
	cmd.Flags().StringArrayVar(commands, "what-if", nil,
		"judge as if this `command` had run on every node, or NODE: COMMAND on one; repeatable")
	complete(cmd, "what-if", cobra.NoFileCompletions)
}

func addStrict(cmd *cobra.Command, strict *bool) {
	cmd.Flags().BoolVar(strict, "strict", false, "exit 3 where a pass rests on something that was not seen")
}
