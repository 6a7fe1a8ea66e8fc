version: 1
name: A caller books a table and pays the deposit
to: "+12025550177"
steps:
  - interrupt: "Book a table for four at eight tomorrow evening, for Grace."
  - expect: {says: "Grace"}
  - say: "Yes, that is correct."
  - expect:
      tool: {name: book_table, arguments: {party_size: 4}}
      says: "card"
  - press: "4242 4242 4242 4242 #"
  - expect: {tool: pay_deposit}
