# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: ship-logs
description: Gathers log files and syslog messages into compressed JSON Lines, with a folder for each day.
parameters:
  logs: {type: path, default: data/shop}
  address: {type: string, default: "127.0.0.1:5514"}
  output: {type: path, default: out/ship-logs}
processors:
  tail:
    type: TailFile
    description: A stack trace stays with the line that it belongs to.
    properties: {directory: "#{logs}", glob: "*.log", entry_start: '^\d{4}-', flush_after: 1s}
  parse:
    type: ExtractText
    properties: {pattern: '(?s)^(?P<time>\S+) (?P<level>[A-Z]+) (?P<message>.*?)\s*$'}
    provides: {time: timestamp}
  from_file:
    type: UpdateAttribute
    properties:
      set: {source: "${filename}", alarming: "${level:in('ERROR', 'FATAL')}"}
  listen:
    type: ListenSyslog
    properties: {address: "#{address}"}
  from_syslog:
    type: UpdateAttribute
    properties:
      set:
        time: "${syslog.timestamp}"
        source: "${syslog.hostname}"
        alarming: "${syslog.severity:le(3)}"
        message: "${syslog.body}"
  date:
    type: UpdateAttribute
    properties:
      set: {day: "${time:substring(0, 10)}"}
  encode:
    type: AttributesToJson
    properties:
      attributes: [time, source, alarming, message]
  merge:
    type: MergeContent
    properties: {by: [day], max_count: 10000, max_age: 1m, separator: "\n"}
  compress:
    type: CompressContent
    properties: {format: gzip}
  save:
    type: PutFile
    properties: {directory: "#{output}/${day}", filename: "${uuid}.jsonl.gz"}
  unread:
    type: PutFile
    description: What could not be read is kept for someone to look at.
    properties: {directory: "#{output}", filename: unread.log, if_exists: append, terminator: "\n"}
connections:
  - {from: tail, to: parse}
  - {from: parse, to: from_file}
  - {from: from_file, to: date}
  - {from: listen, to: from_syslog}
  - {from: from_syslog, to: date}
  - {from: date, to: encode}
  - {from: encode, to: merge}
  - {from: merge, to: compress}
  - {from: compress, to: save}
  - {from: tail.invalid, to: unread}
  - {from: listen.invalid, to: unread}
  - {from: parse.unmatched, to: unread}
  - {from: parse.failure, to: unread}
