package record

import (
	"testing"
	"time"
)

func TestAmounts(t *testing.T) {
	for text, want := range map[string]string{
		"$1,400.00": "1400.00", "($30.00)": "-30.00", "-$2.50": "-2.50", "$-2.50": "-2.50", "$(30.00)": "-30.00", "(1,200.50)": "-1200.50",
		"( $ 30 )": "-30", "+$5": "5", "1.400,00 €": "1400.00", "-2,50\u00a0€": "-2.50", "€2,50-": "-2.50", "30.00-": "-30.00", "R$ 1.400,50": "1400.50",
		"US$5": "5", "£.75": "0.75", "¥1000": "1000", "CHF 1'400.50": "1400.50", "12,50 kr": "12.50", "- $5": "-5", "\u2212$5": "-5", " $ -   ": "0",
		"-1,234.50": "-1234.50", "-1e3": "-1000", "-": "",
	} {
		if got := (Locale{}).Number(NewCell(text, 0)); got.Kind() == Bad || got.String() != want {
			t.Errorf("%q is %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"$", "$$5", "$5€", "(-5)", "((5))", "--5", "2024-", "- 5", "(555) 123-4567", "$5e3", "$x", "USD5", "5 kg", "$1,400", "5¢", "()"} {
		if got := (Locale{}).Number(NewCell(text, 0)); got.Kind() != Bad {
			t.Errorf("%q is the number %s", text, got)
		}
	}
}

func TestInLatestYear(t *testing.T) {
	for _, c := range [][3]string{
		{"12-31 23:59", "2025-01-01 00:05", "2024-12-31 23:59"},
		{"01-01 00:01", "2025-01-01 00:05", "2025-01-01 00:01"},
		{"01-01 08:00", "2024-12-31 23:00", "2025-01-01 08:00"},
		{"05-08 10:01", "2024-05-07 10:00", "2023-05-08 10:01"},
		{"02-29 10:00", "2027-03-01 00:00", "2024-02-29 10:00"},
	} {
		const layout = "2006-01-02 15:04"
		written, _ := time.Parse(layout, "0000-"+c[0])
		modified, _ := time.Parse(layout, c[1])
		if got := InLatestYear(written, modified).Format(layout); got != c[2] {
			t.Errorf("%s in a file of %s is %s, want %s", c[0], c[1], got, c[2])
		}
	}
}
