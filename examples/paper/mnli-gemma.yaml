# MNLI in Gao et al. (arXiv:2608.22985, appendix C.2), with the layer and dose of its table 8.
#   steeraudit audit --config examples/paper/mnli-gemma.yaml
data: hf://datasets/nyu-mll/multi_nli/data/train-00000-of-00001.parquet
task: examples/paper/tasks/mnli.yaml
model: google/gemma-2-9b-it
out: runs/paper/mnli-gemma
preset: paper
layer: 31
alpha: 0.8
contrast: ["contradiction:entailment", "contradiction:neutral", "neutral:entailment"]
