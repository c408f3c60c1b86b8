package aggregate

// Sets is the States of count_distinct. On disk its members are kept apart from their groups, so
// that no group's members need fit in memory.
type Sets interface {
	// Members visits the values of a group.
	Members(group uint32, visit func(member string))
	// MemberCount returns the number of values in all groups.
	MemberCount() int
}

func (d *distinctCounts) MemberCount() (n int) {
	for s := range d.shards {
		n += d.shards[s].members.Len()
	}
	return n
}

func (d *distinctCounts) Members(group uint32, visit func(string)) {
	for s := range d.shards {
		shard := &d.shards[s]
		for id, n := shard.sets[group].newest, shard.sets[group].count; n > 0; id, n = shard.previous[id], n-1 {
			visit(shard.member(id))
		}
	}
}
