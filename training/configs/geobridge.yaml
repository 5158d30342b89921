# Reproduces the shipped GeoBridge; docs/model-card.md has the records and the commands.
credit: >-
  UC Merced Land Use, Yang and Newsam 2010, from USGS public-domain imagery;
  captions by Qu et al. 2016
