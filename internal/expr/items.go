package expr

// SplitList returns the items of a comma-separated list, as they are written.
func SplitList(source string) (items []string) {
	for _, item := range splitList(source) {
		items = append(items, source[item[0]:item[1]])
	}
	return items
}
