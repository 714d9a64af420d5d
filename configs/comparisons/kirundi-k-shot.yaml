# The gain from helper languages when the target has only k training pairs.
base: kirundi
overrides: [budget.batches=3000, validation.times=6]
seeds: 1
strategies: {meritfed: [], fedmeta: [], target-only: []}
sweep:
  strategy.shots: [32, 256]
