// Package nexmark has the data and the reference answers of the Nexmark benchmark, an online
// auction. The pipelines themselves are in examples/nexmark.
package nexmark

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Of every 50 events, one is a person, three are auctions and the others are bids.
const (
	cycle, auctionsPerCycle = 50, 3

	firstID = 1000
	// Most events name one of the newest people or auctions, or one that is about to appear.
	activePeople, openAuctions, lead = 1000, 100, 10
	// One person and one auction in this many is hot.
	hotEvery = 100

	categories, channels, sideRows = 5, 10_000, 10_000
)

// Kinds are the folders of events that Generate writes.
var Kinds = []string{"person", "auction", "bid"}

var (
	start       = time.Date(2025, 7, 15, 23, 58, 0, 0, time.UTC) // so that the events span two days
	firstNames  = []string{"Ada", "Bo", "Cleo", "Dev", "Eli", "Fay", "Gus", "Hana", "Ivo", "Jun", "Kit"}
	lastNames   = []string{"Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple", "Oak"}
	cities      = []string{"Bend", "Boise", "Cheyenne", "Eugene", "Fresno", "Phoenix", "Portland", "Seattle", "Spokane", "Tucson"}
	states      = []string{"AZ", "CA", "ID", "OR", "WA", "WY"}
	hotChannels = []string{"Apple", "Google", "Facebook", "Baidu"}
)

// A Setting says which events are generated.
type Setting struct {
	Seed uint64
	// Events is their number, PerSecond their rate in event time, and PerFile how many
	// are in one file of each kind together.
	Events, PerSecond, PerFile int
}

// Generate writes files of JSON Lines to a folder of each of Kinds, and side.csv, below dir.
func Generate(dir string, s Setting) error {
	g := &generator{Setting: s, random: rand.New(rand.NewPCG(s.Seed, 0))}
	for channel := range channels + len(hotChannels) {
		url := fmt.Sprintf("https://shop.example/%s/%s/%s/item.htm?query=1", g.word(5), g.word(5), g.word(5))
		if channel < channels && g.random.IntN(10) > 0 {
			url += fmt.Sprint("&channel_id=", g.random.Int32())
		}
		g.urls = append(g.urls, url)
	}
	var texts [3][]byte // by kind
	for first := 0; first < s.Events; first += s.PerFile {
		for event := first; event < min(first+s.PerFile, s.Events); event++ {
			switch place := event % cycle; {
			case place == 0:
				texts[0] = g.person(texts[0], event)
			case place <= auctionsPerCycle:
				texts[1] = g.auction(texts[1], event)
			default:
				texts[2] = g.bid(texts[2], event)
			}
		}
		for i, kind := range Kinds {
			path := filepath.Join(dir, kind, fmt.Sprintf("%05d.jsonl", first/s.PerFile))
			if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, texts[i], 0o666)); err != nil {
				return err
			}
			texts[i] = texts[i][:0]
		}
	}
	side := []byte("key,value\n")
	for key := range sideRows {
		side = fmt.Appendf(side, "%d,value-%d\n", key, key)
	}
	return os.WriteFile(filepath.Join(dir, "side.csv"), side, 0o666)
}

type generator struct {
	Setting
	random *rand.Rand
	urls   []string // by channel, and then those of the hot ones
}

func (g *generator) timeOf(event int) string {
	return start.Add(time.Duration(event) * time.Second / time.Duration(g.PerSecond)).Format("2006-01-02T15:04:05.000Z")
}

// word returns letters, from half to one and a half times as many as length.
func (g *generator) word(length int) string {
	var word strings.Builder
	for range length/2 + g.random.IntN(length+1) {
		word.WriteByte('a' + byte(g.random.IntN(26)))
	}
	return word.String()
}

func (g *generator) oneOf(texts []string) string { return texts[g.random.IntN(len(texts))] }

// price is spread evenly over six orders of magnitude.
func (g *generator) price() int { return int(math.Round(100 * math.Pow(10, 6*g.random.Float64()))) }

// recent returns an id: with a chance of hot the newest hot one, and otherwise one of the newest few.
func (g *generator) recent(newest, few int, hot float64) int {
	if g.random.Float64() < hot {
		return firstID + newest/hotEvery*hotEvery
	}
	oldest := max(newest-few, 0)
	return firstID + oldest + g.random.IntN(newest-oldest+1+lead)
}

func newestAuction(event int) int {
	return event/cycle*auctionsPerCycle + min(event%cycle, auctionsPerCycle) - 1
}

func (g *generator) person(dst []byte, event int) []byte {
	card := g.random.Int64N(1e16)
	return fmt.Appendf(dst, `{"id":%d,"name":"%s %s","emailAddress":"%s@%s.example","creditCard":"%016d","city":"%s","state":"%s","dateTime":"%s","extra":"%s"}`+"\n",
		firstID+event/cycle, g.oneOf(firstNames), g.oneOf(lastNames), g.word(7), g.word(5), card, g.oneOf(cities), g.oneOf(states), g.timeOf(event), g.word(140))
}

func (g *generator) auction(dst []byte, event int) []byte {
	// It lasts, on average, until openAuctions more have begun.
	last, initial := event+1+g.random.IntN(2*openAuctions*cycle/auctionsPerCycle), g.price()
	return fmt.Appendf(dst, `{"id":%d,"itemName":"%s","description":"%s","initialBid":%d,"reserve":%d,"dateTime":"%s","expires":"%s","seller":%d,"category":%d,"extra":"%s"}`+"\n",
		firstID+newestAuction(event), g.word(12), g.word(50), initial, initial+g.price(), g.timeOf(event), g.timeOf(last),
		g.recent(event/cycle, activePeople, 0.75), 10+g.random.IntN(categories), g.word(390))
}

func (g *generator) bid(dst []byte, event int) []byte {
	number := g.random.IntN(channels)
	channel := fmt.Sprint("channel-", number)
	if g.random.IntN(2) == 0 {
		number %= len(hotChannels)
		channel, number = hotChannels[number], channels+number
	}
	return fmt.Appendf(dst, `{"auction":%d,"bidder":%d,"price":%d,"channel":"%s","url":"%s","dateTime":"%s","extra":"%s"}`+"\n",
		g.recent(newestAuction(event), openAuctions, 0.5), g.recent(event/cycle, activePeople, 0.75), g.price(), channel, g.urls[number], g.timeOf(event), g.word(68))
}
