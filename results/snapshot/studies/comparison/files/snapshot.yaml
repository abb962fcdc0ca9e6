studies:
  comparison:
    generator: studies/comparison/scenarios.py
    factors:
    - scenario: [small-linear, fine-gray, weak-signal, wide-sparse, wide-dense, unshared,
        registry, yearly-crossing, deep-tree, worst-organ, two-profiles, wave]
    test: {n: 1000}
    methods:
      ensemble: {use: ensemble}
      forest: {use: forest}
      cause-specific: {use: cause-specific}
      fine-gray: {use: fine-gray}
      once: {use: once}
      root: {use: root}
      node: {use: node}
      src: {use: studies/comparison/src.R, optional: true}
      src-tuned: {use: studies/comparison/src.R, optional: true, tune: true}
      sksurv-forest: {use: studies/comparison/once_forest.py}
      sksurv-boosting: {use: studies/comparison/once_boosting.py}
      sksurv-elastic-net: {use: studies/comparison/once_elastic_net.py}
      no-covariates: {use: no-covariates}
    measures: [mse, bias, true_slope, auc, ipa]
    times: [24.0, 60.0]
    replicates: 20
    seed: 2027
    title: A neutral comparison, against a known truth
    aim: Which method predicts absolute risk best when events compete? These scenarios
      played no part in choosing any method's settings, and several were made for
      subforest's default model to lose.
    protocol: studies/comparison/protocol.md
    reference: ensemble
    precision: {mse: 0.001}
    figures: [studies/comparison/figures.py]
    figure: {}
    seconds_per_fit: 1.5
