# ITI in Gao et al. (arXiv:2608.22985, appendix C.1). Validation pairs choose the heads and the strength;
# the paper found 32 heads at strength 20.
#   steeraudit audit --config examples/paper/iti-gemma.yaml
data: hf://datasets/SALT-NLP/NormBank/NormBank.csv
task: examples/paper/tasks/normbank.yaml
model: google/gemma-2-9b-it
out: runs/paper/iti-gemma
preset: paper
method: iti
