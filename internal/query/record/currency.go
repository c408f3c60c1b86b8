package record

import (
	"maps"
	"strings"
	"sync"

	"github.com/streamer/streamer/internal/base/option"
)

// AnyCurrency as the option Currency says that signs are dropped, whatever they are.
const AnyCurrency = "any"

// Currencies keeps amounts in different currencies from counting as numbers of one kind.
// Unless a currency was chosen, each use of a field takes that of its first amount. A nil
// *Currencies allows all.
type Currencies struct {
	chosen string
	use    string // the fields that are being read, if For has named any
	first  *firstCurrencies
}

type firstCurrencies struct {
	mu    sync.RWMutex
	byUse map[string]string
}

// NewCurrencies takes a currency's sign or code, AnyCurrency, or "" if none is chosen.
func NewCurrencies(chosen string) (*Currencies, error) {
	if chosen == AnyCurrency {
		return nil, nil
	}
	if _, sign := splitAmount(chosen + " 1"); sign != chosen {
		return nil, option.Errorf("--currency %q is neither a sign such as $, nor a known code such as EUR, nor any", chosen)
	}
	return &Currencies{chosen: chosen, first: &firstCurrencies{byUse: map[string]string{}}}, nil
}

// For returns the locale in which some fields are read together.
func (l Locale) For(fields ...string) Locale {
	if l.Currencies != nil {
		own := *l.Currencies
		own.use, l.Currencies = Fold(strings.Join(fields, ", ")), &own
	}
	return l
}

// Seen returns the currency that each use has taken.
func (c *Currencies) Seen() map[string]string {
	c.first.mu.RLock()
	defer c.first.mu.RUnlock()
	return maps.Clone(c.first.byUse)
}

// Take gives a use a currency, unless it has one, and returns the one that it has.
func (c *Currencies) Take(use, sign string) string {
	c.first.mu.RLock()
	first := c.first.byUse[use]
	c.first.mu.RUnlock()
	if first != "" {
		return first
	}
	c.first.mu.Lock()
	defer c.first.mu.Unlock()
	if c.first.byUse[use] == "" {
		c.first.byUse[use] = strings.Clone(sign)
	}
	return c.first.byUse[use]
}

// check returns Bad and false if an amount has the sign of another currency than the others.
func (c *Currencies) check(amount Value, sign string) (Value, bool) {
	switch {
	case c == nil || c.chosen == "" && c.use == "" || sameCurrency(sign, c.chosen):
		return Value{}, true
	case c.chosen != "":
		return Badf("%s is not in %s, which %s asks for", amount.Quoted(), c.chosen, option.Text("--currency")), false
	}
	if first := c.Take(c.use, sign); !sameCurrency(sign, first) {
		return Badf("%s is in %s, but other amounts are in %s: %s", amount.Quoted(), sign, first,
			option.Text("choose one with --currency, or use --currency any if they are never added up or compared")), false
	}
	return Value{}, true
}

func sameCurrency(a, b string) bool { return a == b || currencyCode(a) == currencyCode(b) }

// currencyCode gives the usual spellings of a currency one name.
func currencyCode(sign string) string {
	switch sign {
	case "$", "US$":
		return "USD"
	case "€":
		return "EUR"
	case "£":
		return "GBP"
	case "¥", "￥":
		return "JPY"
	case "₹":
		return "INR"
	case "R$":
		return "BRL"
	case "zł":
		return "PLN"
	case "Kč":
		return "CZK"
	case "Fr.":
		return "CHF"
	}
	return strings.TrimSuffix(sign, ".")
}
