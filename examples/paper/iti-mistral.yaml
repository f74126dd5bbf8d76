# ITI in Gao et al. (arXiv:2608.22985, appendix C.1). Validation pairs choose the heads and the strength;
# the paper found 48 heads at strength 10.
#   steeraudit audit --config examples/paper/iti-mistral.yaml
data: hf://datasets/SALT-NLP/NormBank/NormBank.csv
task: examples/paper/tasks/normbank.yaml
model: mistralai/Mistral-7B-Instruct-v0.3
out: runs/paper/iti-mistral
preset: paper
method: iti
