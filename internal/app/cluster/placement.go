package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
)

// A placement says which worker runs each partition, by its lane. Like the queue it is only a hint.
type placement map[int]string

// balanced returns a placement in which the workers have equal shares of each shuffle, and as few
// partitions as possible have moved.
func (was placement) balanced(shuffles [][]int, workers []string) placement {
	now, total := placement{}, map[string]int{}
	for _, lanes := range shuffles {
		shares := map[string][]int{}
		var free []int
		for _, lane := range lanes {
			if owner := was[lane]; slices.Contains(workers, owner) {
				shares[owner] = append(shares[owner], lane)
			} else {
				free = append(free, lane)
			}
		}
		byLoad := func(a, b string) int { return cmp.Or(len(shares[a])-len(shares[b]), total[a]-total[b]) }
		for {
			least, most := slices.MinFunc(workers, byLoad), slices.MaxFunc(workers, byLoad)
			if n := len(shares[most]); len(free) == 0 && n > len(shares[least])+1 {
				free, shares[most] = []int{shares[most][n-1]}, shares[most][:n-1]
			} else if len(free) == 0 {
				break
			}
			shares[least], free = append(shares[least], free[0]), free[1:]
		}
		for worker, share := range shares {
			total[worker] += len(share)
			for _, lane := range share {
				now[lane] = worker
			}
		}
	}
	return now
}

// A placer tells the workers, at each heartbeat, which partitions to run.
type placer struct {
	*Worker
	last placement
	// drained has the lanes of the partitions that a replay has finished.
	drained sync.Map
}

// start places partitions until stop is called.
func (p *placer) start(ctx context.Context) (stop func()) {
	if p.shuffles == nil {
		return func() {}
	}
	place := func(ctx context.Context) { p.logTransient(ctx, p.place(ctx)) }
	place(ctx)
	return everyHeartbeat(ctx, place)
}

func (p *placer) place(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	present, err := p.workers(ctx)
	if err != nil {
		return err
	}
	workers, was := []string{p.id}, placement{}
	for _, worker := range present {
		if worker.ID != p.id && worker.ID != "" {
			workers = append(workers, worker.ID)
		}
		for _, lane := range worker.Partitions {
			was[lane] = worker.ID // which is all that a new leader knows
		}
	}
	maps.Copy(was, p.last)
	var shuffles [][]int
	for i := range p.program.Shuffles() {
		shuffles = append(shuffles, p.partitionsOf(i))
	}
	p.last = was.balanced(shuffles, workers)
	running := maps.Clone(p.last)
	maps.DeleteFunc(running, func(lane int, _ string) bool { return p.isDrained(lane) })
	return p.conn.Publish(p.subject("placement"), encode(running))
}

func (p *placer) isDrained(lane int) bool {
	_, drained := p.drained.Load(lane)
	return drained
}
