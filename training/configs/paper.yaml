# GeoExplorer as published: pooled Sat2Cap vectors, a 12 x 1152 Falcon and no belief. Needs a GPU.
imagery:
  cell_px: [200, 300]
  changes: false
perception:  # only fits the two numbers of the stop decision
  steps: 100
  scenes: 1
  learning_rate: 0.05
  model:
    pretrained:
      name: MVRL/Sat2Cap
      mean: [0.3670, 0.3827, 0.3338]
      std: [0.2209, 0.1975, 0.1988]
tasks:
  - {area_cells: 5, areas: 3000, sides: [5, 5], budget: [10, 10], episodes: 64, goals: any distance}
policy:
  transformer: falcon
  layers: 12
  width: 1152
  heads: 12
  observes: place
  actor_from_dm: false
dm: {steps: 20000, learning_rate: 1.0e-4, muon: false, minibatches: 1, alpha: 1, teacher: distance, random_moves: 1}
ce: {steps: 5000, learning_rate: 1.0e-4, beta: 0.25, progress_reward: 1, gamma: 0.93, gae_lambda: 1}
