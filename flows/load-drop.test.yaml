# yaml-language-server: $schema=../schemas/test.schema.json
flow: load-drop.yaml
tests:
  - name: a row with a bad number is set aside, and the others go to the table
    given:
      read:
        - content: |
            SKU,Name,On hand,Price
            00417,Hinge,40,4.10
            01181,Wall plug,some,0.95
    expect:
      load.success:
        - attributes: {record.count: 1}
      reject:
        - json:
            line: 3
            raw: 01181,Wall plug,some,0.95
            reason: "`On hand` is `some`, which is not of type `int`"

  - name: a row of sums is no product
    given:
      read:
        - content: |
            SKU,Name,On hand,Price
            00417,Hinge,40,4.10
            Total,,40,4.10
    expect:
      load.success:
        - attributes: {record.count: 1}
      reject:
        - json: {line: 3, raw: "Total,,40,4.10", reason: "`Name` has no value"}

  - name: a file without the key fails as a whole
    given:
      read:
        - content: |
            Name,On hand,Price
            Hinge,40,4.10
    expect:
      load.failure:
        - error: the header has no column `SKU`
