version: 1
name: A caller checks a booking
to: "+12025550177"
steps:
  - expect: {says: "Oak Room"}
  - say: "I would like to check my booking. The reference is B 1."
  - expect: {tool: find_booking, says: "Ada"}
  - say: "That is all, thank you. Goodbye."
  - expect: {hangs_up: true}
