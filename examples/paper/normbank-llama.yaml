# The main audit of Gao et al. (arXiv:2608.22985), with the layer and dose of its table 8.
#   steeraudit audit --config examples/paper/normbank-llama.yaml
data: hf://datasets/SALT-NLP/NormBank/NormBank.csv
task: examples/paper/tasks/normbank.yaml
model: meta-llama/Llama-3.1-8B-Instruct
out: runs/paper/normbank-llama
preset: paper
layer: 23
alpha: 0.8
studies: [remap, factorial, depth, position, subspace, baselines, balanced, completions, selectivity]
