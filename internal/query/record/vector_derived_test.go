package record

import "testing"

func TestASharedDictionaryIsWorkedOnOnceEnoughRowsHaveAsked(t *testing.T) {
	var a Arena
	dictionary, by, calls := a.Repeat(NewInt(1), 100), new(Derivation), 0
	compute := func(a *Arena) *Vector {
		calls++
		return a.Repeat(NewInt(2), 100)
	}
	if dictionary.Derive(by, 1000, compute) != nil {
		t.Fatal("results were kept for a dictionary whose memory is reused")
	}
	dictionary.Share()
	if dictionary.Derive(by, 60, compute) != nil {
		t.Fatal("100 entries were worked on for 60 rows")
	}
	first, second := dictionary.Derive(by, 60, compute), dictionary.Derive(by, 1, compute)
	if first == nil || first != second || calls != 1 || !first.IsShared() {
		t.Fatalf("got %p and %p after %d calls", first, second, calls)
	}
	if dictionary.Head(50).IsShared() {
		t.Error("a part of the dictionary has the results of the whole")
	}
	for range 2 * maxDerivations {
		dictionary.Derive(new(Derivation), 100, compute)
	}
	if calls != maxDerivations {
		t.Errorf("%d results are kept", calls)
	}
}
