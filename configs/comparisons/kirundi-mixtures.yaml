# Aggregation weights tuned by Optuna, against equal weights and weights by size.
base: kirundi
overrides: [budget.batches=3000, validation.times=6]
seeds: 1
strategies:
  fedmeta: []
  fedmeta with equal weights: [strategy.name=fedmeta, "strategy.fedavg.weighting={name: fixed, by: equal}"]
  fedmeta by size: [strategy.name=fedmeta, "strategy.fedavg.weighting={name: fixed, by: size}"]
