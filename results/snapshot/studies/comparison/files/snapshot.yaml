studies:
  comparison:
    generator: studies/comparison/scenarios.py
    factors:
    - scenario: [small-linear, fine-gray, weak-signal, wide-sparse, wide-dense, unshared,
        registry, yearly-crossing, deep-tree, worst-organ, two-profiles, wave, hospitals,
        ordered-tests, cured]
    test: {n: 1000}
    methods:
      ensemble: {use: ensemble}
      forest: {use: forest}
      cause-specific: {use: cause-specific}
      splines: {use: cause-specific, smooth: true}
      ridge: {use: studies/comparison/ridge.py}
      fine-gray: {use: fine-gray}
      once: {use: once}
      root: {use: root}
      node: {use: node}
      src: {use: studies/comparison/src.R, optional: true}
      src-tuned: {use: studies/comparison/src.R, optional: true, tune: true}
      sksurv-forest: {use: studies/comparison/once_forest.py}
      sksurv-boosting: {use: studies/comparison/once_boosting.py}
      sksurv-elastic-net: {use: studies/comparison/once_elastic_net.py}
      lightgbm: {use: studies/comparison/plain_boosting.py, optional: true}
      no-covariates: {use: no-covariates}
    measures: [mse, bias, true_slope, auc, ipa]
    censoring: independent
    times: [24.0, 60.0]
    replicates: 10
    seed: 2028
    title: A neutral comparison, against a known truth
    aim: 'Which method predicts absolute risk best when events compete? Several scenarios
      were made for subforest''s default model to lose. Five are of kinds on which
      it was later developed: the protocol says which.'
    protocol: studies/comparison/protocol.md
    reference: ensemble
    precision: {mse: 0.001}
    figures: [studies/comparison/figures.py]
    figure: {}
    seconds_per_fit: 1.5
