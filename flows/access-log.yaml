# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: access-log
description: Appends a web server's failed requests to one JSON Lines file for each day.
parameters:
  input: {type: path, default: data/logs}
  output: {type: path, default: out/access-log}
processors:
  read:
    type: GetFile
    properties: {directory: "#{input}", glob: "*.log"}
  split: {type: SplitText, properties: {skip_blank: true}}
  parse:
    type: ExtractText
    properties:
      pattern: '^(?P<client>\S+) \S+ \S+ \[(?P<time>[^\]]+)\] "(?P<method>\S+) (?P<url>\S+)[^"]*" (?P<status>\d{3}) '
    provides: {status: int}
  route:
    type: RouteOnAttribute
    properties:
      routes: {failed: "${status:ge(400)}"}
    drop: [unmatched]
  date:
    type: UpdateAttribute
    properties:
      set:
        day: "${time:toDate('dd/MMM/yyyy:HH:mm:ss Z'):format('yyyy-MM-dd')}"
  encode:
    type: AttributesToJson
    properties:
      attributes: [time, client, method, url, status]
  save:
    type: PutFile
    properties: {directory: "#{output}", filename: "${day}.jsonl", if_exists: append, terminator: "\n"}
  unread:
    type: PutFile
    description: Lines that are not requests are kept for someone to look at.
    properties: {directory: "#{output}", filename: unread.log, if_exists: append, terminator: "\n"}
connections:
  - {from: read, to: split}
  - {from: split, to: parse}
  - {from: parse, to: route}
  - {from: parse.unmatched, to: unread}
  - {from: route.failed, to: date}
  - {from: date, to: encode}
  - {from: encode, to: save}
