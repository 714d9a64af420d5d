# What the corpus of kirundi-misaligned costs the strategies that cannot downweight it, on a short budget.
base: kirundi
overrides: [budget.batches=3000, validation.times=6]
seeds: 1
strategies:
  meritfed + misaligned:
    - &misaligned >-
      clients.misaligned={language: hun, misaligned_pairs: 37163,
      source: "public:corpora/tatoeba/eng-hun/tatoeba-test-v2021-08-07.hun",
      translation: "public:corpora/tatoeba/eng-hun/tatoeba-test-v2021-08-07.eng"}
  pooled-then-target + misaligned: [strategy.name=pooled-then-target, *misaligned]
  pooled + misaligned: [strategy.name=pooled, *misaligned]
  fedavg + misaligned: [strategy.name=fedavg, *misaligned]
  meritfed: []
  pooled-then-target: []
  pooled: []
  fedavg: []
