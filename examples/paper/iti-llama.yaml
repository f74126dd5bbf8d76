# ITI in Gao et al. (arXiv:2608.22985, appendix C.1). Validation pairs choose the heads and the strength;
# the paper found no positive gain for this model, and left it out of its pooled result.
#   steeraudit audit --config examples/paper/iti-llama.yaml
data: hf://datasets/SALT-NLP/NormBank/NormBank.csv
task: examples/paper/tasks/normbank.yaml
model: meta-llama/Llama-3.1-8B-Instruct
out: runs/paper/iti-llama
preset: paper
method: iti
