package record

import (
	"strings"
	"testing"
)

func TestAmountsKeepToOneCurrency(t *testing.T) {
	for _, c := range []struct{ chosen, amounts, want string }{
		{"", "$5|7|(US$2)|USD 3|€4|4 EUR|R$1|$1", "5 7 -2 3 bad bad bad 1"},
		{"", "2,50 €|EUR 1|$ -|£1|5 kg", "2.50 1 0 bad bad"},
		{"", "$x|£1|£2", "bad 1 2"},
		{"EUR", "$5|€4|3", "bad 4 3"},
		{"€", "CHF 5|4 EUR", "bad 4"},
		{"any", "$5|€4", "5 4"},
	} {
		currencies, err := NewCurrencies(c.chosen)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for amount := range strings.SplitSeq(c.amounts, "|") {
			if number := (Locale{Currencies: currencies}).For("amount").Number(NewCell(amount, 0)); number.Kind() == Bad {
				got = append(got, "bad")
			} else {
				got = append(got, number.String())
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("with %q, %s are %s, want %s", c.chosen, c.amounts, got, c.want)
		}
	}
}

func TestEachFieldHasItsOwnCurrency(t *testing.T) {
	currencies, _ := NewCurrencies("")
	l := Locale{Currencies: currencies}
	if !l.For("usd").Number(NewCell("$5", 0)).IsNumber() || !l.For("eur").Number(NewCell("€5", 0)).IsNumber() {
		t.Error("one field's currency binds another")
	}
	if got := l.For("USD").Number(NewCell("€5", 0)).Text(); !strings.Contains(got, `"€5" is in €, but other amounts are in $`) {
		t.Errorf("the cause is %q", got)
	}
	if _, err := NewCurrencies("dollars"); err == nil {
		t.Error("an unknown currency is accepted")
	}
}
