# yaml-language-server: $schema=../schemas/test.schema.json
flow: archive-to-s3.yaml
tests:
  - name: events of one kind share an object
    parameters: &parameters {endpoint: "https://s3.example.com"}
    given:
      read:
        - content: |
            {"kind": "click", "n": 1}
            {"kind": "purchase", "n": 2}
            {"kind": "click", "n": 3}
    expect:
      upload.success:
        - attributes: {kind: click, merge.count: 2, s3.bucket: archive}
        - attributes: {kind: purchase, merge.count: 1}

  - name: a kind cannot lead out of its folder
    parameters: *parameters
    given:
      read:
        - json: {kind: ../private}
    expect:
      upload.failure:
        - error: cannot be used
