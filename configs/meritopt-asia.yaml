# The MeritOpt paper's South East Asian setting (Appendix A), with M2M100. It needs a GPU, and your own copy of
# WMT21's Small Track 2: run `fedmt init meritopt-asia > mine.yaml`, and name the files there.
target: jav
into: eng
clients:
  jav: jav-eng.tsv
  ind: ind-eng.tsv
  msa: msa-eng.tsv
  tgl: tgl-eng.tsv
  tam: tam-eng.tsv
valid: jav-eng-valid.tsv
test: jav-eng-test.tsv
model: {name: facebook/m2m100_418M, label_smoothing: 0, languages: {tgl: tl}}
filters: {min_words: 5, max_words: 256, matching_numbers: true, plain_characters: true}
batch: {sentences: 64}
budget: {batches: 200000}  # the paper trains until the score stops improving
validation: {times: 200, patience: 10, averaging: 0}
scoring: {spbleu: flores101}
strategy:
  name: meritopt
  weighting: {steps: 5, lr: 0.1}
  optimizer: {lr: 3.0e-5, final: 0.3333, beta1: 0.9, beta2: 0.98, warmup: 0}
