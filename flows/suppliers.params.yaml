# For a look at the table by eye: flowfile run --once flows/suppliers.yaml --params flows/suppliers.params.yaml
output: out/suppliers-preview
table: {format: csv, columns: [sku, price, supplier]}
extension: csv
