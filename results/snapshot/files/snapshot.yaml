seed: 0
replicates: 1000
published_replicates: 200
ensemble_replicates: 100
setups: [1, 2]
q: [0.2, 0.4, 0.8]
b: [0.85, 1, 1.25]
n: 1000
p: 50
k: 20
showcase: {}
methods: null
importance: true
forest: {n_estimators: 500, max_features: sqrt, min_samples_leaf: 3}
calibrated: {}
ensemble: {}
precision: {c_index: 0.002, c_wolbers: 0.002, ibs: 0.0005, bias: 0.001, mse: 0.0005}
chunk_size: 1000
whole_grid_jobs: false
