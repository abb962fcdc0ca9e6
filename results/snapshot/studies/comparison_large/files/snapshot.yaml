studies:
  comparison_large:
    generator: studies/comparison/scenarios.py
    factors:
    - scenario: [fine-gray, weak-signal, registry, yearly-crossing, deep-tree, worst-organ,
        two-profiles, wave, hospitals, ordered-tests, cured]
      n: 20000
    test: {n: 2000}
    methods:
      ensemble: {use: ensemble}
      forest: {use: forest}
      cause-specific: {use: cause-specific}
      splines: {use: cause-specific, smooth: true}
      ridge: {use: studies/comparison/ridge.py}
      fine-gray: {use: fine-gray}
      src-cheap: {use: studies/comparison/src.R, optional: true, trees: 100, sampsize: 2500,
        nodesize: 30, nsplit: 2}
      lightgbm: {use: studies/comparison/plain_boosting.py, optional: true}
      no-covariates: {use: no-covariates}
    measures: [mse, bias, true_slope, auc, ipa]
    censoring: independent
    times: [24.0, 60.0]
    replicates: 5
    seed: 2028
    title: A neutral comparison, with 20,000 subjects to train on
    aim: 'Which method predicts absolute risk best in a registry? Four scenarios are
      of kinds on which subforest''s default model was developed, and three are new:
      the protocol says which.'
    protocol: studies/comparison/protocol.md
    reference: ensemble
    precision: {mse: 0.0001}
    figures: [studies/comparison/figures.py]
    figure: {}
    seconds_per_fit: 4.0
    memory_mb: 1500
