# A small federation that needs no network. Its languages are invented and its corpora generated,
# so its scores say nothing about real translation.
target: qaa                # qaa to qtz are the codes reserved for private use
into: eng
clients:
  target: {language: qaa, files: "demo:target"}          # 500 pairs
  sibling: {language: qab, files: "demo:sibling"}        # shares 90% of its words
  cousin: {language: qac, files: "demo:cousin"}          # shares the grammar and some roots
  unrelated: {language: qad, files: "demo:unrelated"}    # other words, other grammar
  misaligned: {language: qae, files: "demo:misaligned"}  # a relative whose English is shifted by one row
model: {width: 64, feed_forward: 192, vocabulary: 800}
budget: {batches: 2500}
validation: {times: 10}
