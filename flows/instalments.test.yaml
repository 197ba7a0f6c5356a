# yaml-language-server: $schema=../schemas/test.schema.json
flow: instalments.yaml
tests:
  - name: the instalments add up, and a bad invoice costs no other
    given:
      read:
        - file: data/invoices/march.csv
    expect:
      save:
        - content: |
            invoice,due,amount
            R-0041,2026-03-16,33.33
            R-0041,2026-04-15,33.33
            R-0041,2026-05-15,33.34
            R-0043,2027-01-03,19.99
      reject:
        - error: "line 3: ValueError: an invoice cannot be paid in 0 months"

  - name: the first due date is a parameter
    parameters: {first_due: 0}
    given:
      read:
        - content: |
            invoice,issued,total,months
            R-1,2026-03-02,5.00,1
    expect:
      save:
        - content: |
            invoice,due,amount
            R-1,2026-03-02,5.00

  - name: an amount with fractions of a cent breaks the writer's fields
    given:
      read:
        - content: |
            invoice,issued,total,months
            R-1,2026-03-02,10.005,2
    expect:
      save: []
      reject:
        - error: not of type `decimal(12,2)`
