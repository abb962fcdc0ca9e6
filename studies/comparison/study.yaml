# A neutral comparison, on synthetic scenarios and on real cohorts. protocol.md gives the reasons.
included_studies:
  comparison:
    title: A neutral comparison, against a known truth
    aim: >-
      Which method predicts absolute risk best when events compete? Several scenarios were made for subforest's
      default model to lose. Five are of kinds on which it was later developed: the protocol says which.
    generator: studies/comparison/scenarios.py
    factors:
      scenario: [small-linear, fine-gray, weak-signal, wide-sparse, wide-dense, unshared, registry,
                 yearly-crossing, deep-tree, worst-organ, two-profiles, wave, hospitals, ordered-tests, cured]
    test: {n: 1000}
    measures: [mse, bias, true_slope, auc, ipa]
    precision: {mse: 0.001}
    replicates: 10
    <<: &shared
      protocol: studies/comparison/protocol.md
      seed: 2028
      times: [24, 60]
      censoring: independent  # the classical weights, as when the protocol was written
      reference: ensemble
      figures: [studies/comparison/figures.py]
      seconds_per_fit: 1.5
      methods:
        ensemble: ensemble
        forest: forest
        cause-specific: cause-specific
        splines: {use: cause-specific, smooth: true}
        ridge: studies/comparison/ridge.py
        fine-gray: fine-gray
        once: once
        root: root
        node: node
        src: {use: studies/comparison/src.R, optional: true}
        src-tuned: {use: studies/comparison/src.R, tune: true, optional: true}
        sksurv-forest: studies/comparison/once_forest.py
        sksurv-boosting: studies/comparison/once_boosting.py
        sksurv-elastic-net: studies/comparison/once_elastic_net.py
        lightgbm: {use: studies/comparison/plain_boosting.py, optional: true}
        no-covariates: no-covariates

  comparison_cohorts:
    title: A neutral comparison, on real cohorts
    aim: >-
      Which method predicts absolute risk best when events compete? None of these cohorts is among the fifteen
      on which subforest's defaults were chosen. The errors describe the random splits of these very cohorts.
    generator: studies/comparison/cohorts.py
    factors:
      cohort: [marrow, melanoma, mgus, colon, ebmt1, ebmt4, jobless, nafld]
    measures: [ipa, auc, oe]
    precision: {ipa: 0.005}
    replicates: 10
    <<: *shared

  comparison_large:
    title: A neutral comparison, with 20,000 subjects to train on
    aim: >-
      Which method predicts absolute risk best in a registry? Four scenarios are of kinds on which subforest's
      default model was developed, and three are new: the protocol says which.
    generator: studies/comparison/scenarios.py
    factors:
      scenario: [fine-gray, weak-signal, registry, yearly-crossing, deep-tree, worst-organ, two-profiles, wave,
                 hospitals, ordered-tests, cured]
      n: 20000
    test: {n: 2000}
    measures: [mse, bias, true_slope, auc, ipa]
    precision: {mse: 0.0001}
    replicates: 5
    <<: *shared
    seconds_per_fit: 4
    memory_mb: 1500
    methods:
      ensemble: ensemble
      forest: forest
      cause-specific: cause-specific
      splines: {use: cause-specific, smooth: true}
      ridge: studies/comparison/ridge.py
      fine-gray: fine-gray
      src-cheap: {use: studies/comparison/src.R, trees: 100, sampsize: 2500, nodesize: 30, nsplit: 2, optional: true}
      lightgbm: {use: studies/comparison/plain_boosting.py, optional: true}
      no-covariates: no-covariates
