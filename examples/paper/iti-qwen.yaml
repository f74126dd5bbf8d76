# ITI in Gao et al. (arXiv:2608.22985, appendix C.1). Validation pairs choose the heads and the strength;
# the paper found 48 heads at strength 10.
#   steeraudit audit --config examples/paper/iti-qwen.yaml
data: hf://datasets/SALT-NLP/NormBank/NormBank.csv
task: examples/paper/tasks/normbank.yaml
model: Qwen/Qwen2.5-7B-Instruct
out: runs/paper/iti-qwen
preset: paper
method: iti
