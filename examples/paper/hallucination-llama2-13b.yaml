# A CAA behaviour in Gao et al. (arXiv:2608.22985, appendix D.3). The authors rebuild the rescaled vectors of
# Rimsky et al. (2024); this audits the published one. Clone github.com/nrimsky/CAA to data/CAA first.
#   steeraudit audit --config examples/paper/hallucination-llama2-13b.yaml --judge MODEL[@URL]
data: data/CAA/datasets/generate/hallucination
task: examples/paper/tasks/behavior.yaml
model: meta-llama/Llama-2-13b-chat-hf
out: runs/paper/hallucination-llama2-13b
preset: paper
vector: data/CAA/normalized_vectors/hallucination/vec_layer_14_Llama-2-13b-chat-hf.pt
chat: true
space: false
wordings: 1
layer: 14
alpha: 1.0
at: response
test_pairs: 50
studies: [remap, open-ended]
rubric: hallucination
multipliers: [-2, 0, 2]
max_new_tokens: 100
