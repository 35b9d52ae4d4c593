topics:
  - slug: decisions
    title: Decisions
    description: What was chosen, why, and what was rejected.
  - slug: flows
    title: Flows
    description: How work crosses files, from start to end.
  - slug: pitfalls
    title: Pitfalls
    description: Failures with their causes, and what must stay true.
  - slug: stack
    title: Stack
    description: What the project is built on, and how it uses it.
