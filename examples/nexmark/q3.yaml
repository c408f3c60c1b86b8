# Local item suggestion: who sells in one category, in three states?
input:
  paths: ${NEXMARK:-data}/auction/
steps:
  - where: category == 10
  - join: ${NEXMARK:-data}/person/
    as: p
    on: id = seller
  - where: p.state in ["OR", "ID", "CA"]
  - select: name = p.name, city = p.city, state = p.state, id
