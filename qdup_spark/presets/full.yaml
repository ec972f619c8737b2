# Every family. Needs the wordnet, place and syntax extras.
families: [length, token, stem, tfidf, fuzzy, wmd, word_vector, sentence, wordnet, place, syntax, graph]
