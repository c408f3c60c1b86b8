# How many bids does each bidder make in ten seconds of processing time?
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - group-by: bidder
    agg: bids = count()
    window: 10s
    time: now()
