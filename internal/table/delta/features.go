package delta

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// ownProperty marks a table that streamer created.
const ownProperty = "streamer.created"

// lowestProtocol is what every engine reads and writes.
var lowestProtocol = protocol{MinReaderVersion: 1, MinWriterVersion: 2}

// A table may list a feature that it does not use. These are the ones that streamer
// implements, or for which it looks whether they are used.
var (
	readerFeatures = []string{"columnMapping", "deletionVectors", "timestampNtz", "vacuumProtocolCheck", "variantType"}
	writerFeatures = []string{
		"appendOnly", "changeDataFeed", "checkConstraints", "columnMapping", "generatedColumns", "identityColumns",
		"invariants", "materializePartitionColumns", "timestampNtz", "vacuumProtocolCheck", "variantType",
	}
)

func unimplemented(verb string, features ...string) error {
	if len(features) == 0 {
		return nil
	}
	return fmt.Errorf("streamer cannot %s a table with the Delta feature %s", verb, strings.Join(features, ", "))
}

func unknown(listed, known []string) []string {
	return slices.DeleteFunc(slices.Clone(listed), func(feature string) bool { return slices.Contains(known, feature) })
}

func (p *protocol) checkReadable() error {
	if p.MinReaderVersion > 3 {
		return fmt.Errorf("the table needs version %d of the Delta reader protocol, and streamer implements up to 3", p.MinReaderVersion)
	}
	return unimplemented("use", unknown(p.ReaderFeatures, readerFeatures)...)
}

func checkWritable(p *protocol, m *metadata, s *schema) error {
	if p.MinWriterVersion > 7 {
		return fmt.Errorf("the table needs version %d of the Delta writer protocol, and streamer implements up to 7", p.MinWriterVersion)
	}
	hasKey := func(keys []string, prefix string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, prefix) })
	}
	annotations := slices.Collect(maps.Keys(s.annotations))
	missing := unknown(p.WriterFeatures, writerFeatures)
	for feature, used := range map[string]bool{
		"columnMapping":    s.mapped,
		"checkConstraints": hasKey(slices.Collect(maps.Keys(m.Configuration)), "delta.constraints."),
		"invariants":       s.annotations["delta.invariants"],
		"generatedColumns": s.annotations["delta.generationExpression"],
		"identityColumns":  hasKey(annotations, "delta.identity."),
		// Spark keeps the length of a varchar there, and checks it as a constraint.
		"char and varchar columns": s.annotations["__CHAR_VARCHAR_TYPE_STRING"],
	} {
		if used {
			missing = append(missing, feature)
		}
	}
	slices.Sort(missing)
	return unimplemented("write to", missing...)
}

func (m *metadata) isOn(property string) bool {
	return strings.EqualFold(m.Configuration[property], "true")
}

// checkUpdatable returns why rows cannot be updated or deleted.
func (m *metadata) checkUpdatable() error {
	switch {
	case m.isOn("delta.appendOnly"):
		return errors.New("the table has the property delta.appendOnly, so its rows cannot be updated or replaced")
	case m.isOn("delta.enableChangeDataFeed"):
		return unimplemented("update or replace the rows of", "changeDataFeed")
	}
	return nil
}

// The properties that say for how long old versions are kept, and their defaults.
const (
	fileRetention        = "delta.deletedFileRetentionDuration"
	logRetention         = "delta.logRetentionDuration"
	defaultFileRetention = 7 * 24 * time.Hour
	defaultLogRetention  = 30 * 24 * time.Hour
)

// retention returns a property such as "interval 2 weeks", or keep if that is longer or
// the table has none. If keep is negative, usual stands in for a missing property.
func (m *metadata) retention(property string, usual, keep time.Duration) (time.Duration, error) {
	text, given := m.Configuration[property]
	if !given && keep < 0 {
		return usual, nil
	} else if !given {
		return keep, nil
	}
	units := map[string]time.Duration{
		"nanosecond": time.Nanosecond, "microsecond": time.Microsecond, "millisecond": time.Millisecond,
		"second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": 24 * time.Hour, "week": 7 * 24 * time.Hour,
	}
	var total float64
	words := strings.Fields(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "interval"))
	valid := len(words) > 0 && len(words)%2 == 0
	for ; valid && len(words) > 0; words = words[2:] {
		var count uint64
		_, err := fmt.Sscanf(words[0]+"\n", "%d\n", &count)
		unit, known := units[strings.TrimSuffix(words[1], "s")]
		total, valid = total+float64(count)*float64(unit), err == nil && known
	}
	if !valid {
		return 0, fmt.Errorf("the table's property %s is %q, which is not an interval such as \"interval 7 days\"", property, text)
	}
	const century = 100 * 365 * 24 * time.Hour
	return max(time.Duration(min(total, float64(century))), keep), nil
}
