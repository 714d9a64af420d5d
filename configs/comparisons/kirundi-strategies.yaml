# Every strategy with its defaults, on a short budget and with one seed.
base: kirundi
overrides: [budget.batches=3000, validation.times=6]
seeds: 1
strategies:
  meritfed: []
  meritfed with local steps: [strategy.rounds=50]
  meritopt: []
  fedavg: []
  fedavg-optuna: []
  reptile: []
  perfedavg: []
  fedmeta: []
  target-only: []
  pooled: []
  helpers-only: []
  pooled-then-target: []
  helpers-then-target: []
