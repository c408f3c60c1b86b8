package untuned

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

// Header is that of the trips as CSV.
const Header = "id,ts,city,route,rider,seats,fare,rating,paid,remark\n"

var (
	syllables = []string{"ba", "ken", "lo", "mir", "sta", "vo", "dun", "el", "pra", "sum"}
	remarks   = []string{"smooth ride", "late pickup", "driver was kind", "lost a bag", "long wait, then fast", "too warm", "no change for cash", "ok"}
	firstTrip = time.Date(2025, 3, 1, 0, 0, 0, 0, time.UTC)
)

// name spells a number, so that names differ in length.
func name(n int) (spelled string) {
	for _, digit := range strconv.Itoa(n) {
		spelled += syllables[digit-'0']
	}
	return spelled
}

// Trip appends one trip as a row of CSV. A tenth of the trips have no rating.
func Trip(dst []byte, random *rand.Rand, id int) []byte {
	city, rating, remark := name(10+random.IntN(40)), "", remarks[random.IntN(len(remarks))]
	if random.IntN(10) > 0 {
		rating = fmt.Sprintf("%.3f", 1+4*random.Float64())
	}
	if strings.Contains(remark, ",") {
		remark = `"` + remark + `"`
	}
	return fmt.Appendf(dst, "%d,%s,%s,%s-%d,%d,%d,%.2f,%s,%t,%s\n",
		id, firstTrip.Add(time.Duration(id+random.IntN(30))*time.Second).Format(time.DateTime), strings.ToUpper(city[:1])+city[1:],
		name(random.IntN(50)), random.IntN(100), 100_000+random.IntN(300_000), 1+random.IntN(8), 3+random.ExpFloat64()*20, rating, random.IntN(4) > 0, remark)
}
