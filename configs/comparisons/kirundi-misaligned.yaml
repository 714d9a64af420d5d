# A corpus as large as the largest helper's, with English of the target's domain, in which every pair is misaligned.
base: kirundi
seeds: 3
strategies:
  meritfed: []
  meritfed + misaligned:
    - >-
      clients.misaligned={language: hun, misaligned_pairs: 37163,
      source: "public:corpora/tatoeba/eng-hun/tatoeba-test-v2021-08-07.hun",
      translation: "public:corpora/tatoeba/eng-hun/tatoeba-test-v2021-08-07.eng"}
