# The MeritOpt paper's claims about its own algorithm. Every run takes about 300 of Muon's steps, each on six
# batches, so the budgets differ by what the solver spends.
base: kirundi
overrides: [validation.times=10]
seeds: 1
strategies:
  pooled: [strategy.name=pooled, strategy.draws=6, budget.batches=1800]
  pooled-then-target: [strategy.name=pooled-then-target, strategy.draws=6, budget.batches=1800]
  meritopt: ["strategy={name: meritopt, optimizer: muon}", budget.batches=3300]
  meritopt at solver rate 0.01:
    ["strategy={name: meritopt, optimizer: muon, weighting: {lr: 0.01}}", budget.batches=3300]
  meritopt with 1 solver step:
    ["strategy={name: meritopt, optimizer: muon, weighting: {steps: 1}}", budget.batches=2100]
  meritopt with 256 target pairs: ["strategy={name: meritopt, optimizer: muon, shots: 256}", budget.batches=3300]
