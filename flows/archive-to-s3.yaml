# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: archive-to-s3
description: >-
  Archives a stream of JSON events in a bucket, as gzipped batches under their kind and day. It needs
  the feature `s3`.
parameters:
  input: {type: path, default: data/events}
  endpoint: {type: string, description: "Such as https://s3.us-east-1.amazonaws.com"}
  region: {type: string, default: us-east-1}
  bucket: {type: string, default: archive}
  access_key: {type: secret, env: AWS_ACCESS_KEY_ID}
  secret_key: {type: secret, env: AWS_SECRET_ACCESS_KEY}
services:
  archive:
    type: S3
    properties:
      endpoint: "#{endpoint}"
      region: "#{region}"
      bucket: "#{bucket}"
      access_key: "#{access_key}"
      secret_key: "#{secret_key}"
processors:
  read:
    type: GetFile
    properties: {directory: "#{input}", glob: "*.jsonl"}
  split: {type: SplitText, properties: {skip_blank: true}}
  extract:
    type: EvaluateJsonPath
    properties:
      attributes: {kind: $.kind}
    provides: {kind: string}
  merge:
    type: MergeContent
    properties: {by: [kind], separator: "\n", max_size: 128 MiB, max_age: 10m}
  compress:
    type: CompressContent
    properties: {format: gzip}
  upload:
    type: PutS3Object
    properties:
      service: archive
      key: "events/${kind}/${now():format('yyyy/MM/dd')}/${uuid}.jsonl.gz"
      content_type: application/gzip
      metadata: {events: "${merge.count}"}
connections:
  - {from: read, to: split, type: {content: jsonl}}
  - {from: split, to: extract}
  - {from: extract, to: merge}
  - {from: merge, to: compress}
  - {from: compress, to: upload, back_pressure: {size: 20 GiB}}
