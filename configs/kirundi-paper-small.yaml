# The Kirundi paper's small model, with its settings (section 3.2), on public corpora in place of its own.
# Its learning rate is very low for a model trained from scratch: `fedmt train kirundi` does far better.
target: run
into: eng
clients:
  run:
    - public:corpora/tatoeba/eng-run/tatoeba-test-v2021-08-07.run
    - public:corpora/tatoeba/eng-run/tatoeba-test-v2021-08-07.eng
    # Part of this English is machine-translated, so no validation or test pair comes from it.
    - files: public:corpora/ijwi/metadata.csv
      train_only: true
      exclude: {Domain: [proverbs, jokes]}  # paraphrased rather than translated
  # Kinyarwanda, Kirundi's closest relative.
  kin:
    - public:corpora/digital-umuganda/kinyarwanda-english-corpus.tsv
    - {files: "public:corpora/digital-umuganda/kinyarwanda-english-corpus2.tsv", encoding: cp1252}
  lug: public:corpora/salt/sunbird-ug-lang-v1.0.jsonl
filters: {max_words: 11}
model: {name: bahdanau, label_smoothing: 0}
budget: {batches: 1000000}  # more than the rounds and epochs below use
validation: {times: 2000, averaging: 0}
strategy:
  name: fedmeta
  fedavg:
    rounds: 50
    weighting: {start: 0.5, every: 5}
    rule:
      epochs: 1
      optimizer: &adam
        {name: adam, lr: 1.0e-5, weight_decay: 1.0e-4, beta2: 0.999, epsilon: 1.0e-8, schedule: constant, warmup: 0}
  reptile: {rounds: 10, rule: {optimizer: {<<: *adam, beta1: 0}}}
  personalization: {epochs: 100, optimizer: *adam}
