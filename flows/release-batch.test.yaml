# yaml-language-server: $schema=../schemas/test.schema.json
flow: release-batch.yaml
tests:
  - name: approved files are numbered, and an order is delivered once
    given:
      read:
        - attributes: {filename: monday.csv}
          content: "shop,order\nnorth,1\nsouth,1\nnorth,1\n"
        - attributes: {filename: tuesday.csv}
          content: "shop,order\nsouth,1\nsouth,2\n"
      approvals:
        - attributes: {filename: monday.csv.ok}
        - attributes: {filename: tuesday.csv.ok}
    expect:
      save:
        - attributes: {sequence: 1, orders: 2}
          content: "shop,order\nnorth,1\nsouth,1\n"
        - attributes: {sequence: 2, orders: 3}
          content: "shop,order\nsouth,2\n"

  - name: a file that nobody approves expires
    given:
      read:
        - attributes: {filename: monday.csv}
          content: "shop,order\nnorth,1\n"
      approvals:
        - attributes: {filename: tuesday.csv.ok}
    expect:
      wait.expired: [{attributes: {wait.key: monday.csv}}]
      save: []
