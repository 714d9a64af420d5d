# The Kirundi paper's NLLB setting (section 3.2): FLORES-200, equal weights, full fine-tuning. It needs a GPU.
# NLLB's licence, CC-BY-NC-4.0, forbids commercial use.
target: run
into: eng
clients:
  run:
    - public:corpora/flores200/run_Latn.dev
    - public:corpora/flores200/eng_Latn.dev
    - public:corpora/flores200/run_Latn.devtest
    - public:corpora/flores200/eng_Latn.devtest
  kin:
    - public:corpora/flores200/kin_Latn.dev
    - public:corpora/flores200/eng_Latn.dev
    - public:corpora/flores200/kin_Latn.devtest
    - public:corpora/flores200/eng_Latn.devtest
  lug:
    - public:corpora/flores200/lug_Latn.dev
    - public:corpora/flores200/eng_Latn.dev
    - public:corpora/flores200/lug_Latn.devtest
    - public:corpora/flores200/eng_Latn.devtest
  bem:
    - public:corpora/flores200/bem_Latn.dev
    - public:corpora/flores200/eng_Latn.dev
    - public:corpora/flores200/bem_Latn.devtest
    - public:corpora/flores200/eng_Latn.devtest
model: {name: facebook/nllb-200-distilled-600M, label_smoothing: 0}
budget: {batches: 1000000}  # more than the rounds and epochs below use
validation: {times: 2000, averaging: 0}
strategy:
  name: fedmeta
  fedavg:
    rounds: 50
    weighting: {name: fixed, by: equal}
    rule:
      epochs: 1
      optimizer: &adam
        {name: adam, lr: 1.0e-5, weight_decay: 1.0e-4, beta2: 0.999, epsilon: 1.0e-8, schedule: constant, warmup: 0}
  reptile: {rounds: 10, rule: {optimizer: {<<: *adam, beta1: 0}}}
  personalization: {epochs: 100, optimizer: *adam}
