# yaml-language-server: $schema=../schemas/test.schema.json
flow: partner-drop.yaml
tests:
  - name: good orders are filed under the partner's day, and the others are set aside
    given:
      read:
        - file: data/partner/orders-week-10.csv
    expect:
      save:
        - attributes: {day: 2026-03-02, record.count: 2}
          content: |
            Order,Placed,Customer,Postcode,Quantity,Amount,Status
            P-2001,2026-03-02T08:14:00Z,Bäckerei Lindner,01067,12,148.80,paid
            P-2002,2026-03-02T22:40:00Z,Roth; Söhne,80331,200,1249.00,open
        - attributes: {day: 2026-03-03, record.count: 2}
          content: |
            Order,Placed,Customer,Postcode,Quantity,Amount,Status
            P-2003,2026-03-02T23:20:00Z,Café Nord,20095,3,17.10,paid
            P-2006,2026-03-03T15:45:00Z,Mensa Süd,70173,40,396.00,shipped
      reject:
        - attributes: {record.count: 3}
          error: the first at line 5

  - name: a column that the partner adds is not filed
    given:
      read:
        - content: |
            Order;Placed;Customer;Postcode;Quantity;Amount;Status;Remarks
            P-1;02.03.2026 09:14;Lindner;01067;1;1,00;paid;checked
    expect:
      save:
        - content: |
            Order,Placed,Customer,Postcode,Quantity,Amount,Status
            P-1,2026-03-02T08:14:00Z,Lindner,01067,1,1.00,paid

  - name: a reject has its line, its text and the reason
    given:
      read:
        - content: |
            Order;Placed;Customer;Postcode;Quantity;Amount;Status
            P-1;02.03.2026 09:14;Lindner;1067;1;1,00;paid
    expect:
      save: []
      reject:
        - json:
            line: 2
            raw: P-1;02.03.2026 09:14;Lindner;1067;1;1,00;paid
            reason: it breaks the rule `the postcode has five digits`

  - name: a file in another form fails as a whole, and says why
    given:
      read:
        - content: |
            Order;Placed;Customer;Postcode;Quantity;Amount,EUR;Status
        - content: |
            Order;Placed;Customer;Zip;Quantity;Amount;Status
    expect:
      validate.failure:
        - error: cannot tell what separates the cells
        - error: the header has no column `Postcode`
