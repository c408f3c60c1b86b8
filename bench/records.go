package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A recordMaker appends the record with the number id to dst, with its line end.
type recordMaker func(dst []byte, random *rand.Rand, id int) []byte

const orderHeader = "id,ts,customer,status,category,qty,price,note\n"

var (
	statuses = []string{"COMPLETE", "COMPLETE", "COMPLETE", "PENDING", "PROCESSING", "CLOSED", "CANCELED", "ON_HOLD"}
	notes    = []string{"none", "gift", "leave at door", "call first", "fragile", "second attempt"}
	epoch    = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)
)

func pick(random *rand.Rand, choices []string) string { return choices[random.IntN(len(choices))] }

// eventTime returns a time that grows with id, but is up to 10 s out of order.
func eventTime(random *rand.Rand, id int) time.Time {
	return epoch.Add(time.Duration(id/20+random.IntN(10)) * time.Second)
}

func orderCells(random *rand.Rand, id int) []string {
	note := pick(random, notes)
	if random.IntN(20) == 0 {
		note = `"ring twice, ask for ""Sam"""`
	}
	cents := 100 + random.IntN(49900)
	return []string{
		strconv.Itoa(id), eventTime(random, id).Format(time.RFC3339), "c" + strconv.Itoa(random.IntN(10_000_000)), pick(random, statuses),
		"category-" + strconv.Itoa(random.IntN(1000)), strconv.Itoa(1 + random.IntN(20)),
		strconv.Itoa(cents/100) + "." + strconv.Itoa(100 + cents%100)[1:], note,
	}
}

// orders makes CSV rows of orders. If change is not nil, it alters the cells of each row.
func orders(lineEnd string, change func(cells []string, random *rand.Rand) []string) recordMaker {
	return func(dst []byte, random *rand.Rand, id int) []byte {
		cells := orderCells(random, id)
		if change != nil {
			cells = change(cells, random)
		}
		return append(append(dst, strings.Join(cells, ",")...), lineEnd...)
	}
}

func quoteAll(cells []string, _ *rand.Rand) []string {
	for i, cell := range cells {
		if cell[0] != '"' {
			cells[i] = `"` + cell + `"`
		}
	}
	return cells
}

func nonASCII(cells []string, random *rand.Rand) []string {
	phrases := []string{"позвонить перед доставкой", "配達前に電話してください", "αφήστε το στην πόρτα", "문 앞에 놓아 주세요"}
	cells[7] = pick(random, phrases) + " " + pick(random, phrases)
	return cells
}

const wideColumns = 200

func widen(cells []string, random *rand.Rand) []string {
	for len(cells) < wideColumns {
		cells = append(cells, strconv.Itoa(random.IntN(100_000)))
	}
	return cells
}

func wideHeader() string {
	header := []byte(strings.TrimSpace(orderHeader))
	for i := 8; i < wideColumns; i++ {
		header = fmt.Appendf(header, ",m%d", i)
	}
	return string(header) + "\n"
}

// events makes JSON objects. Their message is longer by about padding bytes.
func events(shuffled bool, padding int) recordMaker {
	filler := strings.Repeat(`a stack frame at some/file.go:123 in \"handler\"\n`, padding/50)
	return func(dst []byte, random *rand.Rand, id int) []byte {
		members := []string{
			`"id":` + strconv.Itoa(id),
			`"ts":"` + eventTime(random, id).Format(time.RFC3339) + `"`,
			`"type":"` + pick(random, []string{"view", "view", "click", "purchase", "logout"}) + `"`,
			fmt.Sprintf(`"user":{"id":%d,"country":"%s"}`, random.IntN(1_000_000), pick(random, []string{"de", "fr", "us", "jp"})),
			`"tags":["web","` + pick(random, notes) + `"]`,
			fmt.Sprintf(`"amount":%d.%02d`, random.IntN(500), random.IntN(100)),
			`"message":"said \"hello\" in a caf\u00e9\n` + filler + `"`,
			`"ok":true`,
		}
		if shuffled {
			random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		}
		return fmt.Appendf(dst, "{%s}\n", strings.Join(members, ","))
	}
}

func accessLine(dst []byte, random *rand.Rand, id int) []byte {
	agents := []string{
		"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0.0.0 Safari/537.36",
		"Mozilla/5.0 (Macintosh; Intel Mac OS X 10.15; rv:121.0) Gecko/20100101 Firefox/121.0", "curl/8.5.0",
	}
	section := pick(random, []string{"products", "products", "images", "images", "static", "static", "api/v1/users", "api/v1/orders", "search", "checkout"})
	return fmt.Appendf(dst, "198.18.%d.%d - - [%s] \"%s /%s/%d HTTP/1.1\" %s %d \"https://shop.example/%s\" \"%s\"\n",
		random.IntN(256), random.IntN(256), eventTime(random, id).Format("02/Jan/2006:15:04:05 -0700"), pick(random, []string{"GET", "GET", "GET", "POST"}),
		section, random.IntN(100_000), pick(random, []string{"200", "200", "200", "200", "200", "200", "304", "301", "404", "500"}),
		random.IntN(50_000), pick(random, vocabulary()), pick(random, agents))
}

func logfmtLine(dst []byte, random *rand.Rand, id int) []byte {
	return fmt.Appendf(dst, "ts=%s level=%s msg=\"%s\" took=%d user=u%d\n", eventTime(random, id).Format(time.RFC3339),
		pick(random, []string{"info", "info", "info", "warn", "error"}), pick(random, notes), random.IntN(2000), random.IntN(100_000))
}

var vocabulary = sync.OnceValue(func() (words []string) {
	random, seen := rand.New(rand.NewPCG(1, 1)), map[string]bool{}
	for len(words) < 50_000 {
		word := make([]byte, 2+random.IntN(9))
		for i := range word {
			word[i] = byte('a' + random.IntN(26))
		}
		if !seen[string(word)] {
			seen[string(word)], words = true, append(words, string(word))
		}
	}
	return words
})

func textLine(dst []byte, random *rand.Rand, _ int) []byte {
	words := vocabulary()
	ranks := rand.NewZipf(random, 1.05, 1, uint64(len(words)-1))
	for range 6 + random.IntN(14) {
		dst = append(append(dst, words[ranks.Uint64()]...), ' ')
	}
	dst[len(dst)-1] = '\n'
	return dst
}
