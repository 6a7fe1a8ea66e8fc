version: 1
name: A private event goes to the front desk
to: "+12025550177"
steps:
  - expect: {says: "How can I help", within_ms: 2000}
  - say: "I would like to arrange a private event."
  - expect: {transferred_to: "+12025550150"}
