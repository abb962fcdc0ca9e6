studies:
  comparison_cohorts:
    generator: studies/comparison/cohorts.py
    factors:
    - cohort: [marrow, melanoma, mgus, colon, ebmt1, ebmt4, jobless, nafld]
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
    measures: [ipa, auc, oe]
    censoring: independent
    times: [24.0, 60.0]
    replicates: 10
    seed: 2028
    title: A neutral comparison, on real cohorts
    aim: Which method predicts absolute risk best when events compete? None of these
      cohorts is among the fifteen on which subforest's defaults were chosen. The
      errors describe the random splits of these very cohorts.
    protocol: studies/comparison/protocol.md
    reference: ensemble
    precision: {ipa: 0.005}
    figures: [studies/comparison/figures.py]
    figure: {}
    seconds_per_fit: 1.5
