package text

import (
	"regexp"
	"sync"
)

// Pattern compiles a regular expression when it is first used. At a package's top level, one
// with a counted repeat or without case would otherwise slow the start of every command.
func Pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
