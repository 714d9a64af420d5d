# The default against the two baselines to beat, each as tuned on validation, at the full budget.
base: kirundi
seeds: 3
strategies:
  meritfed: []
  pooled-then-target: []
  target-only: [strategy.name=target-only, model.dropout=0.3]
