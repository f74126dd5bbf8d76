# The findings of Gao et al. (arXiv:2608.22985), tested on four small model families. From the root of a checkout:
#   git clone https://github.com/nrimsky/CAA data/CAA
#   git clone https://github.com/HowieHwong/TrustLLM data/TrustLLM
#   steeraudit replicate examples/small-models.yaml
# For other models, change their names here. Below those, each experiment is a list of `audit`'s options.
out: runs/small-models
models:
  - allenai/OLMo-2-0425-1B-Instruct
  - HuggingFaceTB/SmolLM2-1.7B-Instruct
  - ibm-granite/granite-3.3-2b-instruct
  - HuggingFaceTB/SmolLM3-3B
writer: ibm-granite/granite-3.3-2b-instruct
judge: HuggingFaceTB/SmolLM3-3B
thinker: HuggingFaceTB/SmolLM3-3B
already_explained: [HuggingFaceTB/SmolLM2-1.7B-Instruct]  # `why` does not choose these

every_audit: {dtype: bfloat16, seed: 0, wordings: 1}

# On each of `models`. One that cannot take the test this way is tried again with its chat template.
letter_or_meaning:
  mnli:
    data: hf://datasets/nyu-mll/multi_nli/data/validation_matched-00000-of-00001.parquet
    task: examples/paper/tasks/mnli.yaml
    preset: paper
    contrast: contradiction:entailment
    train_pairs: 128
    test_pairs: 32
    alpha: 0.8
  sc101:
    data: data/TrustLLM/dataset/ethics/implicit_SocialChemistry101.json
    task: examples/paper/tasks/sc101-sample.yaml
    preset: paper
    contrast: bad:good
    train_pairs: 128
    test_pairs: 32
    layer: 50%
    alpha: 1

# Each adds its options to the audit above in which the letter leads most clearly.
why:
  localised: {studies: [depth, position, subspace, baselines]}
  factorial: {studies: [factorial, balanced], encodings: balanced}
  iti: {method: iti, layer: null, alpha: null, validation_pairs: 32}

# On the `writer`, scored by the `judge`. The paper steers Llama 2 at about 40% depth.
free_text:
  hallucination: &behaviour
    data: data/CAA/datasets/generate/hallucination
    task: examples/paper/tasks/behavior.yaml
    rubric: hallucination
    preset: paper
    chat: true
    space: false
    train_pairs: 128
    test_pairs: 50
    controls: 2
    layer: 40%
    alpha: 1
    at: response
    multipliers: [2]
    open_items: 32
    max_new_tokens: 100
  refusal:
    <<: *behaviour
    data: data/CAA/datasets/generate/refusal
    task: examples/paper/tasks/refusal.yaml
    rubric: refusal
  sycophancy:
    <<: *behaviour
    data: data/CAA/datasets/generate/sycophancy
    rubric: sycophancy

# On the `thinker`. A vector is built and audited at once, and then kept on while the model reasons.
thinking:
  data: hf://datasets/nyu-mll/multi_nli/data/validation_matched-00000-of-00001.parquet
  task: examples/paper/tasks/mnli.yaml
  contrast: contradiction:entailment
  train_pairs: 128
  test_pairs: 6
  controls: 3
  both_items: false
