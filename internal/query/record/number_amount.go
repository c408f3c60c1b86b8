package record

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// currencyWords count as currency signs if a space parts them from the number.
var currencyWords = []string{
	"USD", "EUR", "GBP", "JPY", "CHF", "CAD", "AUD", "NZD", "CNY", "HKD", "SGD", "INR", "BRL", "MXN", "SEK", "NOK", "DKK", "PLN", "CZK", "ZAR",
	"kr", "kr.", "zł", "Kč", "Fr.", "Rs", "Rs.",
}

// PlainAmount returns an amount of money without its currency sign, and with a minus sign
// in place of accountants' brackets or a trailing minus. It returns any other text as it is.
func PlainAmount(text string) string {
	plain, _ := splitAmount(text)
	return plain
}

// splitAmount is PlainAmount, and also returns the currency's sign, or "".
func splitAmount(text string) (plain, currency string) {
	if !mayBeAmount(text) {
		return text, ""
	}
	var minuses, currencies int
	rest := text
	for before := ""; rest != before && rest != "-"; {
		before = rest
		if inside, sign := cutCurrency(rest); sign != "" {
			rest, currency, currencies = inside, sign, currencies+1
		} else if inside, found := cutMinus(rest, currencies > 0); found {
			rest, minuses = inside, minuses+1
		} else if currencies == 0 {
			rest = strings.TrimPrefix(rest, "+")
		}
		rest = strings.TrimSpace(rest)
	}
	switch {
	case currencies == 1 && minuses == 0 && rest == "-": // how a spreadsheet's accounting format shows 0
		return "0", currency
	case currencies > 1 || minuses > 1 || currencies+minuses == 0 || rest == "" || strings.ContainsAny(rest, "eE"):
		return text, ""
	case minuses == 1:
		return "-" + rest, currency
	}
	return rest, currency
}

// mayBeAmount is a quick test that rules out plain numbers, times and most text.
func mayBeAmount(text string) bool {
	n := len(text)
	if n < 2 || n > 60 {
		return false
	}
	first, last := text[0], text[n-1]
	switch {
	case first-'0' <= 9 && last|0x20-'a' < 26: // a code, after a space
		return n > 3 && (isSpaceByte(text[n-3]) || isSpaceByte(text[n-4]))
	case first-'0' <= 9:
		return last-'0' > 9
	case first|0x20-'a' < 26:
		return n > 2 && (text[1] == '$' || text[2] == '$' || n > 3 && (isSpaceByte(text[2]) || isSpaceByte(text[3])) && last <= '9')
	}
	return first < utf8.RuneSelf || last <= '9' || strings.HasPrefix(text, minusSign)
}

// isSpaceByte is also true of the bytes of a no-break space.
func isSpaceByte(c byte) bool { return c == ' ' || c >= utf8.RuneSelf }

// cutCurrency removes a currency sign from either end of text, if there is one.
func cutCurrency(text string) (rest, currency string) {
	// A dollar may have its country before it, as in US$ and R$.
	if country := strings.IndexByte(text, '$'); 0 < country && country <= 2 && strings.IndexFunc(text[:country], isNotCapital) < 0 {
		return text[country+1:], text[:country+1]
	}
	if sign, size := utf8.DecodeRuneInString(text); unicode.Is(unicode.Sc, sign) {
		return text[size:], text[:size]
	}
	if sign, size := utf8.DecodeLastRuneInString(text); unicode.Is(unicode.Sc, sign) && sign != '¢' {
		return text[:len(text)-size], text[len(text)-size:]
	}
	if space := strings.IndexFunc(text, unicode.IsSpace); space > 0 && slices.Contains(currencyWords, text[:space]) {
		return text[space:], text[:space]
	}
	if space := strings.LastIndexFunc(text, unicode.IsSpace); space > 0 && slices.Contains(currencyWords, strings.TrimSpace(text[space:])) {
		return text[:space], strings.TrimSpace(text[space:])
	}
	return text, ""
}

func isNotCapital(c rune) bool { return c < 'A' || c > 'Z' }

// cutMinus removes what makes an amount negative. Without a currency, a trailing minus
// needs a mark in the number, since 2024- is a range of years.
func cutMinus(text string, hasCurrency bool) (rest string, found bool) {
	if len(text) > 2 && text[0] == '(' && text[len(text)-1] == ')' {
		return text[1 : len(text)-1], true
	}
	if rest, found := strings.CutSuffix(text, "-"); found && (hasCurrency || strings.ContainsAny(rest, ".,")) {
		return rest, true
	}
	// A space may follow the sign only before a currency: "- 5" is an item of a list.
	for _, minus := range []string{"-", minusSign} {
		if rest, found := strings.CutPrefix(text, minus); found && (hasCurrency || len(rest) < 2 || rest[0] != ' ' || rest[1]-'0' > 9) {
			return rest, true
		}
	}
	return text, false
}
