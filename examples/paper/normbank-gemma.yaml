# The main audit of Gao et al. (arXiv:2608.22985), with the layer and dose of its table 8.
#   steeraudit audit --config examples/paper/normbank-gemma.yaml
data: hf://datasets/SALT-NLP/NormBank/NormBank.csv
task: examples/paper/tasks/normbank.yaml
model: google/gemma-2-9b-it
out: runs/paper/normbank-gemma
preset: paper
layer: 31
alpha: 0.8
studies: [remap, factorial, depth, position, subspace, baselines, balanced, completions, selectivity]
