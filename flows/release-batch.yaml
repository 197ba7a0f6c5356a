# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: release-batch
description: >-
  Holds each file of orders until a file with the same name and `.ok` approves it. Then it drops the
  orders that were sent before, and numbers the files that it delivers.
parameters:
  input: {type: path, default: data/batches}
  output: {type: path, default: out/release-batch}
processors:
  read:
    type: GetFile
    properties: {directory: "#{input}", glob: "*.csv"}
  approvals:
    type: GetFile
    properties: {directory: "#{input}", glob: "*.ok"}
  wait:
    type: Wait
    properties:
      key: "${filename}"
      signal_key: "${filename:substringBeforeLast('.')}"
      expire_after: 2d
  unique:
    type: DetectDuplicate
    properties: {reader: {format: csv}, writer: {format: csv}, fields: [shop, order], max_age: 90d}
    drop: [duplicate]
  number:
    type: UpdateAttribute
    properties:
      state: {initial: {sequence: 0, orders: 0}}
      set:
        sequence: "${state.sequence:plus(1)}"
        orders: "${state.orders:plus(${record.count})}"
  rename:
    type: UpdateAttribute
    properties:
      set: {filename: "${sequence:padLeft(6, '0')}.csv"}
  save:
    type: PutFile
    properties: {directory: "#{output}"}
connections:
  - {from: read, to: wait.data}
  - {from: approvals, to: wait.signal}
  - {from: wait, to: unique}
  - {from: unique.non-duplicate, to: number}
  - {from: number, to: rename}
  - {from: rename, to: save}
