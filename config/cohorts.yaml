# Cohorts, the models to fit to them, and the paper's application on each. README.md explains the keys.
incidences:
  flchain: {by: sex}

fits:
  flchain: {horizons: [1826, 3652]}  # 5 and 10 years, by the default method
  kidney_visits: {cohort: kidney, landmarks: [0, 1, 2, 3], windows: [2]}  # updated at the example's visits

predictions:
  flchain: {explain: true}  # from the fit of this name, for the cohort of this name

application:
  trees: 500
  imputations: 10
  seed: 0

cohorts:
  flchain:
    example: flchain
    interval: 365.25
    intervals: 14
    groups:
      Demographic: [age, sex]
      Clinical: [mgus]
      Free light chains: [kappa, lambda, flc.grp]
      Kidney function: [creatinine]
      Enrolment: [sample.yr]
  kidney:
    example: kidney
    interval: 1
    intervals: 6
    groups:
      Demographic: [age, sex]
      Clinical: [bmi, systolic_bp, diastolic_bp]
      Laboratory:
        [egfr, acr_mg_mmol, creatinine_umol_l, albumin_g_l, calcium_mmol_l, phosphate_mmol_l, bicarbonate_mmol_l, potassium_mmol_l]
      Comorbidities: [heart_failure, cardiovascular_disease, hypertension, diabetes]
      Kidney disease: [primary_disease]
