package aggregate

// Reversible states can take records back.
type Reversible interface {
	// Negate turns each group into one that, when it is merged, undoes its records.
	Negate()
}

func (c *counts) Negate() {
	for i, n := range c.byGroup {
		c.byGroup[i] = -n
	}
}

func (s *sums) Negate() {
	for _, e := range s.excess {
		e.value.Neg(&e.value)
	}
	for i := range s.totals {
		t := &s.totals[i]
		if t.digits != 0 && t.digits == -t.digits { // the least int64 has no negative
			value := t.decimal().Rat()
			s.addExcess(uint32(i), value.Neg(value), int(t.scale))
			t.digits = 0
		}
		t.digits, t.count = -t.digits, -t.count
	}
	for i, e := range s.floats {
		s.floats[i] = expansion{-e[0], -e[1], -e[2]}
	}
}
