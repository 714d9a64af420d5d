# The same as kirundi-headline, with the defaults that were chosen on Kirundi.
base: javanese
seeds: 3
strategies:
  meritfed: []
  pooled-then-target: []
  target-only: [strategy.name=target-only, model.dropout=0.3]
