# Hot items: the auction with the most bids in the last ten seconds, every two seconds.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - group-by: auction
    agg: bids = count()
    window: 10s/2s
    time: dateTime
  - top: 1
    by: -bids, auction
  - select: window_start, auction, bids
