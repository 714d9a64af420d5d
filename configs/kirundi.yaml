# Kirundi into English, helped by four Bantu languages and by Hungarian.
# The files are public. They are downloaded on first use, or read from the directory that FEDMT_DATA names.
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
  # Luganda, Bemba and Swahili are more distant.
  lug: public:corpora/salt/sunbird-ug-lang-v1.0.jsonl
  bem:
    - columns: [question, translated_question]
      files:
        - public:corpora/afriqa/queries.afriqa.bem.en.train.json
        - public:corpora/afriqa/queries.afriqa.bem.en.dev.json
        - public:corpora/afriqa/queries.afriqa.bem.en.test.json
    - source: public:corpora/ntrex/newstest2019-ref.bem.txt
      translation: public:corpora/ntrex/newstest2019-src.eng.txt
  swh:
    - public:corpora/tatoeba/eng-swa/tatoeba-test-v2021-08-07.swa
    - public:corpora/tatoeba/eng-swa/tatoeba-test-v2021-08-07.eng
    - columns: [question, translated_question]
      files:
        - public:corpora/afriqa/queries.afriqa.swa.en.train.json
        - public:corpora/afriqa/queries.afriqa.swa.en.dev.json
        - public:corpora/afriqa/queries.afriqa.swa.en.test.json
    - source: public:corpora/ntrex/newstest2019-ref.swa.txt
      translation: public:corpora/ntrex/newstest2019-src.eng.txt
  # Hungarian is unrelated, but its English is of the same domain as the target's.
  hun:
    - public:corpora/tatoeba/eng-hun/tatoeba-test-v2021-08-07.hun
    - public:corpora/tatoeba/eng-hun/tatoeba-test-v2021-08-07.eng
