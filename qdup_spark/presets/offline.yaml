# Downloads no model: word vectors are trained on the input.
preset: classic
vectors:
  train: true
