version: 1
name: quakes
parameters:
  input: {type: path}
  output: {type: path}
types:
  quake:
    content: json
    attributes: {quake.id: string, magnitude: decimal, place: "string?"}
processors:
  read:
    type: GetFile
    properties: {directory: "#{input}", glob: earthquakes.json}
  split:
    type: SplitJson
    properties: {path: "$.features[*]"}
  extract:
    type: EvaluateJsonPath
    properties:
      attributes: {quake.id: $.id, magnitude: $.properties.mag, place: $.properties.place}
    provides: {quake.id: string, magnitude: decimal}
  route:
    type: RouteOnAttribute
    properties:
      routes: {strong: "${magnitude:ge(4.5)}"}
    drop: [unmatched]
  save:
    type: PutFile
    requires: {quake.id: string}
    properties: {directory: "#{output}", filename: "${quake.id}.json"}
connections:
  - {from: read, to: split}
  - {from: split, to: extract}
  - {from: extract, to: route, type: quake}
  - {from: route.strong, to: save}
