package main

import (
	"fmt"
)

// largeSortProbe sorts ten times -size, which is 5 GiB by default, in as much memory as -size.
var largeSortProbe = probe{"A sort of 5 GiB under --max-memory 512MiB", withinTheLimit, (*bench).largeSort}

func (b *bench) largeSort() (string, error) {
	t, err := b.newTrial(job{data: "orders-tenfold", flags: []string{"--sort", "-price,id"}, compared: "row_number() OVER (), id, customer, " + money("price")})
	if err != nil {
		return "", err
	}
	return b.underLimit(t, fmt.Sprintf("%dMiB", max(b.mebibytes, 128)), "", "FROM "+t.expand(sqlCSV)+" ORDER BY price DESC, id")
}
