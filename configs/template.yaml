# A fedmt configuration. Name your own files, inspect them with `fedmt check THIS-FILE`,
# then run `fedmt train THIS-FILE`.

target: run                    # the target language, by code or name
into: eng                      # or `from: eng`, to translate into the target

clients:                       # one corpus each; paths are relative to this file
  run: kirundi.csv             # a client's name is its language
  kin: [part1.tsv, part2.tsv]
  lug: [train.lug, train.eng]  # names that differ only by language code are an aligned pair
  # bem: {source: a.txt, translation: b.txt}
  # parish: {language: run, files: list.xlsx, columns: [Ikirundi, Icongereza], max_pairs: 500}

# The rest is optional. A run's config.yaml lists every setting with its value.
# valid: kirundi-valid.tsv     # if omitted: split from the target's corpus
# test: kirundi-test.tsv
# strategy: {name: meritfed}   # or meritopt, fedavg, fedmeta, pooled, target-only ...
# model: {name: facebook/nllb-200-distilled-600M, lora: {rank: 16}}  # needs a GPU
# budget: {minutes: 15}        # or batches
# runtime: local               # in one process, without Ray
# seed: 1
