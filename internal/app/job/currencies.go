package job

import (
	"context"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

// compileCurrencies sets which amounts are numbers. A named input that says nothing else
// shares those of its pipeline, where its amounts meet those of the other inputs.
func (p *Program) compileCurrencies() (err error) {
	chosen := p.spec.Input.Currency
	if p.parent != nil && (chosen == "" || chosen == p.parent.spec.Input.Currency) {
		p.locale.Currencies = p.parent.locale.Currencies
		return nil
	}
	p.locale.Currencies, err = record.NewCurrencies(chosen)
	return err
}

// keepCurrencies saves the currency that each field has taken, so that amounts in another
// are still refused after a restart.
func (j *Job) keepCurrencies(records record.Stream) record.Stream {
	p := j.program
	if p.parent != nil || p.spec.Input.Currency != "" || !j.Pipeline.Durable() {
		return records
	}
	stage, currencies, saved := j.Pipeline.Stage("currencies"), p.locale.Currencies, 0
	stage.OnOpen(func(ctx context.Context) error {
		return stage.Scan(ctx, func(use string, sign []byte) error {
			currencies.Take(use, string(sign))
			saved++
			return nil
		})
	})
	save := func(_ context.Context, in, out *flow.Batch[record.Block]) error {
		out.Items = in.Items
		if in.Barrier == nil {
			return nil
		}
		if seen := currencies.Seen(); len(seen) > saved {
			for use, sign := range seen {
				stage.Put(use, []byte(sign))
			}
			saved = len(seen)
		}
		return nil
	}
	return flow.Apply(records, func() flow.Step[record.Block, record.Block] { return save })
}
