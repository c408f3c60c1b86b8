# Log to the file system: every bid, in a folder for its day and minute.
input:
  paths: ${NEXMARK:-data}/bid/
steps:
  - select: auction, bidder, price, dateTime, extra, dt = format_time(dateTime, "%F"), hm = format_time(dateTime, "%H%M")
outputs:
  - to: ${NEXMARK_OUT:-out}/
    partition-by: dt, hm
