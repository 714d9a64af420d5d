# The MeritOpt paper's Sami into Finnish (Appendix A), with M2M100. It needs a GPU, and your own copy of the
# Finno-Ugric corpora: run `fedmt init meritopt-sami > mine.yaml`, and name the files there.
target: sms  # Skolt Sami; the others are North, South and Inari Sami
into: fin
clients:
  sms: sms-fin.tsv
  sme: sme-fin.tsv
  sma: sma-fin.tsv
  smn: smn-fin.tsv
valid: sms-fin-valid.tsv
test: sms-fin-test.tsv
model:
  name: facebook/m2m100_418M
  label_smoothing: 0
  related: {sms: fi, sme: fi, sma: fi, smn: fi}  # M2M100 has no Sami, so each gets a new token
filters: {min_words: 5, max_words: 256, matching_numbers: true, plain_characters: true}
batch: {sentences: 64}
budget: {batches: 200000}  # the paper trains until the score stops improving
validation: {times: 200, patience: 10, averaging: 0}
scoring: {spbleu: flores101}
strategy:
  name: meritopt
  weighting: {steps: 5, lr: 0.1}
  optimizer: {lr: 3.0e-5, final: 0.3333, beta1: 0.9, beta2: 0.98, warmup: 0}
