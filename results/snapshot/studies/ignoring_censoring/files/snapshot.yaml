studies:
  ignoring_censoring:
    generator: studies/ignoring/censored_cohort.py
    factors:
    - n: 5000
      kind: [independent, falling-risk, drifting-mix, sick-leave, healthy-leave]
      strength: [0.4, 1]
    methods:
      complete: {use: studies/ignoring/validated.py, censoring: independent, complete: true}
      ignoring: {use: studies/ignoring/validated.py, censoring: independent, approach: ignoring}
      independent: {use: studies/ignoring/validated.py, censoring: independent}
      auto: {use: studies/ignoring/validated.py}
      auto-covariates: {use: studies/ignoring/validated.py, covariates: true}
      score-km: {use: studies/ignoring/score.R, optional: true}
      score-cox: {use: studies/ignoring/score.R, optional: true, weights: cox}
      score-cox-covariates: {use: studies/ignoring/score.R, optional: true, weights: cox,
        covariates: true}
    measures: []
    times: [5.0]
    replicates: 100
    seed: 2021
    title: When does censoring that depends on the patient mislead a validation?
    aim: To find the bias of a validation under five kinds of censoring, for subforest's
      validate and for riskRegression's Score. It is the second part of the study
      on ignoring competing events. All data are synthetic.
    estimands: O/E, the AUC, the Brier score and the IPA of the true risks at five
      years, in the population without censoring. The method complete sees each cohort
      with nobody lost, so a paired contrast with it is a bias. doubly_robust is 1
      where validate found censoring to depend on the patient. Each method validates
      the training set, and the test set is not used.
    protocol: studies/ignoring/protocol.md
    reference: complete
    precision: {oe: 0.003, auc: 0.0015}
    figures: [studies/ignoring/censoring_figure.py]
    figure: {}
    seconds_per_fit: 0.1
    memory_mb: 1500
