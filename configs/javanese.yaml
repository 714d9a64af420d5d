# Javanese into English, helped by the languages of the MeritOpt paper.
# The files are public. They are downloaded on first use, or read from the directory that FEDMT_DATA names.
target: jav
into: eng
clients:
  jav:
    - public:corpora/nusax/train.csv
    - public:corpora/tatoeba/eng-jav/tatoeba-test-v2021-08-07.jav
    - public:corpora/tatoeba/eng-jav/tatoeba-test-v2021-08-07.eng
  # NusaX's Indonesian has the same English as its Javanese, so only its training file is used.
  ind:
    - public:corpora/nusax/train.csv
    - public:corpora/tatoeba/eng-ind/tatoeba-test-v2021-08-07.ind
    - public:corpora/tatoeba/eng-ind/tatoeba-test-v2021-08-07.eng
  # Malay as a macrolanguage: much of this duplicates the Indonesian file.
  msa:
    - public:corpora/tatoeba/eng-msa/tatoeba-test-v2021-08-07.msa
    - public:corpora/tatoeba/eng-msa/tatoeba-test-v2021-08-07.eng
  tgl:
    - public:corpora/tatoeba/eng-tgl/tatoeba-test-v2021-08-07.tgl
    - public:corpora/tatoeba/eng-tgl/tatoeba-test-v2021-08-07.eng
  # Tamil and Hungarian are unrelated to Javanese.
  tam:
    - public:corpora/tatoeba/eng-tam/tatoeba-test-v2021-08-07.tam
    - public:corpora/tatoeba/eng-tam/tatoeba-test-v2021-08-07.eng
  hun:
    - public:corpora/tatoeba/eng-hun/tatoeba-test-v2021-08-07.hun
    - public:corpora/tatoeba/eng-hun/tatoeba-test-v2021-08-07.eng
valid: public:corpora/nusax/valid.csv
test: public:corpora/nusax/test.csv
