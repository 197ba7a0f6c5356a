# yaml-language-server: $schema=../schemas/test.schema.json
flow: payments.yaml
tests:
  - name: an invoice is paired with its payment, and one without a payment stays open
    given:
      invoices:
        - content: |
            {"invoice": 17, "due": 49.90}
            {"invoice": 18, "due": 5.00}
      bank:
        - content: |
            reference,amount
            17,49.90
    expect:
      match.right:
        - content: |
            reference,amount
            17,49.90
      paid:
        - json:
            left: {invoice: 17, due: 49.90}
            right: {reference: 17, amount: 49.90}
            in_full: true
      open:
        - json: {invoice: 18, due: 5.00}

  - name: a payment for no invoice is set aside
    given:
      match.right:
        - content: |
            reference,amount
            99,1.00
    expect:
      match.left: []
      match.unmatched_right:
        - error: no record of `left` had the same key
      paid: []
