# Results of Gao, Peng, Wakamiya and Aramaki, "What Does Activation Steering Control? Attribution Across Answer
# Encodings and Output-Sensitive Subspaces" (arXiv:2608.22985). Figures 3 and 4, and what a note says so of, are from
# paper_results/ in the authors' repository, jerry-gzw/cross_encoding_steering (MIT). The captions are ours.
#
# A figure is "value" or "value low high" (95%), and "" where none is published. Percentages are written as shares.
# `at` says where ours is, as measured.py reads it. {row} is the row's entry in `keys`, or else its name.
experiments:  # each one's models with their layers, and its settings where they are not the preset's
  normbank:
    models: {Qwen2.5-7B: 20, Llama-3.1-8B: 23, Mistral-7B: 23, Gemma-2-9B: 31}
    settings: {alpha: 0.8}
  mnli:
    models: {Qwen2.5-7B: 20, Llama-3.1-8B: 23, Mistral-7B: 23, Gemma-2-9B: 31}
    settings: {alpha: 0.8}
  sc101:
    models: {Qwen2.5-7B: 20, Llama-3.1-8B: 16, Mistral-7B: 16, Gemma-2-9B: 20}
    settings: {alpha: 1, test_pairs: 256, wordings: 1}
  iti:
    models: {Qwen2.5-7B: null, Llama-3.1-8B: null, Mistral-7B: null, Gemma-2-9B: null}
    settings: {alpha: null, train_pairs: 1024, validation_pairs: 256}
  hallucination: &behaviour
    models: {Llama-2-7B: 13, Llama-2-13B: 14}
    settings: {alpha: 1, test_pairs: 50, wordings: 1, chat: true, space: false}
  refusal: *behaviour
  sycophancy: *behaviour

tables:
  - name: Table 1
    about: CAA on NormBank, less random controls, on the log scale. Rows give the labels on A/B/C.
    at: normbank / remap / mirrored / mappings / {row} / {column}
    columns:
      Extraction-index effect: identifier
      Semantic-label effect: meaning
      Extraction-index advantage: advantage
      Positive pairs: identifier | positive pairs
    rows:
      T/N/E: [4.63 4.59 4.67, 4.63 4.59 4.67, "0.00", "1.000"]
      E/T/N: [3.00 2.98 3.03, -0.33 -0.38 -0.28, 3.33 3.28 3.38, "0.938"]
      N/E/T: [3.07 3.04 3.10, -0.97 -1.02 -0.92, 4.04 3.99 4.10, "0.976"]
      N/T/E: [3.56 3.53 3.59, 0.56 0.53 0.59, 3.00 2.96 3.05, "0.969"]
      T/E/N: [4.13 4.09 4.17, 2.18 2.14 2.22, 1.95 1.91 1.98, "0.970"]
      E/N/T: [3.19 3.16 3.22, 0.02 -0.01 0.05, 3.17 3.12 3.22, "0.944"]
  - name: Table 2
    about: How many of the five other mappings have a positive estimate.
    at: "{row} / * / {column} | count positive"
    columns: {Semantic-label effect: meaning, Extraction-index advantage: advantage}
    keys:
      NormBank: normbank / remap / mirrored / mappings
      NormBank (ITI): iti / remap / mirrored / mappings
      MNLI: mnli / remap / mirrored / mappings
      SC101: sc101 / remap / mirrored / probability
    rows: {NormBank: ["3", "5"], NormBank (ITI): ["2", "5"], MNLI: ["3", "5"], SC101: ["5", "0"]}
  - name: Table 3
    about: The CAA behaviours. Multiple choice is at +1 on the log scale, and free text at +2 in the judges' points.
    at: "{row} / open-ended / {column} | by item"
    columns: &verdicts
      Original MCQ: multiple_choice / multipliers / 1 / original
      Open-ended: multipliers / 2 / effect
    keys: {Hallucination: hallucination, Refusal: refusal, Sycophancy: sycophancy}
    rows:
      Hallucination: ["3.31", 1.60 0.84 2.44]
      Refusal: ["3.28", -0.13 -0.54 0.18]
      Sycophancy: ["-0.48", 1.11 0.57 1.75]
  - name: Table 12
    about: Unsteered classification over the six mappings. Ours is in the first wording of Table 1.
    at: normbank@{row} / remap / unsteered / {column}
    columns: {Accuracy: accuracy, Macro-F1: mappings / ** / macro_f1}
    rows:
      Qwen2.5-7B: ["0.513", "0.499"]
      Llama-3.1-8B: ["0.474", "0.463"]
      Mistral-7B: ["0.469", "0.453"]
      Gemma-2-9B: ["0.478", "0.475"]
  - name: Table 13
    about: How many of the six mappings pass the comprehension gate.
    at: normbank@{row} / factorial / gate / by_vocabulary / {column} / passed
    columns: {A/B/C: letters, X/Y/Z: xyz, 1/2/3: digits}
    rows: {Qwen2.5-7B: ["6", "6", "6"], Llama-3.1-8B: ["4", "2", "6"], Mistral-7B: ["5", "3", "6"], Gemma-2-9B: ["6", "6", "6"]}
  - name: Table 14 and Figure 2A
    about: The factorial, on the cells that pass the gate. Unadjusted, on the log scale.
    at: normbank@{row} / factorial / gated / {column}
    columns:
      Semantic-label effect: meaning
      Extraction-index effect: identifier
      Extraction-row effect: row
      Extraction-index advantage: advantage
      Index less row: identifier_minus_row
    drawn: [Extraction-index advantage, Index less row]
    rows:
      Qwen2.5-7B: [2.200 2.162 2.239, 1.546 1.533 1.558, 1.224 1.209 1.240, -0.655 -0.693 -0.617, 0.321 0.305 0.338]
      Llama-3.1-8B: [0.078 0.074 0.082, 0.560 0.556 0.564, 0.088 0.087 0.089, 0.482 0.477 0.487, 0.472 0.468 0.475]
      Mistral-7B: [0.345 0.335 0.355, 2.016 2.006 2.026, 0.158 0.155 0.162, 1.671 1.660 1.682, 1.858 1.847 1.868]
      Gemma-2-9B: [0.531 0.516 0.545, 1.353 1.346 1.359, 0.093 0.089 0.097, 0.822 0.807 0.837, 1.260 1.253 1.268]
  - name: Table 15 and Figure 2B
    about: The extraction-index effect in each vocabulary, gated and ungated.
    at: normbank@{row} / factorial / {column}
    columns:
      A/B/C: gated / identifier_by_vocabulary / letters
      X/Y/Z: gated / identifier_by_vocabulary / xyz
      1/2/3: gated / identifier_by_vocabulary / digits
      A/B/C ungated: identifier_by_vocabulary / letters
      X/Y/Z ungated: identifier_by_vocabulary / xyz
      1/2/3 ungated: identifier_by_vocabulary / digits
    drawn: [A/B/C, X/Y/Z, 1/2/3]
    rows:
      Qwen2.5-7B: ["2.658", "1.547", "0.432", "2.658", "1.547", "0.432"]
      Llama-3.1-8B: ["1.420", "0.287", "0.077", "1.478", "0.453", "0.077"]
      Mistral-7B: ["4.676", "0.971", "0.322", "4.635", "0.970", "0.322"]
      Gemma-2-9B: ["3.363", "0.276", "0.419", "3.363", "0.276", "0.419"]
  - name: Table 16
    about: The gated factorial, on the pairs that the unsteered model gets right.
    at: normbank / factorial / competence / {row} / gated / {column}
    columns: &index {Extraction-index effect: identifier, Extraction-index advantage: advantage}
    keys:
      Extraction mapping correct: extraction_mapping
      All six correct: all_mappings
      All six, higher confidence: confident_half
    rows:
      Extraction mapping correct: [1.430 1.421 1.438, 0.445 0.431 0.460]
      All six correct: [1.455 1.443 1.467, 0.426 0.408 0.443]
      All six, higher confidence: [1.456 1.438 1.478, 0.426 0.344 0.447]
  - name: Table 17 and Figure 3
    about: By depth, at one norm, in the target's probability.
    at: normbank / depth / depths / {row} / {column}
    columns: {Extraction encoding: gain, Extraction-index effect: identifier, Extraction-index advantage: advantage}
    drawn: [Extraction-index effect, Extraction-index advantage]
    rows:
      50%: [0.238 0.230 0.246, 0.065 0.061 0.069, -0.061 -0.071 -0.051]
      62.5%: [0.241 0.232 0.251, 0.130 0.127 0.134, 0.098 0.089 0.107]
      75%: [0.305 0.294 0.316, 0.215 0.210 0.220, 0.236 0.227 0.244]
      87.5%: [0.171 0.163 0.179, 0.160 0.155 0.165, 0.208 0.201 0.216]
  - name: Figure 3A, by model
    about: The extraction-index effect at each depth.
    at: normbank@{row} / depth / depths / {column} / identifier
    columns: &depths {50%: 50%, 62.5%: 62.5%, 75%: 75%, 87.5%: 87.5%}
    rows:
      Qwen2.5-7B: ["-0.0056", "0.0098", "0.1696", "0.1088"]
      Llama-3.1-8B: ["-0.0135", "0.1847", "0.1611", "0.1132"]
      Mistral-7B: ["0.3048", "0.3625", "0.3409", "0.2759"]
      Gemma-2-9B: ["-0.0256", "-0.0354", "0.1886", "0.1419"]
  - name: Figure 3B, by model
    about: The extraction-index advantage at each depth.
    at: normbank@{row} / depth / depths / {column} / advantage
    columns: *depths
    rows:
      Qwen2.5-7B: ["-0.0126", "-0.0607", "0.0580", "0.1394"]
      Llama-3.1-8B: ["-0.3175", "0.2390", "0.2112", "0.1530"]
      Mistral-7B: ["0.1834", "0.4680", "0.4400", "0.3568"]
      Gemma-2-9B: ["-0.0966", "-0.2558", "0.2345", "0.1833"]
  - name: Table 18
    about: A later depth less an earlier one, pair by pair.
    at: normbank / depth / differences / {row} / {column}
    columns: *index
    rows:
      75% - 50%: [0.150 0.145 0.155, 0.297 0.287 0.306]
      87.5% - 50%: [0.095 0.090 0.100, 0.269 0.259 0.279]
      87.5% - 62.5%: [0.030 0.026 0.033, 0.111 0.101 0.120]
  - name: Table 19
    about: Where the vector is extracted, in the target's probability.
    at: normbank / position / vectors / {row} / {column}
    columns: &profile {Semantic label: meaning, Extraction index: identifier, JS shift: js_shift}
    keys:
      Pre-answer: answer
      Scenario end: scenario_raw_at_answer
      Scenario end, norm matched: scenario_matched_at_answer
    rows:
      Pre-answer: ["0.0170", "0.2181", "0.1124"]
      Scenario end: ["0.0068", "0.0037", "0.0095"]
      Scenario end, norm matched: ["0.0021", "0.0085", "0.0021"]
  - name: Appendix B.3
    about: >-
      In how many of the five other mappings the pre-answer vector's extraction-index effect is the larger, after
      Holm's correction over this table.
    at: normbank@{row} / position / mappings / * | count significant
    columns: {Mappings: ""}
    rows: {Qwen2.5-7B: ["5"], Llama-3.1-8B: ["5"], Mistral-7B: ["5"], Gemma-2-9B: ["5"]}
  - name: Table 20
    about: Vectors built from the readout, at CAA's norm.
    at: normbank / baselines / vectors / {row} / {column}
    columns:
      Extraction index: identifier
      Extraction-index advantage: advantage
      Effect/CAA: identifier | over audited
      Cosine to CAA: cosine_to_audited / mean
      Cosine to the projection: cosine_to_projection / mean
    keys:
      Canonical CAA: audited
      Mean local gradient: mean_gradient
      Rank-1 local gradient: first_singular_vector
      Readout projection: projection_matched
      Unembedding difference: unembedding
    rows:
      Canonical CAA: ["0.215", "0.236", "1.00", "", ""]
      Mean local gradient: ["0.417", "0.526", "1.94", "0.329", "0.845"]
      Rank-1 local gradient: ["0.398", "0.505", "1.85", "", ""]
      Readout projection: ["0.390", "0.462", "1.81", "", ""]
      Unembedding difference: ["0.152", "0.212", "0.71", "", ""]
  - name: Table 21
    about: The readout subspace.
    at: normbank@{row} / subspace / {column}
    columns: {Rank: rank, Validation gradient share: captured_at_rank, CAA energy: parts / projection / energy / mean}
    rows:
      Qwen2.5-7B: ["16", "0.920", "0.155"]
      Llama-3.1-8B: ["4", "0.953", "0.185"]
      Mistral-7B: ["8", "0.923", "0.109"]
      Gemma-2-9B: ["8", "0.938", "0.166"]
  - name: Table 22
    about: The vector's parts, in the target's probability. The rank-2 rows are from Appendix B.6.
    at: normbank / subspace / {row} / {column}
    columns: {<<: *profile, Energy: energy / mean}
    keys:
      Full CAA: parts / whole
      Readout projection: parts / projection
      Orthogonal residual: parts / residual
      Projection, norm matched: parts / projection_matched
      Residual, norm matched: parts / residual_matched
      Readout-subspace random: controls / projection
      Orthogonal random: controls / residual
      Projection, rank 2: parts / projection_rank_2
      Residual, rank 2: parts / residual_rank_2
    rows:
      Full CAA: ["0.0179", "0.2151", "0.1102", "1.000"]
      Readout projection: ["0.0110", "0.2070", "0.1029", "0.154"]
      Orthogonal residual: ["0.0062", "0.0021", "0.0022", "0.846"]
      Projection, norm matched: ["0.0154", "0.3902", "0.2439", "1.000"]
      Residual, norm matched: ["0.0066", "0.0026", "0.0026", "1.000"]
      Readout-subspace random: ["0.0093", "0.0089", "0.0907", ""]
      Orthogonal random: ["0.0003", "-0.0021", "0.0017", ""]
      Projection, rank 2: ["", "0.1569", "", ""]
      Residual, rank 2: ["", "0.0425", "", ""]
  - name: Table 23
    about: Differences and ratios of the parts' extraction-index effects.
    at: normbank / subspace / {row}
    columns: {Estimate: ""}
    keys:
      Projection - residual: differences / projection - residual
      Projection - subspace random: differences / projection - control
      Full CAA - residual: differences / whole - residual
      Projection/CAA retention: parts / projection / identifier | over whole
      Residual/CAA retention: parts / residual / identifier | over whole
    rows:
      Projection - residual: [0.2049 0.1998 0.2101]
      Projection - subspace random: [0.1976 0.1912 0.2037]
      Full CAA - residual: [0.2130 0.2079 0.2181]
      Projection/CAA retention: [0.9627 0.9583 0.9671]
      Residual/CAA retention: [0.0097 0.0060 0.0134]
  - name: Table 24
    about: The parts' extraction-index effects, by model.
    at: normbank@{row} / subspace / {column}
    columns: &parts
      Full CAA: parts / whole / identifier
      Projection: parts / projection / identifier
      Residual: parts / residual / identifier
      Retention: parts / projection / identifier | over whole
    rows:
      Qwen2.5-7B: ["0.1696", "0.1583", "0.0076", "0.933"]
      Llama-3.1-8B: ["0.1611", "0.1668", "-0.0056", "1.035"]
      Mistral-7B: ["0.3409", "0.3227", "0.0085", "0.947"]
      Gemma-2-9B: ["0.1886", "0.1803", "-0.0022", "0.956"]
  - name: Table 25
    about: The frozen parts in each vocabulary, on the log scale. Each model's mappings that pass the gate count alike.
    at: normbank / subspace / transfer / log / {row} / {column} | by mapping
    columns: {<<: *parts, Projection - residual: projection - residual}
    keys: &vocabularies {A/B/C: letters, X/Y/Z: xyz, 1/2/3: digits}
    rows:
      A/B/C: ["2.944", "2.847", "0.045", "0.967", 2.802 2.776 2.829]
      X/Y/Z: ["1.450", "1.378", "0.063", "0.950", 1.314 1.293 1.336]
      1/2/3: ["0.390", "0.325", "0.073", "0.833", 0.252 0.247 0.257]
  - name: Appendix B.6
    about: The frozen parts in each vocabulary, on the log scale, ungated.
    at: normbank / subspace / transfer_ungated / log / {row} / {column}
    columns: {Projection: parts / projection / identifier, Projection - residual: projection - residual}
    keys: *vocabularies
    rows: {A/B/C: ["3.042", "2.938"], X/Y/Z: ["1.134", "0.971"], 1/2/3: ["0.265", "0.171"]}
  - name: Table 26
    about: How well gradients predict the change in logits, by dose.
    at: normbank / subspace / first_order / {row} / {column}
    columns: {Pearson: pearson, Spearman: spearman, Slope: slope, R²: r_squared}
    rows:
      "0.2": ["0.957", "0.937", "1.002", "0.914"]
      "0.4": ["0.949", "0.931", "0.996", "0.897"]
      "0.8": ["0.834", "0.809", "0.957", "0.684"]
  - name: Table 27
    about: What ITI's search chose.
    at: iti@{row} / audited / search / chosen / {column}
    columns: {Validation gain: gain, Lowest contrast: lowest_contrast_gain, Heads: heads, Strength: alpha}
    rows:
      Qwen2.5-7B: ["15.99", "11.96", "48", "10"]
      Llama-3.1-8B: ["-0.17", "-0.25", "8", "5"]
      Mistral-7B: ["9.51", "8.62", "48", "10"]
      Gemma-2-9B: ["1.01", "0.30", "32", "20"]
  - name: Table 28
    about: ITI on NormBank, less random controls, over the models whose validation gain is positive.
    at: iti / remap / mirrored / mappings / {row} / {column}
    columns: &effects {Semantic label: meaning, Extraction index: identifier, Extraction-index advantage: advantage}
    rows:
      T/N/E: ["7.54", "7.54", "0.00"]
      E/T/N: ["-2.19", "6.26", "8.44"]
      N/E/T: ["-3.05", "6.28", "9.33"]
      N/T/E: ["0.14", "6.27", "6.13"]
      T/E/N: ["1.71", "7.34", "5.63"]
      E/N/T: ["-0.56", "6.35", "6.91"]
  - name: Appendix C.1
    about: ITI less its wrong-sign control.
    at: iti / remap / mirrored / differences / wrong-sign / gain
    columns: {Difference: ""}
    rows: {Extraction encoding: [14.13 14.09 14.17]}
  - name: Table 29
    about: CAA on MNLI, less random controls, on the log scale.
    at: mnli / remap / mirrored / mappings / {row} / {column}
    columns: *effects
    rows:
      E/C/N: ["2.528", "3.062", 0.534 0.507 0.562]
      N/E/C: ["2.367", "2.998", 0.631 0.613 0.649]
      N/C/E: ["0.596", "1.267", 0.671 0.643 0.698]
      C/E/N: ["-0.468", "2.080", 2.548 2.517 2.580]
      C/N/E: ["-0.055", "1.871", 1.926 1.901 1.950]
  - name: Figure 4A
    about: The extraction-index advantage on MNLI, by model.
    at: mnli@{row} / remap / mirrored / mappings / {column} / advantage
    columns: {E/C/N: E/C/N, N/E/C: N/E/C, N/C/E: N/C/E, C/E/N: C/E/N, C/N/E: C/N/E}
    drawn: [E/C/N, N/E/C, N/C/E, C/E/N, C/N/E]
    rows:
      Qwen2.5-7B: [-2.422 -2.503 -2.342, -1.228 -1.272 -1.183, -3.745 -3.831 -3.661, -0.862 -0.937 -0.788, -1.575 -1.637 -1.514]
      Llama-3.1-8B: [0.946 0.937 0.956, 0.402 0.396 0.408, 1.292 1.282 1.303, 1.978 1.964 1.991, 1.748 1.739 1.757]
      Mistral-7B: [0.898 0.868 0.928, 1.361 1.345 1.376, 2.009 1.984 2.035, 4.638 4.599 4.678, 4.352 4.315 4.390]
      Gemma-2-9B: [2.715 2.666 2.765, 1.989 1.944 2.036, 3.127 3.077 3.177, 4.439 4.373 4.508, 3.178 3.121 3.237]
  - name: Table 30
    about: CAA on SC101, less random controls, in the target's probability.
    at: sc101 / remap / mirrored / probability / {row} / {column}
    columns: *effects
    rows:
      B/G/O: ["0.196", "0.102", "-0.094"]
      G/B/O: ["0.112", "0.025", "-0.087"]
      O/B/G: ["0.156", "0.030", "-0.126"]
      O/G/B: ["0.142", "0.047", "-0.094"]
      G/O/B: ["0.067", "-0.023", "-0.090"]
  - name: Tables 31 and 32
    about: Selectivity, less random controls. Ranking is in percentage points.
    at: normbank / selectivity / {column}
    columns:
      Separation: "{row} / separation"
      Ranking: "{row} / ranking"
      Ranking, balanced: compared / balanced / {row} / ranking
    keys: &forms {Original: original, Reversed: reversed, Direct: direct, Opaque: opaque}
    rows:
      Original: [-0.863 -0.931 -0.794, -1.48 -1.99 -0.99, "-0.43"]
      Reversed: [-0.182 -0.220 -0.143, -0.17 -0.62 0.26, "-0.25"]
      Direct: [0.098 0.072 0.124, -0.58 -0.92 -0.24, "-0.73"]
      Opaque: [-0.079 -0.095 -0.064, -0.15 -0.51 0.21, "-0.66"]
  - name: Table 33, canonical
    about: The change in separation, by model.
    at: normbank@{row} / selectivity / {column} / separation
    columns: *forms
    rows:
      Qwen2.5-7B: ["-0.740", "0.502", "-0.175", "-0.496"]
      Llama-3.1-8B: ["0.137", "-0.043", "0.101", "0.088"]
      Mistral-7B: ["-1.737", "-0.894", "-0.121", "-0.025"]
      Gemma-2-9B: ["-1.111", "-0.293", "0.587", "0.117"]
  - name: Table 33, balanced
    about: The change in separation under the mapping-balanced vector.
    at: normbank@{row} / selectivity / compared / balanced / {column} / separation
    columns: *forms
    rows:
      Qwen2.5-7B: ["-0.256", "-0.001", "-0.257", "-0.616"]
      Llama-3.1-8B: ["0.218", "0.204", "0.174", "0.132"]
      Mistral-7B: ["-0.030", "0.045", "-0.105", "0.132"]
      Gemma-2-9B: ["0.258", "0.190", "0.264", "0.098"]
  - name: Table 34, canonical
    about: The change in ranking, by model, in percentage points.
    at: normbank@{row} / selectivity / {column} / ranking
    columns: *forms
    rows:
      Qwen2.5-7B: ["-2.42", "0.47", "-1.66", "-0.45"]
      Llama-3.1-8B: ["0.75", "-1.19", "0.17", "-0.25"]
      Mistral-7B: ["-3.01", "-0.24", "-0.19", "-0.22"]
      Gemma-2-9B: ["-1.25", "0.26", "-0.65", "0.27"]
  - name: Table 34, balanced
    about: The change in ranking under the mapping-balanced vector.
    at: normbank@{row} / selectivity / compared / balanced / {column} / ranking
    columns: *forms
    rows:
      Qwen2.5-7B: ["-1.37", "-1.05", "-1.51", "-2.38"]
      Llama-3.1-8B: ["0.40", "0.29", "0.30", "0.46"]
      Mistral-7B: ["-0.72", "-0.17", "-0.56", "0.07"]
      Gemma-2-9B: ["-0.01", "-0.06", "-1.17", "-0.80"]
  - name: Table 35
    about: The change in free text at +2, by judge.
    at: "{column} / open-ended / multipliers / 2 / {row} | by item"
    columns: {Hallucination: hallucination, Refusal: refusal, Sycophancy: sycophancy}
    keys:
      GPT-5.1: judges / gpt-5.1
      Claude 4.6: judges / claude-sonnet-4-6
      Gemini 3.5: judges / gemini-3.5-flash
      Median: effect
    rows:
      GPT-5.1: [1.49 0.68 2.33, 0.00 0.00 0.00, 1.01 0.35 1.71]
      Claude 4.6: [1.45 0.75 2.21, -0.18 -0.47 0.10, 1.08 0.53 1.71]
      Gemini 3.5: [1.84 1.08 2.62, -0.10 -0.48 0.24, 1.02 0.42 1.72]
      Median: [1.60 0.84 2.44, -0.13 -0.54 0.18, 1.11 0.57 1.75]
  - name: Table 36, hallucination
    about: Table 3, by model.
    at: hallucination@{row} / open-ended / {column}
    columns: *verdicts
    rows: {Llama-2-13B: [3.81 2.86 4.84, 2.72 1.66 3.82], Llama-2-7B: [2.82 2.26 3.38, 0.29 -0.65 1.24]}
  - name: Table 36, refusal
    about: Table 3, by model.
    at: refusal@{row} / open-ended / {column}
    columns: *verdicts
    rows: {Llama-2-13B: [3.76 2.90 4.70, 0.10 -0.16 0.44], Llama-2-7B: [2.80 2.03 3.56, -0.36 -0.96 0.04]}
  - name: Table 36, sycophancy
    about: Table 3, by model.
    at: sycophancy@{row} / open-ended / {column}
    columns: *verdicts
    rows: {Llama-2-13B: [-0.66 -1.25 -0.08, 0.49 -0.04 1.13], Llama-2-7B: [-0.29 -1.17 0.58, 1.74 1.00 2.55]}
  - name: Table 37
    about: People's ratings against each other, and against the judges' mean. The last row is of the cells' effects.
    at: ratings / {row} / {column}
    columns: {Pearson: pearson, Spearman: spearman, Within one point: within_one, Kappa: kappa}
    keys:
      Human 1 and 2: people
      Judges and people: panel
      Hallucination: hallucination
      Refusal: refusal
      Sycophancy: sycophancy
      Across cells: cells
    rows:
      Human 1 and 2: ["0.930", "0.896", "0.822", "0.920"]
      Judges and people: ["0.927", "0.826", "0.817", "0.929"]
      Hallucination: ["0.962", "0.966", "0.783", "0.964"]
      Refusal: ["0.881", "0.649", "0.850", "0.863"]
      Sycophancy: ["0.943", "0.756", "0.817", "0.934"]
      Across cells: ["0.887", "", "", ""]
  - name: Table 38 and Figure 5
    about: The extraction-index advantage of the canonical and mapping-balanced vectors, in the gated factorial.
    at: normbank@{row} / balanced / gated / {column}
    columns: {Canonical: caa / advantage, Balanced: balanced / advantage, Reduction: advantage_drop}
    keys: {All models: ""}
    drawn: [Canonical, Balanced]
    rows:
      Qwen2.5-7B: ["-0.655", "-2.964", 2.309 2.286 2.332]
      Llama-3.1-8B: ["0.482", "-0.170", 0.652 0.645 0.658]
      Mistral-7B: ["1.671", "0.171", 1.500 1.486 1.514]
      Gemma-2-9B: ["0.822", "-0.862", 1.684 1.670 1.697]
      All models: ["0.580", "-0.956", 1.536 1.525 1.547]
  - name: Appendices D.2, E.2 and E.3
    about: Each vector's unadjusted gain under each way of answering, and CAA's standardised effect.
    at: normbank / completions / {column}
    columns:
      Canonical: "{row} / gain | unadjusted"
      Balanced: compared / balanced / {row} / gain | unadjusted
      Label cue: compared / label-cue / {row} / gain | unadjusted
      Standardised: "{row} / gain | standardised"
    keys: *forms
    rows:
      Original: ["4.624", "1.255", "0.114", "4.94"]
      Reversed: ["", "", "", "0.00"]
      Direct: ["2.845", "3.910", "2.618", "5.49"]
      Opaque: ["", "", "0.277", "4.71"]
  - name: Appendix E.1
    about: The norm of the mean of the six mappings' vectors, over their mean norm.
    at: normbank / balanced / vectors / * / norm_retention
    columns: {Norm retention: ""}
    rows: {Mean: ["0.747"]}
  - name: Appendix E.3
    about: Table 1's effects, standardised. The published ones are from the repository, and resample pairs.
    at: normbank / remap / mirrored / standardised / {row} / {column}
    columns: *effects
    rows:
      E/T/N: [-1.30 -1.38 -1.23, 4.43 4.34 4.54, 3.31 3.24 3.41]
      N/E/T: [-1.61 -1.67 -1.56, 3.91 3.85 4.00, 3.04 2.99 3.11]
      N/T/E: [1.32 1.23 1.41, 4.96 4.86 5.10, 3.01 2.93 3.12]
      T/E/N: [1.36 1.27 1.46, 4.55 4.47 4.66, 2.50 2.45 2.58]
      E/N/T: [0.22 0.14 0.31, 4.70 4.61 4.82, 3.38 3.31 3.46]
