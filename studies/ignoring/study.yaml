# protocol.md gives the reasons for these values.
included_studies:
  ignoring:
    title: When does ignoring competing events mislead a validation?
    aim: >-
      To find the bias of each measure of an external validation, when competing events are ignored and when
      they are accounted for, so that a reader can look up their own cohort. Ramspek et al. (2021) ask for this
      study. All data are synthetic.
    estimands: >-
      Each measure's value for the real-world risk at five years, in the population without censoring. In the
      tables, true_M is that target for the measure M. error_M is the estimate that accounts for competing events,
      less the target, and error_M_ignoring is the same for the estimate that ignores them. A mean error is a bias.
      The models are given, so the training set is not used.
    protocol: studies/ignoring/protocol.md
    seed: 2021
    generator: studies/ignoring/cohort.py
    factors:
      - &main
        n: 5000
        events: [0.05, 0.15, 0.3]
        competing: [0.05, 0.1, 0.2, 0.4, 0.6]
        shared: [-0.5, 0, 0.5, 1]
        censored: [0, 0.25, 0.5]
        strength: 1
        competing_shape: 1
        censoring: exponential
        censoring_effect: 0
      - {<<: *main, events: 0.5, competing: [0.05, 0.1, 0.2, 0.4]}
      # The control: nothing competes.
      - {<<: *main, events: [0.05, 0.15, 0.3, 0.5], competing: 0, shared: 0}
      # One change at a time to a scenario of the main grid.
      - &base {<<: *main, events: 0.3, competing: 0.4, shared: 0.5, censored: 0.25, strength: [0.5, 1.5]}
      - {<<: *base, strength: 1, competing_shape: [0.5, 2]}
      - {<<: *base, strength: 1, censoring: uniform}
      - {<<: *base, strength: 1, censoring_effect: [-0.5, 0.5]}
      - {<<: *base, strength: 1, n: 500}
    methods:
      right: truth
      cox: studies/ignoring/cox.py
    reference: right
    measures: [oe, oe_ignoring, auc, auc_ignoring, brier, brier_ignoring, studies/ignoring/errors.py]
    censoring: independent
    times: [5]
    replicates: 60
    precision:
      error_c_wolbers_ignoring: 0.002
      error_auc_ignoring: 0.002
      error_calibration_slope_ignoring: 0.02
      error_net_benefit_0.1_ignoring: 0.002
    shown: [oe, oe_ignoring, auc, auc_ignoring, brier, brier_ignoring]
    figures: [studies/ignoring/lookup.py, studies/ignoring/details.py]
    seconds_per_fit: 0.03
    memory_mb: 1500

  ignoring_censoring:
    title: When does censoring that depends on the patient mislead a validation?
    aim: >-
      To find the bias of a validation under five kinds of censoring, for subforest's validate and for
      riskRegression's Score. It is the second part of the study on ignoring competing events. All data are
      synthetic.
    estimands: >-
      O/E, the AUC, the Brier score and the IPA of the true risks at five years, in the population without
      censoring. The method complete sees each cohort with nobody lost, so a paired contrast with it is a bias.
      doubly_robust is 1 where validate found censoring to depend on the patient. Each method validates the
      training set, and the test set is not used.
    protocol: studies/ignoring/protocol.md
    seed: 2021
    generator: studies/ignoring/censored_cohort.py
    factors:
      n: 5000
      kind: [independent, falling-risk, drifting-mix, sick-leave, healthy-leave]
      strength: [0.4, 1]
    methods:
      complete: {use: &ours studies/ignoring/validated.py, censoring: independent, complete: true}
      ignoring: {use: *ours, censoring: independent, approach: ignoring}
      independent: {use: *ours, censoring: independent}
      auto: {use: *ours}
      auto-covariates: {use: *ours, covariates: true}
      score-km: &score {use: studies/ignoring/score.R, optional: true}
      score-cox: {<<: *score, weights: cox}
      score-cox-covariates: {<<: *score, weights: cox, covariates: true}
    reference: complete
    measures: []
    times: [5]
    replicates: 100
    precision: {oe: 0.003, auc: 0.0015}
    figures: [studies/ignoring/censoring_figure.py]
    seconds_per_fit: 0.1
    memory_mb: 1500
