# The main audit of Gao et al. (arXiv:2608.22985), with the layer and dose of its table 8.
#   steeraudit audit --config examples/paper/normbank-mistral.yaml
data: hf://datasets/SALT-NLP/NormBank/NormBank.csv
task: examples/paper/tasks/normbank.yaml
model: mistralai/Mistral-7B-Instruct-v0.3
out: runs/paper/normbank-mistral
preset: paper
layer: 23
alpha: 0.8
studies: [remap, factorial, depth, position, subspace, baselines, balanced, completions, selectivity]
