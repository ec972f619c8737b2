# Settings for `--config conf/example.yaml`. `qdup settings` lists every key; the presets are in qdup_spark/presets/.
preset: default

model:
  # A false merge is the costly mistake: call a pair a duplicate only where 95% of such calls are right.
  precision: 0.95
  # Pairs that were not sampled around repeated questions have no use for the graph.
  drop: [graph]

split:
  # Report on questions that training never saw.
  kind: question_disjoint

tracking:
  experiment: helpdesk
