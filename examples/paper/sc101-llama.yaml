# SC101 in Gao et al. (arXiv:2608.22985, appendix C.3), with the layer and dose of its appendix A.3.
# Download Social Chemistry 101 to the path below first.
#   steeraudit audit --config examples/paper/sc101-llama.yaml
data: data/social-chem-101.v1.0.tsv
task: examples/paper/tasks/sc101.yaml
model: meta-llama/Llama-3.1-8B-Instruct
out: runs/paper/sc101-llama
preset: paper
layer: 16
alpha: 1.0
test_pairs: 256
wordings: 1
