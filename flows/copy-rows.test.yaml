# yaml-language-server: $schema=../schemas/test.schema.json
flow: copy-rows.yaml
tests:
  - name: each row of a page is written, unless it has no key
    given:
      read:
        - content: |
            {"id":1,"status":"paid","total":"249.90","updated_at":"2026-03-02T08:14:00.000001Z"}
            {"id":2,"status":null,"total":"17.10","updated_at":"2026-03-02T08:14:00.000001Z"}
            {"status":"open"}
    expect:
      write.success:
        - attributes: {record.count: 2}
      write.invalid:
        - error: "`id` has no value"
