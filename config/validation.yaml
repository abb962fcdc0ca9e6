# External validation in cohorts of config/cohorts.yaml. README.md explains the keys.
validation:
  trees: null  # each method's own
  seed: 0

cohorts:
  # Other synthetic patients, to fit the models on that the KFRE is compared with.
  kidney_training: {example: kidney, seed: 1, application: false}

validations:
  kidney:
    horizons: [2, 5]
    kfre: {acr: acr_mg_mmol, acr_unit: mg/mmol, region: non-north-america}
    impute: 10  # 42% lack ACR
    recalibrate: true
    compare: [forest, fine-gray]
    train: kidney_training
    log: [acr_mg_mmol]
    subgroups: ["age>=70"]
    admin_time: admin_end_date
  flchain:
    horizons: [1826, 3652]  # 5 and 10 years
    compare: [cox, forest]
    holdout: 0.5
    log: [kappa, lambda, creatinine]
    subgroups: ["age>=70"]
    thresholds: [0.05, 0.1, 0.2]
