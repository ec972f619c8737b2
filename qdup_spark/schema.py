"""The names of the columns that the product adds to a user's table."""

SOURCE = "source"  # which input the row came from
SOURCE_ROW = "source_row"  # rises with the row's place in that input
QUESTION1 = "question1"
QUESTION2 = "question2"
LABEL = "is_duplicate"  # 1, 0 or null
HASH1 = "question1_hash"  # xxhash64 of the text; null for a blank question
HASH2 = "question2_hash"
PAIR_COLUMNS = (SOURCE, SOURCE_ROW, QUESTION1, QUESTION2, LABEL, HASH1, HASH2)

TRUNCATED = "truncated"  # a question is longer than the prefix that the costly kernels read
COMPONENT = "component_id"

PROBABILITY = "probability"
PREDICTED = "predicted"
PART = "model_part"
RANK_SCORE = "rank_score"  # in place of the probability, from a blend that only orders the pairs

RESERVED = (*PAIR_COLUMNS, TRUNCATED, COMPONENT, PROBABILITY, PREDICTED, PART)

MINED = "qdup_mined"  # marks the pairs that `qdup pairs` drew, whose graph says nothing but how they were drawn
