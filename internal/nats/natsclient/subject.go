package natsclient

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A filter is a subject that may have wildcards: * for one token, and a last > for
// one or more.

// CheckFilter validates the subject of an input.
func CheckFilter(filter string) error {
	tokens := strings.Split(filter, ".")
	for i, token := range tokens {
		isWildcard := token == "*" || token == ">" && i == len(tokens)-1
		if !isWildcard && (!isLiteral(token) || token[0] == '{') {
			return errors.New("name a subject to read, as in nats://HOST:PORT/orders.new, orders.* or orders.>")
		}
	}
	return nil
}

func isLiteral(token string) bool {
	return token != "" && !strings.ContainsFunc(token, func(r rune) bool { return r == '*' || r == '>' || r <= ' ' })
}

// Covers reports whether the filter wide matches every subject that narrow does.
func Covers(wide, narrow string) bool {
	return slices.Equal(intersect(wide, narrow), strings.Split(narrow, "."))
}

// intersect returns the tokens of the filter that matches the subjects which both
// a and b match, or nil if there are none.
func intersect(a, b string) (both []string) {
	as, bs := strings.Split(a, "."), strings.Split(b, ".")
	for i := range min(len(as), len(bs)) {
		switch {
		case as[i] == ">":
			return append(both, bs[i:]...)
		case bs[i] == ">":
			return append(both, as[i:]...)
		case as[i] == "*":
			both = append(both, bs[i])
		case bs[i] == "*" || as[i] == bs[i]:
			both = append(both, as[i])
		default:
			return nil
		}
	}
	if len(as) != len(bs) {
		return nil
	}
	return both
}

// The tokens of a transform's destination that copy a wildcard of its source, and
// the other functions that always give exactly one token.
var (
	wildcardReference = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^\$(\d+)$|{{\s*[wW]ildcard\s*\(\s*(\d+)\s*\)\s*}}`)
	})
	oneTokenFunction = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i){{\s*(partition|random|left|right)\s*\(`)
	})
)

// transformFilter applies a server's subject transform to a filter. The result matches
// every subject that the transform makes from one under filter. It is empty if the
// transform applies to none of them.
func transformFilter(filter, source, destination string) string {
	source = cmp.Or(source, ">")
	matched := intersect(filter, source)
	if matched == nil || destination == "" {
		return ""
	}
	captures := map[string][]string{} // by the number of each * in source, from 1, and by ">"
	for i, token := range strings.Split(source, ".") {
		switch token {
		case "*":
			captures[strconv.Itoa(len(captures)+1)] = matched[i : i+1]
		case ">":
			captures[">"] = matched[i:]
		}
	}
	var result []string
	for token := range strings.SplitSeq(destination, ".") {
		reference := wildcardReference().FindStringSubmatch(token)
		switch {
		case reference != nil:
			result = append(result, captures[reference[1]+reference[2]]...)
		case token == ">":
			result = append(result, captures[">"]...)
		case oneTokenFunction().MatchString(token):
			result = append(result, "*")
		case strings.Contains(token, "{{"): // a function that splits a token into any number
			return strings.Join(append(result, ">"), ".")
		default:
			result = append(result, token)
		}
	}
	return strings.Join(result, ".")
}
