package main

import (
	"context"
	"log"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

// tasks has a function for each name that a job of the benchmark gives as its task.
var tasks = map[string]func(*job){
	"contains":   func(j *job) { keepLines(j, func(line string) bool { return strings.Contains(line, j.argument) }) },
	"matches":    func(j *job) { keepLines(j, regexp.MustCompile(j.argument).MatchString) },
	"filter":     filter,
	"notes":      notes,
	"purchases":  purchases,
	"questions":  questions,
	"json":       func(j *job) { write(j, read(j, codec.CSV[order]()), codec.JSON[order]()) },
	"parquet":    func(j *job) { write(j, read(j, codec.CSV[order]()), codec.Parquet[order]()) },
	"partitions": partitions,
	"lookup":     lookup,
	"sizes":      sizes,
	"categories": func(j *job) { sumByCategory(j, codec.CSV[byCategory]()) },
	"columns":    func(j *job) { sumByCategory(j, codec.Parquet[byCategory]()) },
	"customers":  sumByCustomer,
	"statuses":   statuses,
	"words":      words,
	"minutes":    minutes,
	"distinct":   distinct,
}

type order struct {
	ID       int64     `json:"id" parquet:"id"`
	TS       time.Time `json:"ts" parquet:"ts"`
	Customer string    `json:"customer" parquet:"customer"`
	Status   string    `json:"status" parquet:"status"`
	Category string    `json:"category" parquet:"category"`
	Qty      int64     `json:"qty" parquet:"qty"`
	Price    float64   `json:"price" parquet:"price"`
	Note     string    `json:"note" parquet:"note"`
}

func keepLines(j *job, keep func(string) bool) {
	write(j, operators.Filter(read(j, codec.Lines()), keep), codec.Lines())
}

func filter(j *job) {
	type sale struct {
		ID       int64   `csv:"id"`
		Customer string  `csv:"customer"`
		Price    float64 `csv:"price"`
	}
	type order struct {
		sale
		Status string
	}
	orders := operators.Filter(read(j, codec.CSV[order]()), func(o order) bool { return o.Status == "COMPLETE" && o.Price > 100 })
	write(j, operators.Map(orders, func(o order) sale { return o.sale }), codec.CSV[sale]())
}

func notes(j *job) {
	type note struct {
		ID   int64  `csv:"id"`
		Note string `csv:"note"`
	}
	write(j, operators.Filter(read(j, codec.CSV[note]()), func(n note) bool { return strings.Contains(n.Note, j.argument) }), codec.CSV[note]())
}

func purchases(j *job) {
	type event struct {
		ID   int64  `json:"id"`
		Type string `json:"type"`
		User struct {
			ID int64 `json:"id"`
		} `json:"user"`
		Amount float64 `json:"amount"`
	}
	type purchase struct {
		ID     int64   `json:"id"`
		UserID int64   `json:"user_id"`
		Amount float64 `json:"amount"`
	}
	events := operators.Filter(read(j, codec.JSON[event]()), func(e event) bool { return e.Type == "purchase" })
	write(j, operators.Map(events, func(e event) purchase { return purchase{e.ID, e.User.ID, e.Amount} }), codec.JSON[purchase]())
}

func questions(j *job) {
	type question struct {
		Question string `json:"question"`
	}
	type problem struct {
		question
		Answer string `json:"answer"`
	}
	problems := operators.Filter(read(j, codec.JSON[problem]()), func(p problem) bool { return strings.Contains(p.Answer, j.argument) })
	write(j, operators.Map(problems, func(p problem) question { return p.question }), codec.JSON[question]())
}

func partitions(j *job) {
	type item struct {
		ID       int64  `csv:"id"`
		Category string `csv:"category"`
		Qty      int64  `csv:"qty"`
	}
	j.output.PartitionBy = []string{"category"}
	write(j, read(j, codec.CSV[item]()), codec.CSV[item]())
}

func lookup(j *job) {
	type category struct{ Category, Department string }
	departments := map[string]string{}
	table := fs.Read(flow.New(flow.Options{}), codec.CSV[category](), j.argument)
	if err := operators.ForEach(context.Background(), table, func(c category) error { departments[c.Category] = c.Department; return nil }); err != nil {
		log.Fatal(err)
	}
	type order struct {
		ID       int64
		Category string
	}
	type placed struct {
		ID         int64  `csv:"id"`
		Department string `csv:"department"`
	}
	write(j, operators.Map(read(j, codec.CSV[order]()), func(o order) placed { return placed{o.ID, departments[o.Category]} }), codec.CSV[placed]())
}

func sizes(j *job) {
	type size struct {
		Path string `csv:"path"`
		Size int    `csv:"size"`
	}
	write(j, operators.Map(read(j, codec.Files()), func(f codec.File) size { return size{f.Path, utf8.RuneCount(f.Content)} }), codec.CSV[size]())
}
