# Reproduces the shipped weights; docs/model-card.md has the images and the commands.
credit: >-
  SWISSIMAGE, © swisstopo; Ortofoto ČR, ČÚZK, CC BY 4.0;
  Dubai imagery by MBRSC and Humans in the Loop, CC0
imagery:
  cell_px: [110, 700]
  mosaics:
    - name: '(?P<site>swiss)_z18_x(?P<x>\d+)_y(?P<y>\d+)'
      unit_px: 256
    - name: '(?P<site>pardubice)_(?P<x>-?\d+)_(?P<y>-?\d+)'
    - name: '(?P<site>dubai_tile\d+)_r(?P<y>\d+)_c(?P<x>\d+)'
perception:
  steps: 3000
  scenes: 2
tasks:
  - {area_cells: 5, areas: 800, sides: [5, 5], budget: [10, 10], episodes: 96}
  - {area_cells: 10, areas: 80, sides: [10, 10], budget: [16, 22], episodes: 24}
  - {area_cells: 10, areas: 80, sides: [1, 10], budget: [3, 30], episodes: 36, described: 0.3}
dm: {steps: 750, alpha: 0.5}
ce: {steps: 150, learning_rate: 5.0e-4, beta: 0.1, batches: 3}
