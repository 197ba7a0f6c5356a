version: 1
name: outer
description: Each way to write an instance, and a parameter in the place of lists and maps.
parameters:
  settings: {type: map, default: {columns: [sku, qty]}}
  source: {type: map, default: {count: 1}}
  outputs: {type: list, default: [rest]}
  ending: {type: map, default: {type: Discard}}
  link: {type: map, default: {from: second.rows, to: end}}
processors:
  make: {type: GenerateFlowFile, properties: "#{source}"}
  first: {use: inner.yaml, with: "#{settings}", drop: "#{outputs}", was: earlier}
  second:
    use: inner.yaml
    description: It keeps the state of a step that was here.
    with: {columns: [qty, sku], writer: {format: csv}}
    was: {shape: convert}
    drop: [rest]
  end: "#{ending}"
connections:
  - {from: make, to: first}
  - {from: make, to: second.raw}
  - {from: first.rows, to: end}
  - "#{link}"
