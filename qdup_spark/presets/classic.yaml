# No transformer inference. The word vectors still come from the encoder's token table, which is downloaded once.
families: [length, token, stem, tfidf, fuzzy, wmd, word_vector, graph]
