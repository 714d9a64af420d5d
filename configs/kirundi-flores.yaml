# Kirundi into English on FLORES-200, helped by Kinyarwanda, Luganda and Bemba.
# These sentences are too long and too few for a model trained from scratch: they suit a pretrained one.
# All four languages share one English side, so every client drops the sentences in Kirundi's held-out sets.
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
