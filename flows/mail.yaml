# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: mail
description: A Python function takes the text out of each e-mail, which is filed by sender and day.
parameters:
  input: {type: path, default: data/mail}
  output: {type: path, default: out/mail}
processors:
  read:
    type: GetFile
    properties: {directory: "#{input}", glob: "*.eml"}
  parse:
    type: ExecutePython
    properties: {file: mail.py}
    provides: {sender: string, day: date}
  save:
    type: PutFile
    properties: {directory: "#{output}/${sender}/${day}", filename: "${filename}.txt"}
connections:
  - {from: read, to: parse}
  - {from: parse, to: save}
