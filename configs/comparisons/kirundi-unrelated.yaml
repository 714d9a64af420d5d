# The effect of a distant helper language. Hungarian is unrelated; the Kirundi paper replaces Luganda with Swahili.
base: kirundi
overrides: [budget.batches=3000, validation.times=6]
seeds: 1
strategies:
  fedmeta with Luganda:
    - strategy.name=fedmeta
    - strategy.fedavg.clients=[kin, bem, lug]
    - strategy.reptile.clients=[kin, bem, lug]
  fedmeta with Swahili:
    - strategy.name=fedmeta
    - strategy.fedavg.clients=[kin, bem, swh]
    - strategy.reptile.clients=[kin, bem, swh]
  meritfed: []
  meritfed without Hungarian: ["strategy.clients=[run, kin, lug, swh, bem]"]
