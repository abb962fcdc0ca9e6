# Every output from a few small forests, in folders of its own. Its numbers show that the pipeline works, no more.
results: results/quick
figures: figures/quick
figure: {formats: [png], dpi: 100}

replicates: 6
published_replicates: 4
ensemble_replicates: 3
q: [0.2]
b: [0.85, 1.25]
forest: {n_estimators: 20}
calibrated: {n_estimators: 20}
ensemble: {n_estimators: 10}

application: {trees: 50, imputations: 3}
validation: {trees: 50}
validations:
  kidney: {impute: 2}
fits:
  flchain: {trees: 50, dependence: 2}
  kidney_visits: {trees: 10, landmarks: [1, 2], bootstrap: 0}

included_studies:
  ignoring:
    factors: [{n: 500, events: 0.3, competing: [0.1, 0.4], shared: [0, 1], censored: 0.25}]
    replicates: 3
    figures: [studies/ignoring/lookup.py]
  ignoring_censoring: null
  comparison:
    replicates: 2
    factors: {scenario: [small-linear, fine-gray]}
    test: {n: 200}
    measures: [mse, bias]
    methods:
      once: {use: once, n_estimators: 20}
      root: null
      node: null
      src: null
      src-tuned: {trees: 100}
      sksurv-forest: null
      sksurv-boosting: null
      lightgbm: null
  comparison_cohorts:
    replicates: 2
    factors: {cohort: [melanoma]}
    methods: {once: null, root: null, node: null, src: null, src-tuned: null, sksurv-forest: null,
              sksurv-boosting: null, sksurv-elastic-net: null, ridge: null, lightgbm: null}
  comparison_large: null
