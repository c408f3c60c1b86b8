# User sessions: how many bids does a bidder make before a pause of ten seconds?
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - group-by: bidder
    agg: bids = count()
    session: 10s
    time: dateTime
    lateness: ${LATENESS:-0s}
