studies:
  ignoring:
    generator: studies/ignoring/cohort.py
    factors:
    - n: 5000
      events: [0.05, 0.15, 0.3]
      competing: [0.05, 0.1, 0.2, 0.4, 0.6]
      shared: [-0.5, 0, 0.5, 1]
      censored: [0, 0.25, 0.5]
      strength: 1
      competing_shape: 1
      censoring: exponential
      censoring_effect: 0
    - n: 5000
      events: 0.5
      competing: [0.05, 0.1, 0.2, 0.4]
      shared: [-0.5, 0, 0.5, 1]
      censored: [0, 0.25, 0.5]
      strength: 1
      competing_shape: 1
      censoring: exponential
      censoring_effect: 0
    - n: 5000
      events: [0.05, 0.15, 0.3, 0.5]
      competing: 0
      shared: 0
      censored: [0, 0.25, 0.5]
      strength: 1
      competing_shape: 1
      censoring: exponential
      censoring_effect: 0
    - n: 5000
      events: 0.3
      competing: 0.4
      shared: 0.5
      censored: 0.25
      strength: [0.5, 1.5]
      competing_shape: 1
      censoring: exponential
      censoring_effect: 0
    - n: 5000
      events: 0.3
      competing: 0.4
      shared: 0.5
      censored: 0.25
      strength: 1
      competing_shape: [0.5, 2]
      censoring: exponential
      censoring_effect: 0
    - {n: 5000, events: 0.3, competing: 0.4, shared: 0.5, censored: 0.25, strength: 1,
      competing_shape: 1, censoring: uniform, censoring_effect: 0}
    - n: 5000
      events: 0.3
      competing: 0.4
      shared: 0.5
      censored: 0.25
      strength: 1
      competing_shape: 1
      censoring: exponential
      censoring_effect: [-0.5, 0.5]
    - {n: 500, events: 0.3, competing: 0.4, shared: 0.5, censored: 0.25, strength: 1,
      competing_shape: 1, censoring: exponential, censoring_effect: 0}
    methods:
      right: {use: truth}
      cox: {use: studies/ignoring/cox.py}
    measures: [oe, oe_ignoring, auc, auc_ignoring, brier, brier_ignoring, studies/ignoring/errors.py]
    times: [5.0]
    replicates: 60
    seed: 2021
    title: When does ignoring competing events mislead a validation?
    aim: To find the bias of each measure of an external validation, when competing
      events are ignored and when they are accounted for, so that a reader can look
      up their own cohort. Ramspek et al. (2021) ask for this study. All data are
      synthetic.
    estimands: Each measure's value for the real-world risk at five years, in the
      population without censoring. In the tables, true_M is that target for the measure
      M. error_M is the estimate that accounts for competing events, less the target,
      and error_M_ignoring is the same for the estimate that ignores them. A mean
      error is a bias. The models are given, so the training set is not used.
    protocol: studies/ignoring/protocol.md
    reference: right
    precision: {error_c_wolbers_ignoring: 0.002, error_auc_ignoring: 0.002, error_calibration_slope_ignoring: 0.02,
      error_net_benefit_0.1_ignoring: 0.002}
    shown: [oe, oe_ignoring, auc, auc_ignoring, brier, brier_ignoring]
    figures: [studies/ignoring/lookup.py, studies/ignoring/details.py]
    figure: {}
    seconds_per_fit: 0.03
    memory_mb: 1500
