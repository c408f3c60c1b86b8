# New users: who opened an auction in the same ten seconds in which they joined?
input:
  paths: ${NEXMARK:-data}/auction/
steps:
  - join: ${NEXMARK:-data}/person/
    as: p
    on: id = seller
    time: dateTime
    within: 10s
  - set: starttime = trunc_time(dateTime, "10s")
  - where: starttime == trunc_time(p.dateTime, "10s")
  - select: id = seller, name = p.name, starttime
  - distinct: id
    time: starttime
    within: 10s
