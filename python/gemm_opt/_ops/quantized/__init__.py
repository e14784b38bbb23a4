"""`QuantizedWeight`, `Int4Weight` and the products with them."""
