# A neutral comparison, on synthetic scenarios and on real cohorts. protocol.md gives the reasons.
included_studies:
  comparison:
    title: A neutral comparison, against a known truth
    aim: >-
      Which method predicts absolute risk best when events compete? These scenarios played no part in choosing
      any method's settings, and several were made for subforest's default model to lose.
    generator: studies/comparison/scenarios.py
    factors:
      scenario: [small-linear, fine-gray, weak-signal, wide-sparse, wide-dense, unshared, registry,
                 yearly-crossing, deep-tree, worst-organ, two-profiles, wave]
    test: {n: 1000}
    measures: [mse, bias, true_slope, auc, ipa]
    precision: {mse: 0.001}
    replicates: 20
    <<: &shared
      protocol: studies/comparison/protocol.md
      seed: 2027
      times: [24, 60]
      censoring: independent  # the classical weights, as when the protocol was written
      reference: ensemble
      figures: [studies/comparison/figures.py]
      seconds_per_fit: 1.5
      methods:
        ensemble: ensemble
        forest: forest
        cause-specific: cause-specific
        fine-gray: fine-gray
        once: once
        root: root
        node: node
        src: {use: studies/comparison/src.R, optional: true}
        src-tuned: {use: studies/comparison/src.R, tune: true, optional: true}
        sksurv-forest: studies/comparison/once_forest.py
        sksurv-boosting: studies/comparison/once_boosting.py
        sksurv-elastic-net: studies/comparison/once_elastic_net.py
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
    replicates: 20
    <<: *shared
